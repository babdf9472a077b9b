"""The RPN, with its proposals and one loss for a whole batch where mmdet has one for each level."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.ops import nms
from mmdet.models import dense_heads
from mmdet.models.losses import CrossEntropyLoss
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmmeta.models.accelerated import boxes
from mmmeta.models.accelerated.anchors import Anchors, Levels, Losses, Metas, covers_anchors
from mmmeta.models.accelerated.convolutions import plain_layers
from mmmeta.models.backbones.fusion import is_run_eagerly, is_unmodified
from mmmeta.ops.devices import send
from mmmeta.ops.precision import autocast_dtype
from mmmeta.ops.sparse_convolution import (
    convolve_rows,
    neighbourhoods_at,
)
from mmmeta.registry import FasterTwin


class RPNHead(FasterTwin, dense_heads.RPNHead):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.anchors = Anchors(self.prior_generator)
        self.has_fast_loss = (
            covers_anchors(self)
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

    def forward_with_losses(
        self, features: Levels, objects: boxes.Objects, metas: Metas
    ) -> tuple[Levels, Levels, Losses]:
        """Return the scores, the deltas and the losses. Gradients flow through the sampled anchors alone."""
        layers = plain_layers([self.rpn_conv])
        is_plain = all(is_unmodified(layer, nn.Conv2d) for layer in (self.rpn_cls, self.rpn_reg))
        is_eager = is_run_eagerly(features[0]) and autocast_dtype(features[0]) is None
        if not (layers and is_plain and is_eager and is_unmodified(self, RPNHead)):
            scores, deltas = self(features)
            return scores, deltas, self.batched_losses(scores, deltas, objects, metas)

        def outputs_at(positions: Tensor) -> tuple[Tensor, Tensor]:
            cells = positions.div(self.num_base_priors, rounding_mode="floor")
            hidden = convolve_rows(neighbourhoods_at(features, cells), layers[0]).relu()
            logits = F.linear(hidden, self.rpn_cls.weight.flatten(1), self.rpn_cls.bias)
            deltas = F.linear(hidden, self.rpn_reg.weight.flatten(1), self.rpn_reg.bias)
            anchors = torch.arange(positions.shape[1], device=cells.device) * self.num_base_priors
            anchors = anchors + positions % self.num_base_priors
            return logits.flatten(1).gather(1, anchors), _rows_at(deltas.view(len(cells), -1, 4), anchors)

        with torch.no_grad():
            scores, deltas = self(features)
        return scores, deltas, self._sampled_losses(features, outputs_at, objects, metas)

    def batched_losses(self, scores: Levels, deltas: Levels, objects: boxes.Objects, metas: Metas) -> Losses:
        def outputs_at(positions: Tensor) -> tuple[Tensor, Tensor]:
            logits = boxes.by_anchor(scores, 1)[..., 0].gather(1, positions)
            return logits, _rows_at(boxes.by_anchor(deltas, 4), positions)

        return self._sampled_losses(scores, outputs_at, objects, metas)

    def _sampled_losses(
        self,
        levels: Levels,
        outputs_at: Callable[[Tensor], tuple[Tensor, Tensor]],
        objects: boxes.Objects,
        metas: Metas,
    ) -> Losses:
        """Return the sampled anchors' losses. `outputs_at` gives the logits and deltas of N x k anchors."""
        anchors, assigned = self.anchors.assign(self.assigner, levels, objects, metas)
        positives, negatives = boxes.sample(self.sampler, assigned)
        count = positives.positions.shape[1]
        logits, deltas = outputs_at(torch.cat([positives.positions, negatives.positions], 1))
        positive_loss = (F.softplus(-logits[:, :count]) * positives.real).sum()
        negative_loss = (F.softplus(logits[:, count:]) * negatives.real).sum()
        priors = anchors[positives.positions]
        targets = objects.boxes_for(assigned.gather(1, positives.positions), priors)
        box_losses = boxes.regression_losses(self, priors, deltas[:, :count], targets)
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
