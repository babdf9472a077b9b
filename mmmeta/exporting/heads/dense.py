from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmmeta.exporting.box_decoding import Candidates, candidates, joined, size_of, with_votes
from mmmeta.exporting.graph import Detector
from mmmeta.exporting.nms_graph import suppress

_HEADS = ("RetinaHead", "FCOSHead", "ATSSHead", "GFLHead", "RTMDetHead", "RTMDetSepBNHead", "NearRTMDetHead")


class Dense(Detector):
    title = "RetinaNet, RTMDet, FCOS, ATSS, GFL"

    @staticmethod
    def covers(model: Any) -> bool:
        head = getattr(model, "bbox_head", None)
        has_masks = hasattr(model, "mask_head")
        is_known = type(head).__name__ in _HEADS and getattr(head, "use_sigmoid_cls", True)
        return is_known and not has_masks and model.test_cfg.get("nms_pre", -1) > 0

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        return detect(self.model, features, image)


def detect(model: Any, features: Sequence[Tensor], image: Tensor) -> Candidates:
    head = model.bbox_head
    settings = model.test_cfg
    outputs = head(features)
    detections = joined(candidates(head, outputs, size_of(image), settings))
    detections = suppress(
        detections, image, head.cls_out_channels, settings.nms.iou_threshold, settings.max_per_img
    )
    if type(head).__name__ == "NearRTMDetHead" and settings.get("vote_iou"):
        return with_votes(detections, head, outputs, size_of(image), settings.vote_iou)
    return detections
