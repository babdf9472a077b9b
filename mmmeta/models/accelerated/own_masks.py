"""A mask head predicts a mask of every class for each RoI, and only that of the RoI's own class is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.models.backbones.fusion import is_run_eagerly, is_unmodified
from mmmeta.ops.rows import as_rows
from mmmeta.utils.packages import package_of
from mmmeta.utils.replacing import replaced


@contextmanager
def only_own_masks(head: Any, labels: Tensor) -> Iterator[bool]:
    """Have a mask head give RoIs x 1 x H x W logits, of these classes. Yield whether it does."""
    if _covers(head) and is_run_eagerly(labels):
        with replaced(head, "forward", partial(_own_logits, head, labels)):
            yield True
    else:
        yield False


def _covers(head: Any) -> bool:
    if package_of(type(head)) != "mmdet" or type(head).__name__ != "FCNMaskHead" or head.class_agnostic:
        return False
    upsample = head.upsample
    layer = head.conv_logits
    return (
        _is_stock(upsample, nn.ConvTranspose2d)
        and upsample.kernel_size == upsample.stride
        and upsample.padding == upsample.output_padding == (0, 0)
        and _is_stock(layer, nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and is_unmodified(head.relu, nn.ReLU)
        and is_unmodified(head, type(head))
    )


def _is_stock(layer: Any, kind: type) -> bool:
    """Say whether a layer is torch's, or mmcv's wrapper of it, with a bias and no hook or groups."""
    is_known = package_of(type(layer)) in ("torch", "mmcv") and issubclass(type(layer), kind)
    return is_known and is_unmodified(layer, type(layer)) and layer.bias is not None and layer.groups == 1


def _own_logits(head: Any, labels: Tensor, x: Tensor) -> Tensor:
    """Enlarge by a matrix product, and put its results in order only when they are one channel."""
    for convolution in head.convs:
        x = convolution(x)
    rois, _, height, width = x.shape
    _, channels, down, across = head.upsample.weight.shape
    enlarging = head.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)
    hidden = F.linear(as_rows(x).flatten(0, 1), enlarging, head.upsample.bias.repeat(down * across)).relu_()
    hidden = hidden.view(rois, height * width * down * across, channels)

    weights = head.conv_logits.weight.flatten(1).index_select(0, labels)
    biases = head.conv_logits.bias.index_select(0, labels)
    logits = torch.baddbmm(biases.view(-1, 1, 1), weights[:, None], hidden.transpose(1, 2))
    logits = logits.view(rois, height, width, down, across).transpose(2, 3)
    return logits.reshape(rois, 1, height * down, width * across)
