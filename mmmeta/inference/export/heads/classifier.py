from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmmeta.inference.export.graph import Graph
from mmmeta.tasks.classes import CLASSES


class Classifier(Graph):
    title = "classifiers with a linear head"
    outputs = CLASSES.onnx_outputs

    @staticmethod
    def covers(model: Any) -> bool:
        return type(getattr(model, "head", None)).__name__ == "LinearClsHead"

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        return [self.model.head(maps).softmax(1)]

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        error = (results[0][0] - self.host_prediction(CLASSES, image).pred_score).abs().max()
        return None if error < 1e-3 else f"the scores differ by {error:.2g}", 0
