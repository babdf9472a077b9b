"""RetinaNet's head and the RPN, with their losses and proposals computed for a whole batch at once.

Each loss is one number, where mmdet has one for each level.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.ops import nms
from mmdet.models import dense_heads
from mmdet.models.losses import CrossEntropyLoss, FocalLoss
from mmdet.models.task_modules import AnchorGenerator, PseudoSampler
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmmeta.models.accelerated import boxes
from mmmeta.ops.assigning import BACKGROUND
from mmmeta.ops.devices import send
from mmmeta.ops.focal import focal_loss
from mmmeta.registry import FasterTwin

Levels = Sequence[Tensor]  # one NCHW tensor for each level of the feature pyramid
Metas = Sequence[dict[str, Any]]
Losses = dict[str, Tensor]

_CACHED_SHAPES = 32  # about 6 MB each at 800 x 1344


class _Anchors:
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


class RetinaHead(FasterTwin, dense_heads.RetinaHead):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.anchors = _Anchors(self.prior_generator)
        self.has_fast_loss = (
            _covers_anchors(self)
            and type(self.sampler) is PseudoSampler
            and type(self.loss_cls) is FocalLoss
            and self.loss_cls.reduction == "mean"
            and not self.loss_cls.activated
        )

    def loss_by_feat(
        self, scores: Levels, deltas: Levels, instances: Sequence[Any], metas: Metas, ignored: Any = None
    ) -> Losses:
        if not self.has_fast_loss:
            return super().loss_by_feat(scores, deltas, instances, metas, ignored)
        objects = boxes.Objects(instances)
        objects.require_labels_below(self.num_classes)
        anchors, assigned = self.anchors.assign(self.assigner, scores, objects, metas)
        is_positive = assigned >= 0
        background_or_ignored = torch.where(assigned == BACKGROUND, self.num_classes, -1)
        labels = torch.where(is_positive, objects.labels[assigned.clamp(min=0)], background_or_ignored)

        focal = self.loss_cls
        anchors_by_level = [level.shape[2] * level.shape[3] * self.num_base_priors for level in scores]
        class_losses = []
        for logits, level_labels in zip(scores, labels.split(anchors_by_level, 1), strict=True):
            label_grid = level_labels.unflatten(1, (*logits.shape[2:], -1))
            class_losses.append(focal_loss(logits, label_grid, focal.alpha, focal.gamma))
        targets = objects.boxes_for(assigned, anchors)
        box_losses = boxes.regression_losses(self, anchors, boxes.by_anchor(deltas, 4), targets)
        positives = is_positive.sum(1).clamp(min=1).sum()
        return {
            "loss_cls": torch.stack(class_losses).sum() * (focal.loss_weight / positives),
            "loss_bbox": (box_losses * is_positive).sum() / positives,
        }


class RPNHead(FasterTwin, dense_heads.RPNHead):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.anchors = _Anchors(self.prior_generator)
        self.has_fast_loss = (
            _covers_anchors(self)
            and boxes.covers_sampler(self.sampler)
            and not self.sampler.add_gt_as_proposals
            and is_plain_entropy(self.loss_cls, use_sigmoid=True)
        )

    def loss_by_feat(
        self, scores: Levels, deltas: Levels, instances: Sequence[Any], metas: Metas, ignored: Any = None
    ) -> Losses:
        if not self.has_fast_loss:
            return super().loss_by_feat(scores, deltas, instances, metas, ignored)
        return self.batched_losses(scores, deltas, boxes.Objects(instances), metas)

    def batched_losses(self, scores: Levels, deltas: Levels, objects: boxes.Objects, metas: Metas) -> Losses:
        anchors, assigned = self.anchors.assign(self.assigner, scores, objects, metas)
        positives, negatives = boxes.sample(self.sampler, assigned)
        logits = boxes.by_anchor(scores, 1)[..., 0]
        positive_loss = (F.softplus(-logits.gather(1, positives.positions)) * positives.real).sum()
        negative_loss = (F.softplus(logits.gather(1, negatives.positions)) * negatives.real).sum()
        priors = anchors[positives.positions]
        targets = objects.boxes_for(assigned.gather(1, positives.positions), priors)
        positive_deltas = _rows_at(boxes.by_anchor(deltas, 4), positives.positions)
        box_losses = boxes.regression_losses(self, priors, positive_deltas, targets)
        samples = (positives.real.sum(1).clamp(min=1) + negatives.real.sum(1).clamp(min=1)).sum()
        return {
            "loss_rpn_cls": (positive_loss + negative_loss) * (self.loss_cls.loss_weight / samples),
            "loss_rpn_bbox": (box_losses * positives.real).sum() / samples,
        }

    @torch.no_grad()
    def batched_proposals(
        self, scores: Levels, deltas: Levels, metas: Metas, settings: Any
    ) -> tuple[Tensor, Tensor]:
        """Return N x k boxes, and which of them are real. NMS waits for the device once an image."""
        anchors = self.anchors.grid(scores)[0]
        objectness = boxes.by_anchor(scores, 1)[..., 0].sigmoid()
        indices, levels = _best_of_each_level(objectness, scores, settings.get("nms_pre", -1))
        best_deltas = _rows_at(boxes.by_anchor(deltas, 4), indices)
        proposals = boxes.decode(self.bbox_coder, anchors[indices], best_deltas)
        if self.bbox_coder.clip_border:
            corners = [[[*meta["img_shape"][1::-1]] * 2] for meta in metas]
            proposals = torch.minimum(proposals.clamp_(min=0), send(corners, anchors.device, proposals.dtype))
        is_real = (proposals[..., 2:] - proposals[..., :2] > settings.min_bbox_size).all(2)
        # Boxes that are too small come last, where they suppress none that count.
        objectness = objectness.gather(1, indices).masked_fill_(~is_real, -1)
        # Each level is moved clear of the others, so that one NMS serves them all.
        extent = proposals.masked_fill(~is_real[..., None], 0).amax((1, 2), keepdim=True) + 1
        kept = []
        for image_boxes, image_scores in zip(proposals + levels * extent, objectness, strict=True):
            survivors = nms(image_boxes, image_scores, settings.nms.iou_threshold)[1]
            kept.append(survivors[: settings.max_per_img])
        order = pad_sequence(kept, batch_first=True, padding_value=-1)
        return _rows_at(proposals, order.clamp(min=0)), is_real.gather(1, order.clamp(min=0)) & (order >= 0)


def covers_proposals(settings: Any) -> bool:
    rule = settings.get("nms") or {}
    is_plain_nms = rule.get("type", "nms") == "nms" and set(rule) - {"type"} == {"iou_threshold"}
    return is_plain_nms and settings.get("min_bbox_size", -1) >= 0


def is_plain_entropy(loss: Any, use_sigmoid: bool = False, use_mask: bool = False) -> bool:
    return (
        type(loss) is CrossEntropyLoss
        and (loss.use_sigmoid, loss.use_mask, loss.reduction) == (use_sigmoid, use_mask, "mean")
        and loss.class_weight is None
        and loss.ignore_index is None
    )


def _covers_anchors(head: Any) -> bool:
    return (
        bool(head.train_cfg)
        and type(head.prior_generator) is AnchorGenerator
        and not head.prior_generator.use_box_type
        and head.train_cfg["allowed_border"] < 0
        and head.train_cfg["pos_weight"] <= 0
        and boxes.covers_assigner(head.assigner)
        and boxes.covers_regression(head)
    )


def _best_of_each_level(objectness: Tensor, scores: Levels, limit: int) -> tuple[Tensor, Tensor]:
    """Return the indices of each image's best anchors, and a column with the level of each."""
    indices = []
    levels = []
    start = 0
    for level, logits in enumerate(scores):
        end = start + logits[0].numel()
        order = objectness[:, start:end].argsort(dim=1, descending=True, stable=True)
        if limit > 0:
            order = order[:, :limit]
        indices.append(order + start)
        levels.append(objectness.new_full((order.shape[1], 1), level))
        start = end
    return torch.cat(indices, 1), torch.cat(levels)


def _rows_at(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))
