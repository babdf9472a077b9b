"""Faster and Mask R-CNN's training pass for a whole batch at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import detectors
from mmdet.models.roi_heads import StandardRoIHead
from mmdet.models.roi_heads.bbox_heads import Shared2FCBBoxHead, Shared4Conv1FCBBoxHead
from mmdet.models.roi_heads.mask_heads import FCNMaskHead
from torch import Tensor

from mmmeta.models.accelerated import boxes
from mmmeta.models.accelerated.boxed_masks import mask_targets
from mmmeta.models.accelerated.own_masks import only_own_masks
from mmmeta.models.accelerated.roi_extractor import SingleRoIExtractor
from mmmeta.models.accelerated.rpn_head import RPNHead, covers_proposals, is_plain_entropy
from mmmeta.ops.assigning import IGNORED
from mmmeta.ops.devices import send
from mmmeta.ops.precision import widened
from mmmeta.registry import FasterTwin


class _BatchedLoss:
    rpn_head: Any
    roi_head: Any
    extract_feat: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.has_fast_loss = _covers(self)

    def loss(self, images: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        if not self.has_fast_loss:
            return super().loss(images, samples)  # type: ignore[misc]
        metas = [sample.metainfo for sample in samples]
        objects = boxes.Objects([sample.gt_instances for sample in samples])
        objects.require_labels_below(self.roi_head.bbox_head.num_classes)
        features = self.extract_feat(images)
        scores, deltas, losses = self.rpn_head.forward_with_losses(features, objects, metas)
        proposals, is_real = self.rpn_head.batched_proposals(scores, deltas, metas, _proposal_settings(self))
        rois, owners = _sample_rois(self.roi_head, objects, proposals, is_real)
        features = _for_pooling(self.roi_head, features)
        losses |= _box_losses(self.roi_head, features, rois, objects, owners)
        if self.roi_head.with_mask:
            masks = [sample.gt_instances.masks for sample in samples]
            positives = rois[: len(owners)]
            losses["loss_mask"] = _mask_loss(self.roi_head, features, positives, objects, owners, masks)
        return losses


class FasterRCNN(FasterTwin, _BatchedLoss, detectors.FasterRCNN):
    pass


class MaskRCNN(FasterTwin, _BatchedLoss, detectors.MaskRCNN):
    pass


def _covers(model: Any) -> bool:
    if not (model.with_rpn and type(model.rpn_head) is RPNHead and model.rpn_head.has_fast_loss):
        return False
    heads = model.roi_head
    return (
        covers_proposals(_proposal_settings(model))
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


def _proposal_settings(model: Any) -> Any:
    return model.train_cfg.get("rpn_proposal", model.test_cfg.rpn)


def _covers_masks(heads: Any) -> bool:
    return (
        type(heads.mask_head) is FCNMaskHead
        and is_plain_entropy(heads.mask_head.loss_mask, use_mask=True)
        and not heads.share_roi_extractor
        and not heads.train_cfg.get("soft_mask_target")
    )


def _for_pooling(heads: Any, features: Sequence[Tensor]) -> list[Tensor]:
    """Convert the levels once. RoIAlign would copy each twice, and round the boxes to the features' type."""
    extractors = [heads.bbox_roi_extractor, *([heads.mask_roi_extractor] if heads.with_mask else [])]
    # Compiled mmcv's RoIAlign would silently misread that layout.
    takes_channels_last = all(
        isinstance(item, SingleRoIExtractor) and item.takes_channels_last(features[0]) for item in extractors
    )
    layout = torch.channels_last if takes_channels_last else torch.contiguous_format
    return [widened(level).contiguous(memory_format=layout) for level in features]


def _sample_rois(heads: Any, objects: boxes.Objects, priors: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Return all images' RoIs, the positives first and by image, and each positive's object."""
    assigned = objects.assign(heads.bbox_assigner, priors, real)
    if heads.bbox_sampler.add_gt_as_proposals:
        counts = np.array(objects.counts)[:, None]
        slots = np.arange(max(objects.counts))
        object_numbers = send(
            np.where(slots < counts, slots + counts.cumsum(0) - counts, IGNORED), real.device, torch.long
        )
        priors = torch.cat([objects.boxes[object_numbers.clamp(min=0)], priors], 1)
        assigned = torch.cat([object_numbers, assigned], 1)
    picks = []
    for picked in boxes.sample(heads.bbox_sampler, assigned):
        image, slot = picked.real.nonzero().T  # a wait, so that the heads spend nothing on empty slots
        picks.append((image, picked.positions[image, slot]))
    rois = [torch.cat([image[:, None].to(priors.dtype), priors[image, index]], 1) for image, index in picks]
    return torch.cat(rois), assigned[picks[0]]


def _of_class(values: Tensor, labels: Tensor) -> Tensor:
    """Take each RoI's own class, or the only one, from RoIs x classes x ..., in 32 bits."""
    if values.shape[1] > 1:
        values = values.gather(1, labels.view(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:]))
    return widened(values[:, 0])


def _box_losses(
    heads: Any, features: Sequence[Tensor], rois: Tensor, objects: boxes.Objects, owners: Tensor
) -> dict[str, Tensor]:
    head = heads.bbox_head
    outputs = heads._bbox_forward(features, rois)
    count = max(len(rois), 1)
    logits = widened(outputs["cls_score"])
    positive_labels = objects.labels[owners]
    labels = F.pad(positive_labels, (0, len(rois) - len(positive_labels)), value=head.num_classes)
    deltas = _of_class(outputs["bbox_pred"][: len(positive_labels)].unflatten(1, (-1, 4)), positive_labels)
    return {
        "loss_cls": F.cross_entropy(logits, labels, reduction="sum") * (head.loss_cls.loss_weight / count),
        "acc": (logits.argmax(1) == labels).sum() * (100 / count),
        "loss_bbox": boxes.regression_losses(
            head, rois[: len(positive_labels), 1:], deltas, objects.boxes[owners]
        ).sum()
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
    numbers = owners.cpu().numpy()
    ends = np.cumsum(objects.counts)
    labels = objects.labels[owners]
    with only_own_masks(heads.mask_head, labels):
        logits = _of_class(heads._mask_forward(features, rois)["mask_preds"], labels)
    if not len(rois):
        return logits.sum()
    targets = []
    for own_masks, start, end in zip(masks, ends - objects.counts, ends, strict=True):
        rows = np.flatnonzero((start <= numbers) & (numbers < end))
        if len(rows):
            span = slice(rows[0], rows[-1] + 1)
            targets.append(
                mask_targets(own_masks, rois[span, 1:], numbers[span] - start, heads.train_cfg.mask_size)
            )
    return heads.mask_head.loss_mask.loss_weight * F.binary_cross_entropy_with_logits(
        logits, torch.cat(targets).to(logits)
    )
