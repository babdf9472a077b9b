from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmmeta.exporting.box_decoding import rows_of, with_spare
from mmmeta.exporting.graph import Detector
from mmmeta.exporting.heads.dense import detect
from mmmeta.exporting.nms_graph import best_first
from mmmeta.tasks import INSTANCE_SEGMENTATION


class MaskedRTMDet(Detector):
    title = "MaskedRTMDet"
    outputs = INSTANCE_SEGMENTATION.export.onnx_outputs

    @staticmethod
    def covers(model: Any) -> bool:
        return type(model).__name__ == "MaskedRTMDet"

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        fine, *levels = features
        detections = detect(self.model, levels, image)

        head = self.model.mask_head
        prototypes, coefficients = head(fine, levels)
        every_weight = torch.cat([rows_of(level, head.prototypes) for level in coefficients])
        rois = torch.cat([detections.images[:, None].float(), detections.boxes], 1)
        certainty = head.certainty(prototypes, with_spare(every_weight[detections.rows]), with_spare(rois))[
            :-1
        ]
        detections = best_first(detections._replace(scores=detections.scores * certainty), image)
        weights = every_weight[detections.rows]

        # An object has no weight on the prototypes of other images, so one product serves the batch.
        is_own = (detections.images[:, None] == torch.arange(image.shape[0])).float()
        weights = with_spare(is_own)[:, :, None] * with_spare(weights)[:, None]
        logits = weights.flatten(1) @ prototypes.flatten(0, 1).flatten(1)
        logits = logits.reshape(1, -1, prototypes.shape[2], prototypes.shape[3])
        logits = F.interpolate(logits, image.shape[2:], mode="bilinear")[0]

        boxes = head.with_margin(with_spare(detections.boxes))
        left, top, right, bottom = (side[:, None, None] for side in boxes.unbind(1))
        x = torch.arange(image.shape[3]).float() + 0.5
        y = torch.arange(image.shape[2]).float()[:, None] + 0.5
        masks = (logits > 0) & ((left <= x) & (x < right)) & ((top <= y) & (y < bottom))
        return *detections[:3], masks[:-1], detections.images
