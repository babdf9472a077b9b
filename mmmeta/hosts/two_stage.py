"""Faster and Mask R-CNN's training pass for a whole batch at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.detectors import FasterRCNN, MaskRCNN
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.models.roi_heads.bbox_heads import Shared2FCBBoxHead, Shared4Conv1FCBBoxHead
from mmdet.models.roi_heads.mask_heads import FCNMaskHead
from torch import Tensor

from mmmeta.hosts import boxes
from mmmeta.hosts.anchor_heads import RpnLoss, is_plain_entropy
from mmmeta.hosts.masks import mask_targets
from mmmeta.ops.assigning import IGNORED
from mmmeta.ops.devices import send
from mmmeta.ops.precision import widened


class TwoStageLoss:
    """Stands in for the detector's `loss`."""

    def __init__(self, model: Any) -> None:
        self.model, self.rpn = model, RpnLoss(model.rpn_head)

    @staticmethod
    def covers(model: Any) -> bool:
        if type(model) not in (FasterRCNN, MaskRCNN) or not (
            model.with_rpn and RpnLoss.covers(model.rpn_head)
        ):
            return False
        heads = model.roi_head
        return (
            RpnLoss.covers_proposals(_proposal_settings(model))
            and type(heads) is StandardRoIHead
            and bool(heads.train_cfg)
            and heads.train_cfg.pos_weight <= 0
            and boxes.covers_assigner(heads.bbox_assigner)
            and boxes.covers_sampler(heads.bbox_sampler)
            and type(heads.bbox_head) in (Shared2FCBBoxHead, Shared4Conv1FCBBoxHead)
            and heads.bbox_head.with_cls
            and heads.bbox_head.with_reg
            and boxes.covers_regression(heads.bbox_head)
            and is_plain_entropy(heads.bbox_head.loss_cls)
            and (not heads.with_mask or _covers_masks(heads))
        )

    def __call__(self, images: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        model, heads, metas = self.model, self.model.roi_head, [sample.metainfo for sample in samples]
        objects = boxes.Objects([sample.gt_instances for sample in samples])
        objects.require_labels_below(heads.bbox_head.num_classes)
        features = model.extract_feat(images)
        scores, deltas = model.rpn_head(features)
        losses = self.rpn.losses(scores, deltas, objects, metas)
        rois, owners = _sample_rois(
            heads, objects, *self.rpn.proposals(scores, deltas, metas, _proposal_settings(model))
        )
        # RoIAlign would copy each level to this layout twice, and it rounds the boxes to the maps' type.
        features = [widened(item).contiguous() for item in features]
        losses |= _box_losses(heads, features, rois, objects, owners)
        if heads.with_mask:
            masks = [sample.gt_instances.masks for sample in samples]
            losses["loss_mask"] = _mask_loss(heads, features, rois[: len(owners)], objects, owners, masks)
        return losses


def _proposal_settings(model: Any) -> Any:
    return model.train_cfg.get("rpn_proposal", model.test_cfg.rpn)


def _covers_masks(heads: Any) -> bool:
    return (
        type(heads.mask_head) is FCNMaskHead
        and is_plain_entropy(heads.mask_head.loss_mask, use_mask=True)
        and not heads.share_roi_extractor
        and not heads.train_cfg.get("soft_mask_target")
    )


def _sample_rois(heads: Any, objects: boxes.Objects, priors: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """All images' RoIs, the positives first and by image, and each positive's object."""
    assigned = objects.assign(heads.bbox_assigner, priors, real)
    if heads.bbox_sampler.add_gt_as_proposals:
        counts, slots = np.array(objects.counts)[:, None], np.arange(max(objects.counts))
        own = send(
            np.where(slots < counts, slots + counts.cumsum(0) - counts, IGNORED), real.device, torch.long
        )
        priors, assigned = (
            torch.cat([objects.boxes[own.clamp(min=0)], priors], 1),
            torch.cat([own, assigned], 1),
        )
    picks = []
    for picked in boxes.sample(heads.bbox_sampler, assigned):
        image, slot = picked.real.nonzero().T  # a wait, so that the heads spend nothing on empty slots
        picks.append((image, picked.places[image, slot]))
    rois = [torch.cat([image[:, None].to(priors.dtype), priors[image, place]], 1) for image, place in picks]
    return torch.cat(rois), assigned[picks[0]]


def _of_class(values: Tensor, labels: Tensor) -> Tensor:
    """From RoIs x classes x ..., each RoI's own class, or the only one, in 32 bits."""
    if values.shape[1] > 1:
        values = values.gather(1, labels.view(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:]))
    return widened(values[:, 0])


def _box_losses(
    heads: Any, features: Sequence[Tensor], rois: Tensor, objects: boxes.Objects, owners: Tensor
) -> dict[str, Tensor]:
    head, found, count = heads.bbox_head, heads._bbox_forward(features, rois), max(len(rois), 1)
    logits, own = widened(found["cls_score"]), objects.labels[owners]
    labels = F.pad(own, (0, len(rois) - len(own)), value=head.num_classes)
    deltas = _of_class(found["bbox_pred"][: len(own)].unflatten(1, (-1, 4)), own)
    return {
        "loss_cls": F.cross_entropy(logits, labels, reduction="sum") * (head.loss_cls.loss_weight / count),
        "acc": (logits.argmax(1) == labels).sum() * (100 / count),
        "loss_bbox": boxes.regression_losses(head, rois[: len(own), 1:], deltas, objects.boxes[owners]).sum()
        / count,
    }


def _mask_loss(
    heads: Any,
    features: Sequence[Tensor],
    rois: Tensor,
    objects: boxes.Objects,
    owners: Tensor,
    masks: Sequence[Any],
) -> Tensor:
    numbers, ends = owners.cpu().numpy(), np.cumsum(objects.counts)
    logits = _of_class(heads._mask_forward(features, rois)["mask_preds"], objects.labels[owners])
    if not len(rois):
        return logits.sum()
    targets = []
    for own_masks, start, end in zip(masks, ends - objects.counts, ends, strict=True):
        if len(rows := np.flatnonzero((start <= numbers) & (numbers < end))):
            span = slice(rows[0], rows[-1] + 1)
            targets.append(
                mask_targets(own_masks, rois[span, 1:], numbers[span] - start, heads.train_cfg.mask_size)
            )
    return heads.mask_head.loss_mask.loss_weight * F.binary_cross_entropy_with_logits(
        logits, torch.cat(targets).to(logits)
    )
