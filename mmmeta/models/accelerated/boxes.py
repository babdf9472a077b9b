"""A batch's objects, and mmdet's assigner, box coder and box losses on them, with no wait for the device.

mmdet's own wait wherever they ask whether there is a positive, or make a tensor from Python's numbers.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.losses import GIoULoss, L1Loss, SmoothL1Loss
from mmdet.models.task_modules import BboxOverlaps2D, DeltaXYWHBBoxCoder, MaxIoUAssigner, RandomSampler
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from mmmeta.ops import assigning
from mmmeta.ops.devices import send
from mmmeta.ops.precision import widened

_WIDEST_STEP = abs(math.log(16 / 1000))


class Objects:
    """All images' objects in one list. It ends with a spare, so that number 0 exists even with no object."""

    def __init__(self, instances: Sequence[Any]) -> None:
        self.counts = [len(item.bboxes) for item in instances]
        boxes = [get_box_tensor(item.bboxes) for item in instances]
        labels = [item.labels for item in instances]
        self.boxes = torch.cat([*boxes, boxes[0].new_zeros(1, 4)]).float()
        self.labels = torch.cat([*labels, labels[0].new_zeros(1)])
        self.images = send(np.repeat(range(len(instances)), self.counts), self.boxes.device, torch.long)

    def assign(self, assigner: MaxIoUAssigner, priors: Tensor, valid: Tensor) -> Tensor:
        rescue = assigner.min_pos_iou if assigner.match_low_quality else None
        limits = assigning.Thresholds(assigner.pos_iou_thr, assigner.neg_iou_thr, rescue)
        return assigning.assign(priors, valid, self.boxes[:-1], self.images, limits)

    def boxes_for(self, assigned: Tensor, priors: Tensor) -> Tensor:
        """Return each prior's object. One with none gets itself, which keeps every target finite."""
        return torch.where(assigned[..., None] >= 0, self.boxes[assigned.clamp(min=0)], priors)

    def require_labels_below(self, classes: int) -> None:
        known = (self.labels >= 0) & (self.labels < classes)
        torch._assert_async(known.all(), f"a label lies outside the model's {classes} classes")


def by_anchor(features: Sequence[Tensor], width: int) -> Tensor:
    """Return N x anchors x `width`, in the anchors' order and in 32 bits."""
    return widened(
        torch.cat([item.permute(0, 2, 3, 1).reshape(len(item), -1, width) for item in features], 1)
    )


def covers_assigner(assigner: Any) -> bool:
    return (
        type(assigner) is MaxIoUAssigner
        and type(assigner.iou_calculator) is BboxOverlaps2D
        and assigner.iou_calculator.dtype is None
        and isinstance(assigner.neg_iou_thr, float)
        and min(assigner.pos_iou_thr, assigner.neg_iou_thr) > 0
        and assigner.min_pos_iou >= 0
        and assigner.gt_max_assign_all
        and assigner.ignore_iof_thr <= 0
        and getattr(assigner, "perm_repeat_gt_cfg", None) is None
    )


def covers_sampler(sampler: Any) -> bool:
    return type(sampler) is RandomSampler and sampler.neg_pos_ub < 0


def sample(sampler: RandomSampler, assigned: Tensor) -> tuple[assigning.Picked, assigning.Picked]:
    return assigning.sample(assigned, sampler.num, int(sampler.num * sampler.pos_fraction))


def covers_regression(head: Any) -> bool:
    coder = head.bbox_coder
    loss = head.loss_bbox
    return (
        type(coder) is DeltaXYWHBBoxCoder
        and not (coder.add_ctr_clamp or coder.use_box_type)
        and type(loss) in (L1Loss, SmoothL1Loss, GIoULoss)
        and loss.reduction == "mean"
    )


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) * 0.5, boxes[..., 2:] - boxes[..., :2]


def decode(coder: DeltaXYWHBBoxCoder, priors: Tensor, deltas: Tensor) -> Tensor:
    means, stds = send([coder.means, coder.stds], deltas.device, deltas.dtype)
    deltas = deltas * stds + means
    centres, sizes = _centres_and_sizes(priors)
    centres = centres + sizes * deltas[..., :2]
    halves = sizes * deltas[..., 2:].clamp(-_WIDEST_STEP, _WIDEST_STEP).exp() * 0.5
    return torch.cat([centres - halves, centres + halves], -1)


def _encode(coder: DeltaXYWHBBoxCoder, priors: Tensor, boxes: Tensor) -> Tensor:
    means, stds = send([coder.means, coder.stds], boxes.device, boxes.dtype)
    centres, sizes = _centres_and_sizes(priors)
    new_centres, new_sizes = _centres_and_sizes(boxes)
    return (torch.cat([(new_centres - centres) / sizes, (new_sizes / sizes).log()], -1) - means) / stds


def regression_losses(head: Any, priors: Tensor, deltas: Tensor, boxes: Tensor) -> Tensor:
    """Return one weighted loss for each prior."""
    loss = head.loss_bbox
    coder = head.bbox_coder
    if head.reg_decoded_bbox:
        predicted = decode(coder, priors, deltas)
        wanted = boxes
    else:
        predicted = deltas
        wanted = _encode(coder, priors, boxes)
    if type(loss) is GIoULoss:
        return loss.loss_weight * (1 - generalised_iou(predicted, wanted, loss.eps))
    losses = F.smooth_l1_loss(predicted, wanted, reduction="none", beta=getattr(loss, "beta", 0.0))
    return loss.loss_weight * losses.sum(-1)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]  # the gradient of `prod` looks for zeros, and so waits


def _shared_and_union(a: Tensor, b: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    a_low, a_high = a.chunk(2, -1)
    b_low, b_high = b.chunk(2, -1)
    shared = _area((torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).clamp(min=0))
    return shared, (_area(a_high - a_low) + _area(b_high - b_low) - shared).clamp(min=eps)


def iou(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(*_shared_and_union(a, b, 1e-6))


def generalised_iou(a: Tensor, b: Tensor, eps: float) -> Tensor:
    shared, union = _shared_and_union(a, b, eps)
    sides = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    hull = _area(sides.clamp(min=0)).clamp(min=eps)
    return shared / union - (hull - union) / hull
