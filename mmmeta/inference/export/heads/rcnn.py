from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmeta.inference.export.decoding import (
    candidates,
    decode,
    paste,
    pool_rois,
    size_of,
    suppress,
    with_spare,
)
from mmmeta.inference.export.graph import Detector
from mmmeta.tasks.objects import BOXES, MASKS


class RCNN(Detector):
    """Faster and Mask R-CNN."""

    @staticmethod
    def covers(model: Any) -> bool:
        heads = [type(getattr(model, name, None)).__name__ for name in ("rpn_head", "roi_head")]
        return heads == ["RPNHead", "StandardRoIHead"]

    def __init__(self, model: Any, preprocessor: Any) -> None:
        super().__init__(model, preprocessor)
        self.outputs = (MASKS if model.with_mask else BOXES).onnx_outputs

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        size, settings, heads = size_of(image), self.model.test_cfg, self.model.roi_head
        boxes, scores, _, levels = candidates(self.model.rpn_head, maps, size, settings.rpn)
        proposals = boxes[suppress(boxes, scores, levels, size, settings.rpn)]

        head = heads.bbox_head
        logits, deltas = (
            x[:-1] for x in head(pool_rois(heads.bbox_roi_extractor, maps, with_spare(proposals)))
        )
        scores = logits.softmax(1)[:, :-1].flatten()
        chosen = (scores > settings.rcnn.score_thr).nonzero()[:, 0]
        proposal, labels, scores = chosen // head.num_classes, chosen % head.num_classes, scores[chosen]
        deltas = deltas.reshape(-1, 4)[proposal if head.reg_class_agnostic else chosen]
        boxes = decode(head.bbox_coder, proposals[proposal], deltas, size)
        kept = suppress(boxes, scores, labels, size, settings.rcnn)
        boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
        if not self.model.with_mask:
            return boxes, scores, labels

        spare = with_spare(boxes)
        logits = heads.mask_head(pool_rois(heads.mask_roi_extractor, maps, spare))
        count = 1 if heads.mask_head.class_agnostic else heads.mask_head.num_classes
        own = torch.arange(spare.shape[0]) * count + with_spare(labels) % count
        masks = paste(logits.flatten(0, 1)[own].sigmoid(), spare, image.shape[2], image.shape[3])
        return boxes, scores, labels, (masks >= settings.rcnn.mask_thr_binary)[:-1]
