from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmeta.inference.export.decoding import (
    Found,
    candidates,
    decode,
    joined,
    paste,
    pool_rois,
    size_of,
    suppress,
    with_spare,
)
from mmmeta.inference.export.graph import Detector
from mmmeta.tasks.objects import BOXES, MASKS


class RCNN(Detector):
    title = "Faster and Mask R-CNN"

    @staticmethod
    def covers(model: Any) -> bool:
        heads = [type(getattr(model, name, None)).__name__ for name in ("rpn_head", "roi_head")]
        return heads == ["RPNHead", "StandardRoIHead"] and not model.roi_head.with_shared_head

    def __init__(self, model: Any, preprocessor: Any) -> None:
        super().__init__(model, preprocessor)
        self.outputs = (MASKS if model.with_mask else BOXES).onnx_outputs

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        size, settings, heads = size_of(image), self.model.test_cfg, self.model.roi_head
        levels = candidates(self.model.rpn_head, maps, size, settings.rpn)
        by_level = joined([found._replace(labels=found.labels + level) for level, found in enumerate(levels)])
        proposals = suppress(by_level, image, settings.rpn.nms.iou_threshold, settings.rpn.max_per_img)

        head, pooled = (
            heads.bbox_head,
            pool_rois(heads.bbox_roi_extractor, maps, proposals.boxes, proposals.images),
        )
        logits, deltas = (x[:-1] for x in head(pooled))
        scores = logits.softmax(1)[:, :-1].flatten()
        chosen = (scores > settings.rcnn.score_thr).nonzero()[:, 0]
        proposal = chosen // head.num_classes
        deltas = deltas.reshape(-1, 4)[proposal if head.reg_class_agnostic else chosen]
        boxes = decode(head.bbox_coder, proposals.boxes[proposal], deltas, size)
        found = Found(boxes, scores[chosen], chosen % head.num_classes, proposals.images[proposal])
        found = suppress(found, image, settings.rcnn.nms.iou_threshold, settings.rcnn.max_per_img)
        if not self.model.with_mask:
            return found

        logits = heads.mask_head(pool_rois(heads.mask_roi_extractor, maps, found.boxes, found.images))
        count = 1 if heads.mask_head.class_agnostic else heads.mask_head.num_classes
        own = torch.arange(logits.shape[0]) * count + with_spare(found.labels) % count
        masks = paste(
            logits.flatten(0, 1)[own].sigmoid(), with_spare(found.boxes), image.shape[2], image.shape[3]
        )
        return *found[:3], (masks >= settings.rcnn.mask_thr_binary)[:-1], found.images
