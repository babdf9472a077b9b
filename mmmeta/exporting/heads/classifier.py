from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmmeta.exporting.graph import Graph
from mmmeta.tasks import CLASSIFICATION


class Classifier(Graph):
    title = "classifiers with a linear head"
    outputs = CLASSIFICATION.export.onnx_outputs

    @staticmethod
    def covers(model: Any) -> bool:
        return type(getattr(model, "head", None)).__name__ == "LinearClsHead"

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        return [self.model.head(features).softmax(1)]

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        error = (results[0][0] - self.framework_prediction(CLASSIFICATION, image).pred_score).abs().max()
        return None if error < 1e-3 else f"the scores differ by {error:.2g}", 0
