"""Masks for a one-stage detector, as in YOLACT (Bolya et al., 2019).

A few maps at stride 4, the prototypes, serve the whole image. Each cell of the detector gives one coefficient
for each, and an object's mask is their weighted sum inside its box.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torchvision.ops import roi_align

from mmmeta.models.accelerated.boxed_masks import mask_targets
from mmmeta.models.accelerated.boxes import Objects, by_anchor
from mmmeta.ops.devices import send
from mmmeta.ops.pasting import Windows, paste
from mmmeta.ops.precision import widened
from mmmeta.utils.cropped_masks import CroppedMasks

STRIDE = 4

_MOST_VALUES = 2**22  # of objects' small maps at a time
_ABOVE_ZERO = 1e-30


class PrototypeMaskHead(nn.Module):
    """`fine_channels` are those of the backbone at stride 4, and `in_channels` those of the neck's levels.

    The loss looks at `mask_size` x `mask_size` points of each object's box, for its `cells` best cells.
    Each side of a box is first moved out by `margin` of its size, so that a tight box cuts nothing off.
    """

    def __init__(
        self,
        in_channels: int,
        fine_channels: int,
        prototypes: int = 16,
        mask_size: int = 28,
        cells: int = 4,
        margin: float = 0.1,
        loss_weight: float = 2.0,
    ) -> None:
        super().__init__()
        self.prototypes = prototypes
        self.mask_size = mask_size
        self.cells = cells
        self.margin = margin
        self.loss_weight = loss_weight
        layer = {"norm_cfg": {"type": "BN"}, "act_cfg": {"type": "SiLU", "inplace": True}}
        self.coarse = ConvModule(in_channels, prototypes, 3, padding=1, **layer)
        self.fine = ConvModule(fine_channels, prototypes, 1, **layer)
        self.mix = ConvModule(prototypes, prototypes, 3, padding=1, **layer)
        self.coefficients = nn.Conv2d(in_channels, prototypes, 1)

    def forward(self, fine: Tensor, levels: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the prototypes, and each level's coefficients."""
        coarse = F.interpolate(self.coarse(levels[0]), fine.shape[2:], mode="bilinear")
        prototypes = self.mix(coarse + self.fine(fine))
        return widened(prototypes), [self.coefficients(level) for level in levels]

    def with_margin(self, boxes: Tensor) -> Tensor:
        margins = self.margin * (boxes[:, 2:] - boxes[:, :2])
        return torch.cat([boxes[:, :2] - margins, boxes[:, 2:] + margins], 1)

    def loss_by_feat(
        self,
        prototypes: Tensor,
        coefficients: Sequence[Tensor],
        objects: Objects,
        positions: Tensor,
        chosen: Tensor,
        masks: Sequence[Any],
    ) -> Tensor:
        """Return the loss. `positions` are each object's cells, the best first; it got the `chosen`."""
        positions = positions[:, : self.cells]
        chosen = chosen[:, : self.cells]
        # The targets end with their image, so the boxes must too.
        limits = send([(item.width, item.height) * 2 for item in masks], prototypes.device, torch.float32)
        boxes = torch.minimum(self.with_margin(objects.boxes[:-1]).clamp(min=0), limits[objects.images])
        rois = torch.cat([objects.images[:, None].to(boxes.dtype), boxes], 1)
        weights = by_anchor(coefficients, self.prototypes).flatten(0, 1)[positions]
        logits = weights @ self._sampled(prototypes, rois)
        if not len(boxes):
            return logits.sum()
        targets = [
            mask_targets(own_masks, own_boxes, np.arange(len(own_boxes)), self.mask_size)
            for own_masks, own_boxes in zip(masks, boxes.split(objects.counts), strict=True)
            if len(own_boxes)
        ]
        truth = torch.cat(targets).flatten(1)[:, None].to(logits).expand_as(logits)
        losses = F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(2)
        return self.loss_weight * (losses * chosen).sum() / chosen.sum().clamp(min=1)

    def certainty(self, prototypes: Tensor, coefficients: Tensor, rois: Tensor) -> Tensor:
        """Return a factor for each score: near 1 for a crisp mask, and less for a vague one.

        A row of `rois` is an image's index and a box.
        """
        rois = torch.cat([rois[:, :1], self.with_margin(rois[:, 1:])], 1)
        chances = (coefficients[:, None].to(prototypes) @ self._sampled(prototypes, rois))[:, 0].sigmoid()
        return chances.square().sum(1) / chances.sum(1).clamp(min=1e-6)

    def _sampled(self, prototypes: Tensor, rois: Tensor) -> Tensor:
        """Sample each box at a fixed size, so that the work follows the objects, not the image's pixels."""
        samples = roi_align(prototypes, rois, self.mask_size, 1 / STRIDE, sampling_ratio=1, aligned=True)
        return samples.flatten(2)

    def predict_masks(
        self,
        prototypes: Tensor,
        coefficients: Tensor,
        boxes: Tensor,
        scale: np.ndarray,
        shape: tuple[int, int],
    ) -> CroppedMasks:
        """Return one image's masks. `boxes` lie in an image of `shape`, which was enlarged by `scale`."""
        # A pixel belongs to the box that holds its centre.
        centred = self.with_margin(boxes).numpy(force=True) - 0.5
        corners, ends = np.split(np.ceil(centred).clip(0, shape[::-1] * 2).astype(int), 2, axis=1)
        steps = np.broadcast_to(scale / STRIDE, corners.shape)
        windows = Windows(corners, ends - corners, (corners + 0.5) * steps - 0.5, steps)
        patches = []
        at_once = max(1, _MOST_VALUES // prototypes[0].numel())
        for start in range(0, len(boxes), at_once):
            rows = slice(start, start + at_once)
            logits = (coefficients[rows].to(prototypes) @ prototypes.flatten(1)).view(
                -1, *prototypes.shape[1:]
            )
            own_windows = Windows(*(column[rows] for column in windows))
            patches += paste(logits, own_windows, _ABOVE_ZERO, repeat_border=True)
        return CroppedMasks(patches, shape)
