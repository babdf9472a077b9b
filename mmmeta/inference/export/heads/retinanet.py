from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmmeta.inference.export.decoding import candidates, size_of, suppress
from mmmeta.inference.export.graph import Detector


class RetinaNet(Detector):
    @staticmethod
    def covers(model: Any) -> bool:
        return type(getattr(model, "bbox_head", None)).__name__ == "RetinaHead"

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        size, settings = size_of(image), self.model.test_cfg
        boxes, scores, labels, _ = candidates(self.model.bbox_head, maps, size, settings)
        kept = suppress(boxes, scores, labels, size, settings)
        return boxes[kept], scores[kept], labels[kept]
