"""The losses of RetinaNet's head and of the RPN, and the RPN's proposals, for a whole batch at once."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.ops import nms
from mmdet.models.dense_heads import RetinaHead, RPNHead
from mmdet.models.losses import CrossEntropyLoss, FocalLoss
from mmdet.models.task_modules import AnchorGenerator, PseudoSampler
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmmeta.hosts import boxes
from mmmeta.ops.assigning import BACKGROUND
from mmmeta.ops.devices import send
from mmmeta.ops.focal import focal_loss

Maps = Sequence[Tensor]
Metas = Sequence[dict[str, Any]]

_CACHED_SHAPES = 32  # about 6 MB each at 800 x 1344


def _at(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(1, places[..., None].expand(-1, -1, values.shape[2]))


class _AnchorLoss:
    """Stands in for a head's `loss_by_feat`. Each loss is one number, where mmdet has one a level."""

    def __init__(self, head: Any) -> None:
        self.head = head
        self.grids: dict[Any, tuple[Tensor, Tensor]] = {}

    @staticmethod
    def covers_anchors(head: Any) -> bool:
        return (
            bool(head.train_cfg)
            and type(head.prior_generator) is AnchorGenerator
            and not head.prior_generator.use_box_type
            and head.train_cfg["allowed_border"] < 0
            and head.train_cfg["pos_weight"] <= 0
            and boxes.covers_assigner(head.assigner)
            and boxes.covers_regression(head)
        )

    def grid(self, scores: Maps) -> tuple[Tensor, Tensor]:
        """The anchors, in float32 whatever the scores' type, and the corner of each one's cell."""
        sizes, device = tuple(item.shape[2:] for item in scores), scores[0].device
        if (found := self.grids.pop((sizes, device), None)) is None:
            shaped, bare = copy(self.head.prior_generator), copy(self.head.prior_generator)
            shaped.base_anchors = [send(item, device) for item in shaped.base_anchors]
            bare.base_anchors = [torch.zeros_like(item) for item in shaped.base_anchors]
            anchors, cells = (torch.cat(maker.grid_priors(sizes, device=device)) for maker in (shaped, bare))
            found = anchors, cells[:, :2].T.contiguous()
        if len(self.grids) >= _CACHED_SHAPES:
            del self.grids[next(iter(self.grids))]
        self.grids[sizes, device] = found
        return found

    def assign(self, scores: Maps, objects: boxes.Objects, metas: Metas) -> tuple[Tensor, Tensor]:
        anchors, (left, top) = self.grid(scores)
        heights, widths = send([meta["pad_shape"][:2] for meta in metas], anchors.device).split(1, 1)
        return anchors, objects.assign(self.head.assigner, anchors, (top < heights) & (left < widths))


class RetinaLoss(_AnchorLoss):
    @classmethod
    def covers(cls, head: Any) -> bool:
        return (
            type(head) is RetinaHead
            and cls.covers_anchors(head)
            and type(head.sampler) is PseudoSampler
            and type(head.loss_cls) is FocalLoss
            and head.loss_cls.reduction == "mean"
            and not head.loss_cls.activated
        )

    def __call__(
        self, scores: Maps, deltas: Maps, instances: Sequence[Any], metas: Metas, ignored: Any = None
    ) -> dict[str, Tensor]:
        head, focal, objects = self.head, self.head.loss_cls, boxes.Objects(instances)
        objects.require_labels_below(head.num_classes)
        anchors, assigned = self.assign(scores, objects, metas)
        positive, unmatched = assigned >= 0, torch.where(assigned == BACKGROUND, head.num_classes, -1)
        labels = torch.where(positive, objects.labels[assigned.clamp(min=0)], unmatched)
        levels = labels.split([item.shape[2] * item.shape[3] * head.num_base_priors for item in scores], 1)
        of_classes = [
            focal_loss(item, own.unflatten(1, (*item.shape[2:], -1)), focal.alpha, focal.gamma)
            for item, own in zip(scores, levels, strict=True)
        ]
        wanted = objects.boxes_for(assigned, anchors)
        of_boxes = boxes.regression_losses(head, anchors, boxes.by_anchor(deltas, 4), wanted)
        count = positive.sum(1).clamp(min=1).sum()
        return {
            "loss_cls": torch.stack(of_classes).sum() * (focal.loss_weight / count),
            "loss_bbox": (of_boxes * positive).sum() / count,
        }


