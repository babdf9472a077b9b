from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.inference.export.graph import Graph
from mmmeta.tasks.pixels import SEGMENTATION

_AGREEING_PIXELS = 0.999


class Segmentor(Graph):
    outputs = SEGMENTATION.onnx_outputs

    @staticmethod
    def covers(model: Any) -> bool:
        return type(model).__name__ == "EncoderDecoder" and model.test_cfg.get("mode", "whole") == "whole"

    def __init__(self, model: Any, preprocessor: Any) -> None:
        super().__init__(model, preprocessor)
        self.head = deepcopy(model.decode_head)
        # mmseg's own layer works out its size in Python, which would fix that size in the graph.
        for parent in list(self.head.modules()):
            for name, layer in parent.named_children():
                if type(layer).__name__ == "Upsample":
                    stock = nn.Upsample(layer.size, layer.scale_factor, layer.mode, layer.align_corners)
                    setattr(parent, name, stock)

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        logits, corners = self.head(maps), self.head.align_corners
        return [F.interpolate(logits, image.shape[2:], mode="bilinear", align_corners=corners).argmax(1)]

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        logits = self.host_prediction(SEGMENTATION, image).seg_logits.data
        share = float((logits.gather(0, results[0])[0] >= logits.amax(0) - 1e-3).float().mean())
        return None if share >= _AGREEING_PIXELS else f"only {share:.1%} of the pixels have the same class", 0
