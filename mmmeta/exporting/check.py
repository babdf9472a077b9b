"""ONNX Runtime's results against the framework's own prediction."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmmeta.exporting.graph import Graph
from mmmeta.utils.errors import UserError

_FEATURE_ERROR = 1e-3


def check(graph: Graph, session: Any, images: dict[str, Tensor]) -> int:
    """Raise if the two differ. Return how many detections were compared."""
    compared = 0
    for name, image in images.items():
        batch = torch.cat([255 - image, image]) if graph.takes_batches else image  # the last is compared
        outputs = [torch.from_numpy(np.asarray(x)) for x in session.run(None, {"image": batch.numpy()})]
        results = outputs[: len(graph.axes)]
        features = outputs[len(graph.axes) :]
        with torch.no_grad():
            error = max(
                _error(-ours[-1:], theirs)
                for ours, theirs in zip(features, graph.features(image), strict=True)
            )
            fault, count = graph.disagreement(graph.of_image(results, len(batch) - 1), image)
        if not (error < _FEATURE_ERROR):
            fault = f"the features differ by {error:.2g}"
        compared = compared + count
        if fault:
            raise UserError(f"ONNX Runtime and PyTorch disagree on {name}: {fault}. No file was written.")
    return compared


def _error(exported: Tensor, wanted: Tensor) -> float:
    return float(((exported - wanted).norm() / wanted.norm().clamp(min=1e-6)).nan_to_num(torch.inf))
