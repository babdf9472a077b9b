"""Anchors and their assignment to objects, for a whole batch at once."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import torch
from mmdet.models.task_modules import AnchorGenerator
from torch import Tensor

from mmmeta.models.accelerated import boxes
from mmmeta.ops.devices import send

Levels = Sequence[Tensor]  # one NCHW tensor for each level of the feature pyramid
Metas = Sequence[dict[str, Any]]
Losses = dict[str, Tensor]

_CACHED_SHAPES = 32  # about 6 MB each at 800 x 1344


class Anchors:
    """A head's anchors for the shapes that it has seen lately, and their assignment to objects."""

    def __init__(self, generator: AnchorGenerator) -> None:
        self.generator = generator
        self.grids: dict[Any, tuple[Tensor, Tensor]] = {}

    def grid(self, scores: Levels) -> tuple[Tensor, Tensor]:
        """Return the anchors, in float32 whatever the scores' type, and the corner of each one's cell."""
        sizes = tuple(level.shape[2:] for level in scores)
        key = (sizes, scores[0].device)
        grid = self.grids.pop(key, None) or self._new_grid(*key)
        if len(self.grids) >= _CACHED_SHAPES:
            del self.grids[next(iter(self.grids))]  # the least recently used
        self.grids[key] = grid
        return grid

    def _new_grid(self, sizes: Sequence[torch.Size], device: torch.device) -> tuple[Tensor, Tensor]:
        generator = copy(self.generator)
        generator.base_anchors = [send(anchors, device) for anchors in generator.base_anchors]
        anchors = torch.cat(generator.grid_priors(sizes, device=device))
        # An anchor of no size lies on its cell's corner.
        generator.base_anchors = [torch.zeros_like(anchors) for anchors in generator.base_anchors]
        corners = torch.cat(generator.grid_priors(sizes, device=device))
        return anchors, corners[:, :2].T.contiguous()

    def assign(
        self, assigner: Any, scores: Levels, objects: boxes.Objects, metas: Metas
    ) -> tuple[Tensor, Tensor]:
        """Return the anchors, and each one's object in each image. Anchors in the padding get none."""
        anchors, (left, top) = self.grid(scores)
        heights, widths = send([meta["pad_shape"][:2] for meta in metas], anchors.device).split(1, 1)
        is_inside = (top < heights) & (left < widths)
        return anchors, objects.assign(assigner, anchors, is_inside)


def has_plain_anchors(head: Any) -> bool:
    return type(head.prior_generator) is AnchorGenerator and not head.prior_generator.use_box_type


def covers_anchors(head: Any) -> bool:
    return (
        bool(head.train_cfg)
        and has_plain_anchors(head)
        and head.train_cfg["allowed_border"] < 0
        and head.train_cfg["pos_weight"] <= 0
        and boxes.covers_assigner(head.assigner)
        and boxes.covers_regression(head)
    )
