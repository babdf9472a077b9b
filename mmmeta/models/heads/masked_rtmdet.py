"""One-stage instance segmentation: RTMDet's boxes, and a mask from prototypes inside each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmcv.ops import batched_nms
from mmdet.models.detectors import SingleStageDetector
from mmdet.models.utils import filter_scores_and_topk
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from mmmeta.models.accelerated.boxes import Objects, by_anchor
from mmmeta.models.heads.box_voting import inside, voted
from mmmeta.utils.cropped_masks import CroppedMasks


class MaskedRTMDet(SingleStageDetector):
    """The backbone's first output has stride 4. The neck gets as many of the last outputs as it takes.

    `bbox_head` is a `NearRTMDetHead`, and `mask_head` a `PrototypeMaskHead`.
    """

    with_mask = True

    def __init__(self, mask_head: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.mask_head = MODELS.build(mask_head)

    def extract_feat(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return the backbone's finest features, and then the neck's levels."""
        features = self.backbone(images)
        return features[0], *self.neck(features[-len(self.neck.in_channels) :])

    def _forward(self, images: Tensor, samples: Any = None) -> tuple[Any, ...]:
        fine, *levels = self.extract_feat(images)
        return *self.bbox_head(levels), *self.mask_head(fine, levels)

    def loss(self, images: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        scores, sides, prototypes, coefficients = self._forward(images)
        instances = [sample.gt_instances for sample in samples]
        objects = Objects(instances)
        losses, positions, chosen = self.bbox_head.assigned_losses(scores, sides, objects)
        masks = [item.masks for item in instances]
        losses["loss_mask"] = self.mask_head.loss_by_feat(
            prototypes, coefficients, objects, positions, chosen, masks
        )
        return losses

    def predict(self, images: Tensor, samples: Sequence[Any], rescale: bool = True) -> Sequence[Any]:
        logits, sides, prototypes, coefficients = self._forward(images)
        head = self.bbox_head
        cells = head.prior_generator.grid_priors([level.shape[2:] for level in logits], device=images.device)
        scores = by_anchor(logits, head.num_classes).sigmoid()
        distances = by_anchor(sides, 4)
        weights = by_anchor(coefficients, self.mask_head.prototypes)
        for index, sample in enumerate(samples):
            instances = self._detect(scores[index], distances[index], cells, images.shape[2:])
            rois = F.pad(instances.bboxes, (1, 0), value=index)
            instances.scores *= self.mask_head.certainty(
                prototypes, weights[index, instances.positions], rois
            )
            instances = instances[instances.scores.argsort(descending=True, stable=True)]

            scale = np.array(sample.scale_factor if rescale else (1.0, 1.0))
            height, width = (sample.ori_shape if rescale else sample.img_shape)[:2]
            instances.bboxes /= instances.bboxes.new_tensor(np.tile(scale, 2))
            instances = inside(instances, (height, width))
            own_weights = weights[index, instances.pop("positions")]
            masks = self.mask_head.predict_masks(
                prototypes[index], own_weights, instances.bboxes, scale, (height, width)
            )
            instances.masks = self.finished_masks(masks, images.device)
            sample.pred_instances = instances
        return samples

    def finished_masks(self, masks: CroppedMasks, device: torch.device) -> Tensor:
        """Return whole bitmaps, as mmdet's metrics and visualizer need, except in `lean_outputs`."""
        return torch.from_numpy(masks.whole()).to(device)

    def _detect(
        self, scores: Tensor, distances: Tensor, cells: Sequence[Tensor], shape: Sequence[int]
    ) -> InstanceData:
        """Return the detections that the box head would, with the cell that each came from as `positions`."""
        settings = self.test_cfg
        levels = []
        first = 0
        for level in scores.split([len(points) for points in cells]):
            best, labels, positions, _ = filter_scores_and_topk(level, settings.score_thr, settings.nms_pre)
            levels.append((best, labels, first + positions))
            first += len(level)
        best, labels, positions = map(torch.cat, zip(*levels, strict=True))
        every_box = self.bbox_head.bbox_coder.decode(torch.cat(list(cells)), distances, shape)
        boxes = every_box[positions]
        kept = ((boxes[:, 2:] - boxes[:, :2]) > settings.min_bbox_size).all(1).nonzero()[:, 0]
        if len(kept):
            detections, order = batched_nms(boxes[kept], best[kept], labels[kept], settings.nms)
            kept = kept[order]
            best[kept] = detections[:, -1]  # soft NMS lowers scores
        kept = kept[: settings.max_per_img]
        boxes = boxes[kept]
        if settings.get("vote_iou"):
            boxes = voted(boxes, every_box.T.contiguous()[None], scores.T[labels[kept]], settings.vote_iou)
        return InstanceData(bboxes=boxes, scores=best[kept], labels=labels[kept], positions=positions[kept])
