"""A segmentor's head that is cheap to train: few layers, and a loss on a sample of the pixels."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses import CrossEntropyLoss
from torch import Tensor, nn

from mmmeta.ops.devices import send
from mmmeta.ops.precision import widened
from mmmeta.utils.errors import UserError

_POINTS_A_CELL = 2


class TopDownHead(BaseDecodeHead):
    """From the coarsest map down, each is enlarged, added to the next and mixed by one convolution.

    The loss is cross-entropy, with the weights of `loss_decode`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(input_transform="multiple_select", **options)
        layer = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        width = self.channels
        loss = self.loss_decode
        if type(loss) is not CrossEntropyLoss or loss.use_sigmoid or loss.use_mask:
            raise UserError("TopDownHead's loss_decode must be one plain CrossEntropyLoss.")
        self.laterals = nn.ModuleList(
            ConvModule(channels, width, 1, **layer) for channels in self.in_channels
        )
        self.mixers = nn.ModuleList(
            ConvModule(width, width, 3, padding=1, **layer) for _ in self.in_channels[1:]
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        inputs = self._transform_inputs(features)
        *finer, x = [lateral(level) for lateral, level in zip(self.laterals, inputs, strict=True)]
        for mixer, fine in zip(self.mixers, reversed(finer), strict=True):
            x = mixer(fine + F.interpolate(x, fine.shape[2:], mode="bilinear"))
        return self.cls_seg(x)

    def loss_by_feat(self, logits: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        """Return the losses without enlarging every class's map, which would take longer than the model."""
        labels = self._stack_batch_gt(samples)
        device = logits.device
        count, _, height, width = labels.shape
        points = _POINTS_A_CELL * logits[0, 0].numel()
        positions = torch.randint(height * width, (count, points), device=device)
        centres = torch.stack([(positions % width + 0.5) / width, (positions // width + 0.5) / height], -1)
        sampled = F.grid_sample(widened(logits), 2 * centres[:, None] - 1, "bilinear", "border", False)
        truth = labels.flatten(1).gather(1, positions)[:, None]
        loss = self.loss_decode
        weights = send(loss.class_weight or [1.0] * self.num_classes, device, sampled.dtype)
        total = F.cross_entropy(sampled, truth, weights, ignore_index=self.ignore_index, reduction="sum")
        is_known = truth != self.ignore_index
        return {
            "loss_ce": loss.loss_weight * total / (weights[truth * is_known] * is_known).sum().clamp(min=1)
        }