class RpnLoss(_AnchorLoss):
    @classmethod
    def covers(cls, head: Any) -> bool:
        return (
            type(head) is RPNHead
            and cls.covers_anchors(head)
            and boxes.covers_sampler(head.sampler)
            and not head.sampler.add_gt_as_proposals
            and is_plain_entropy(head.loss_cls, use_sigmoid=True)
        )

    def __call__(
        self, scores: Maps, deltas: Maps, instances: Sequence[Any], metas: Metas, ignored: Any = None
    ) -> dict[str, Tensor]:
        return self.losses(scores, deltas, boxes.Objects(instances), metas)

    def losses(self, scores: Maps, deltas: Maps, objects: boxes.Objects, metas: Metas) -> dict[str, Tensor]:
        head, (anchors, assigned) = self.head, self.assign(scores, objects, metas)
        positives, negatives = boxes.sample(head.sampler, assigned)
        logits = boxes.by_anchor(scores, 1)[..., 0]
        missed = (F.softplus(-logits.gather(1, positives.places)) * positives.real).sum()
        imagined = (F.softplus(logits.gather(1, negatives.places)) * negatives.real).sum()
        priors = anchors[positives.places]
        wanted = objects.boxes_for(assigned.gather(1, positives.places), priors)
        of_boxes = boxes.regression_losses(
            head, priors, _at(boxes.by_anchor(deltas, 4), positives.places), wanted
        )
        count = (positives.real.sum(1).clamp(min=1) + negatives.real.sum(1).clamp(min=1)).sum()
        return {
            "loss_rpn_cls": (missed + imagined) * (head.loss_cls.loss_weight / count),
            "loss_rpn_bbox": (of_boxes * positives.real).sum() / count,
        }

    @staticmethod
    def covers_proposals(settings: Any) -> bool:
        rule = settings.get("nms") or {}
        plain_nms = rule.get("type", "nms") == "nms" and set(rule) - {"type"} == {"iou_threshold"}
        return plain_nms and settings.get("min_bbox_size", -1) >= 0

    @torch.no_grad()
    def proposals(self, scores: Maps, deltas: Maps, metas: Metas, settings: Any) -> tuple[Tensor, Tensor]:
        """N x k boxes, and which of them are real. NMS waits once an image, for the number that it keeps."""
        anchors, coder, most = self.grid(scores)[0], self.head.bbox_coder, settings.get("nms_pre", -1)
        chances, best, levels, start = boxes.by_anchor(scores, 1)[..., 0].sigmoid(), [], [], 0
        for level, item in enumerate(scores):
            order = chances[:, start : start + item[0].numel()].argsort(dim=1, descending=True, stable=True)
            best.append((order[:, :most] if most > 0 else order) + start)
            levels.append(chances.new_full((best[-1].shape[1], 1), level))
            start += order.shape[1]
        places = torch.cat(best, 1)
        found = boxes.decode(coder, anchors[places], _at(boxes.by_anchor(deltas, 4), places))
        if coder.clip_border:
            limits = send([[[*meta["img_shape"][1::-1]] * 2] for meta in metas], found.device, found.dtype)
            found = torch.minimum(found.clamp_(min=0), limits)
        real = (found[..., 2:] - found[..., :2] > settings.min_bbox_size).all(2)
        # Boxes that are too small come last, where they suppress none that count.
        chances = chances.gather(1, places).masked_fill_(~real, -1)
        reach = found.masked_fill(~real[..., None], 0).amax((1, 2), keepdim=True) + 1
        apart = found + torch.cat(levels) * reach
        kept = [
            nms(*image, settings.nms.iou_threshold)[1][: settings.max_per_img]
            for image in zip(apart, chances, strict=True)
        ]
        order = pad_sequence(kept, batch_first=True, padding_value=-1)
        return _at(found, order.clamp(min=0)), real.gather(1, order.clamp(min=0)) & (order >= 0)


def is_plain_entropy(loss: Any, use_sigmoid: bool = False, use_mask: bool = False) -> bool:
    return (
        type(loss) is CrossEntropyLoss
        and (loss.use_sigmoid, loss.use_mask, loss.reduction) == (use_sigmoid, use_mask, "mean")
        and loss.class_weight is None
        and loss.ignore_index is None
    )
