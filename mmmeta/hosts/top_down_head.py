"""A segmentor's head that is cheap to train: few layers, and a loss on a sample of the pixels."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmmeta.ops.devices import send
from mmmeta.ops.precision import widened

_POINTS_A_CELL = 2


class TopDownHead(BaseDecodeHead):
    """From the coarsest map down, each is enlarged, added to the next and mixed by one convolution.

    The loss is cross-entropy, with the class weights of `loss_decode`, plus `dice_weight` times Dice's.
    """

    def __init__(self, dice_weight: float = 1.0, **options: Any) -> None:
        super().__init__(input_transform="multiple_select", **options)
        layer = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        self.dice_weight, width = dice_weight, self.channels
        self.laterals = nn.ModuleList(
            ConvModule(channels, width, 1, **layer) for channels in self.in_channels
        )
        self.mixers = nn.ModuleList(
            ConvModule(width, width, 3, padding=1, **layer) for _ in self.in_channels[1:]
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        *finer, x = (
            lateral(x) for lateral, x in zip(self.laterals, self._transform_inputs(maps), strict=True)
        )
        for mixer, fine in zip(self.mixers, reversed(finer), strict=True):
            x = mixer(fine + F.interpolate(x, fine.shape[2:], mode="bilinear"))
        return self.cls_seg(x)

    def loss_by_feat(self, logits: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        """Enlarging every class's map would take longer than the whole model."""
        labels, device = self._stack_batch_gt(samples), logits.device
        (count, _, height, width), points = labels.shape, _POINTS_A_CELL * logits[0, 0].numel()
        places = torch.randint(height * width, (count, points), device=device)
        centres = torch.stack([(places % width + 0.5) / width, (places // width + 0.5) / height], -1)
        sampled = F.grid_sample(widened(logits), 2 * centres[:, None] - 1, "bilinear", "border", False)
        return self.loss_at(sampled[:, :, 0], labels.flatten(1).gather(1, places))

    def loss_at(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """N x classes x points, and N x points."""
        is_known = (labels != self.ignore_index)[:, None]
        truth = torch.zeros_like(logits).scatter_(1, labels[:, None] * is_known, is_known.to(logits.dtype))
        weights = send(self.loss_decode.class_weight or [1.0] * self.num_classes, logits.device, logits.dtype)
        surprise, counts = -logits.log_softmax(1), truth.sum((0, 2))
        entropy = ((surprise * truth).sum((0, 2)) * weights).sum() / (counts * weights).sum().clamp(min=1)
        shares = (-surprise).exp() * is_known
        dice = 2 * (shares * truth).sum((0, 2)) / (shares.sum((0, 2)) + counts).clamp(min=1)
        is_present = counts > 0
        return {
            "loss_ce": entropy * self.loss_decode.loss_weight,
            "loss_dice": ((1 - dice) * is_present).sum() / is_present.sum().clamp(min=1) * self.dice_weight,
        }
