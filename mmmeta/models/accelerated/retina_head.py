"""RetinaNet's head, with one loss for a whole batch where mmdet has one for each level.

On a CPU its box tower runs only around the cells that are read: the positives, or the candidates.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import dense_heads
from mmdet.models.losses import FocalLoss
from mmdet.models.task_modules import PseudoSampler
from mmdet.models.utils import unpack_gt_instances
from torch import Tensor

from mmmeta.models.accelerated import boxes
from mmmeta.models.accelerated.anchors import (
    Anchors,
    Levels,
    Losses,
    Metas,
    covers_anchors,
    has_plain_anchors,
)
from mmmeta.models.accelerated.convolutions import plain_layers, takes_cpu_route
from mmmeta.models.backbones.fusion import is_unmodified
from mmmeta.ops.assigning import BACKGROUND
from mmmeta.ops.focal import focal_loss
from mmmeta.ops.sparse_convolution import (
    Layer,
    convolve_at,
    convolve_everywhere,
)
from mmmeta.registry import FasterTwin

_ROUNDING = 1e-6  # between two ways to a score


class RetinaHead(FasterTwin, dense_heads.RetinaHead):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.anchors = Anchors(self.prior_generator)
        self.has_fast_loss = (
            covers_anchors(self)
            and type(self.sampler) is PseudoSampler
            and type(self.loss_cls) is FocalLoss
            and self.loss_cls.reduction == "mean"
            and not self.loss_cls.activated
        )

    def forward(self, features: Levels) -> tuple[Levels, Levels]:
        towers = self._towers(features)
        if towers is None:
            return super().forward(features)
        return convolve_everywhere(features, towers[0]), convolve_everywhere(features, towers[1])

    def loss(self, features: Levels, samples: Sequence[Any]) -> Losses:
        towers = self._towers(features) if is_unmodified(self, RetinaHead) else None
        if towers is None or not self.has_fast_loss:
            return super().loss(features, samples)
        instances, _, metas = unpack_gt_instances(samples)
        objects = boxes.Objects(instances)
        anchors, assigned = self.anchors.assign(self.assigner, features, objects, metas)
        positives = [(level >= 0).any(3) for level in self._by_cell(assigned, features)]
        scores = convolve_everywhere(features, towers[0])
        deltas = convolve_at(features, towers[1], positives)
        return self._losses(scores, deltas, objects, anchors, assigned)

    def predict(self, features: Levels, samples: Sequence[Any], rescale: bool = False) -> list[Any]:
        towers = self._towers(features) if is_unmodified(self, RetinaHead) else None
        if towers is None or not (self.use_sigmoid_cls and has_plain_anchors(self)):
            return super().predict(features, samples, rescale)
        scores = convolve_everywhere(features, towers[0])
        candidates = [torch.stack([self._candidates(logits) for logits in level]) for level in scores]
        deltas = convolve_at(features, towers[1], candidates)
        anchors = self._by_cell(self.anchors.grid(features)[0][None], features)

        # mmdet finishes the work, on maps of one column that hold only the candidates' cells.
        results = []
        for image, sample in enumerate(samples):
            masks = [level[image] for level in candidates]
            result = self._predict_by_feat_single(
                _columns([level[image] for level in scores], masks),
                _columns([level[image] for level in deltas], masks),
                [None] * len(masks),
                [level[0, mask].flatten(0, 1) for level, mask in zip(anchors, masks, strict=True)],
                sample.metainfo,
                self.test_cfg,
                rescale,
            )
            results.append(result)
        return results

    def _towers(self, features: Levels) -> tuple[list[Layer], list[Layer]] | None:
        """Return the layers for classes and for boxes, if our convolutions can stand in for both."""
        for_classes = plain_layers([*self.cls_convs, self.retina_cls])
        for_boxes = plain_layers([*self.reg_convs, self.retina_reg])
        if for_classes and for_boxes and takes_cpu_route(features, for_classes[0].weight):
            return None if "forward_single" in vars(self) else (for_classes, for_boxes)
        return None

    def _by_cell(self, values: Tensor, levels: Levels) -> list[Tensor]:
        """Turn N x anchors x ... into N x H x W x (a cell's anchors) x ..., for each level."""
        shapes = [(*level.shape[2:], self.num_base_priors) for level in levels]
        parts = values.split([math.prod(shape) for shape in shapes], 1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]

    def _candidates(self, logits: Tensor) -> Tensor:
        """Mark one map's cells with a score that passes the threshold and is among the `nms_pre` best."""
        best = logits.amax(0).sigmoid()
        least = self.test_cfg.get("score_thr", 0)
        limit = self.test_cfg.get("nms_pre", -1)
        passing = int((best > least).sum())
        if 0 < limit < passing * len(logits):
            # The best scores all lie in as many of the best cells.
            cells = best.flatten().topk(min(limit, passing)).indices
            values = logits.flatten(1).T[cells].flatten()
            least = max(least, float(values.topk(limit, sorted=False).values.min().sigmoid().nan_to_num()))
        return ~(best < least * (1 - _ROUNDING))  # one NaN must not hide a cell's other scores

    def loss_by_feat(
        self, scores: Levels, deltas: Levels, instances: Sequence[Any], metas: Metas, ignored: Any = None
    ) -> Losses:
        if not self.has_fast_loss:
            return super().loss_by_feat(scores, deltas, instances, metas, ignored)
        objects = boxes.Objects(instances)
        anchors, assigned = self.anchors.assign(self.assigner, scores, objects, metas)
        return self._losses(scores, deltas, objects, anchors, assigned)

    def _losses(
        self, scores: Levels, deltas: Levels, objects: boxes.Objects, anchors: Tensor, assigned: Tensor
    ) -> Losses:
        objects.require_labels_below(self.num_classes)
        is_positive = assigned >= 0
        background_or_ignored = torch.where(assigned == BACKGROUND, self.num_classes, -1)
        labels = torch.where(is_positive, objects.labels[assigned.clamp(min=0)], background_or_ignored)

        focal = self.loss_cls
        class_losses = []
        for logits, label_grid in zip(scores, self._by_cell(labels, scores), strict=True):
            class_losses.append(focal_loss(logits, label_grid, focal.alpha, focal.gamma))
        targets = objects.boxes_for(assigned, anchors)
        box_losses = boxes.regression_losses(self, anchors, boxes.by_anchor(deltas, 4), targets)
        positives = is_positive.sum(1).clamp(min=1).sum()
        return {
            "loss_cls": torch.stack(class_losses).sum() * (focal.loss_weight / positives),
            "loss_bbox": (box_losses * is_positive).sum() / positives,
        }


def _columns(maps: Levels, masks: Levels) -> list[Tensor]:
    """Return each C x H x W map's marked cells, as C x cells x 1."""
    return [x.permute(1, 2, 0)[mask].T[..., None] for x, mask in zip(maps, masks, strict=True)]
