from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmeta.exporting.box_decoding import (
    Candidates,
    candidates,
    decode,
    joined,
    paste,
    pool_rois,
    size_of,
    with_spare,
)
from mmmeta.exporting.graph import Detector
from mmmeta.exporting.nms_graph import suppress
from mmmeta.tasks import DETECTION, INSTANCE_SEGMENTATION


class RCNN(Detector):
    title = "Faster and Mask R-CNN"

    @staticmethod
    def covers(model: Any) -> bool:
        heads = [type(getattr(model, name, None)).__name__ for name in ("rpn_head", "roi_head")]
        return heads == ["RPNHead", "StandardRoIHead"] and not model.roi_head.with_shared_head

    def __init__(self, model: Any, preprocessor: Any) -> None:
        super().__init__(model, preprocessor)
        self.outputs = (INSTANCE_SEGMENTATION if model.with_mask else DETECTION).export.onnx_outputs

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        size = size_of(image)
        settings = self.model.test_cfg
        heads = self.model.roi_head
        levels = candidates(self.model.rpn_head, self.model.rpn_head(features), size, settings.rpn)
        by_level = joined(
            [detections._replace(labels=detections.labels + level) for level, detections in enumerate(levels)]
        )
        proposals = suppress(
            by_level, image, len(levels), settings.rpn.nms.iou_threshold, settings.rpn.max_per_img
        )

        head = heads.bbox_head
        pooled = pool_rois(heads.bbox_roi_extractor, features, proposals.boxes, proposals.images)
        logits, deltas = (x[:-1] for x in head(pooled))
        scores = logits.softmax(1)[:, :-1].flatten()
        chosen = (scores > settings.rcnn.score_thr).nonzero()[:, 0]
        proposal = chosen // head.num_classes
        deltas = deltas.reshape(-1, 4)[proposal if head.reg_class_agnostic else chosen]
        boxes = decode(head.bbox_coder, proposals.boxes[proposal], deltas, size)
        detections = Candidates(
            boxes, scores[chosen], chosen % head.num_classes, proposals.images[proposal], proposal
        )
        detections = suppress(
            detections, image, head.num_classes, settings.rcnn.nms.iou_threshold, settings.rcnn.max_per_img
        )
        if not self.model.with_mask:
            return detections

        logits = heads.mask_head(
            pool_rois(heads.mask_roi_extractor, features, detections.boxes, detections.images)
        )
        count = 1 if heads.mask_head.class_agnostic else heads.mask_head.num_classes
        mask_rows = torch.arange(logits.shape[0]) * count + with_spare(detections.labels) % count
        masks = paste(
            logits.flatten(0, 1)[mask_rows].sigmoid(),
            with_spare(detections.boxes),
            image.shape[2],
            image.shape[3],
        )
        return *detections[:3], (masks >= settings.rcnn.mask_thr_binary)[:-1], detections.images
