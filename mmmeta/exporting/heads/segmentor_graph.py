from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode

from mmmeta.exporting.graph import Graph
from mmmeta.tasks import SEMANTIC_SEGMENTATION

_AGREEING_PIXELS = 0.999


# These do not trace with dynamic sizes. Any other is left to the self-check.
_UNTRACEABLE = ("ISAHead", "Mask2FormerHead", "MaskFormerHead", "PointHead", "PSAHead", "SideAdapterCLIPHead")


class _OfAnySize(TorchFunctionMode):
    """Other forms of the ops that ONNX lacks, or has only for an input of fixed size."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        others: dict[Any, Any] = {F.adaptive_avg_pool2d: averages_in_bins, torch.diag: _diagonal}
        if function is F.conv2d and "weight" in (kwargs or {}):  # DMNet's; layers pass theirs by position
            return _own_filters(kwargs["input"], kwargs["weight"])
        return others.get(function, function)(*args, **(kwargs or {}))


def _diagonal(values: Tensor, offset: int = 0) -> Tensor:
    positions = torch.arange(values.shape[0])
    return torch.where(positions[:, None] + offset == positions, values, 0.0)


def _own_filters(x: Tensor, filters: Tensor) -> Tensor:
    """Apply a depthwise convolution whose filters are worked out from the image."""
    side = int(filters.shape[2])
    taps = []
    for row in range(side):
        for column in range(side):
            shifted = x[:, :, row : row - side + 1 or None, column : column - side + 1 or None]
            taps.append(shifted * filters[None, :, :, row, column, None])
    return torch.stack(taps).sum(0)


def _stages(head: Any) -> list[Any]:
    return list(head) if isinstance(head, nn.ModuleList) else [head]


def averages_in_bins(x: Tensor, bins: Any) -> Tensor:
    def weights(length: Any, count: int) -> Tensor:
        positions = torch.arange(length)
        bin_numbers = torch.arange(count)[:, None]
        inside = (
            ((positions + 1) * count > bin_numbers * length)
            & (positions * count < (bin_numbers + 1) * length)
        ).float()
        return inside / inside.sum(1, keepdim=True)

    rows, columns = _pair(bins)
    return weights(x.shape[2], rows) @ x @ weights(x.shape[3], columns).T


class Segmentor(Graph):
    title = "whole-image segmentors with convolutional heads"
    outputs = SEMANTIC_SEGMENTATION.export.onnx_outputs

    @staticmethod
    def covers(model: Any) -> bool:
        if type(model).__name__ not in ("EncoderDecoder", "CascadeEncoderDecoder"):
            return False
        traces = all(type(head).__name__ not in _UNTRACEABLE for head in _stages(model.decode_head))
        return traces and model.test_cfg.get("mode", "whole") == "whole"

    def __init__(self, model: Any, preprocessor: Any) -> None:
        super().__init__(model, preprocessor)
        self.head = deepcopy(model.decode_head)
        # mmseg's own layer works out its size in Python, which would fix that size in the graph.
        for parent in list(self.head.modules()):
            for name, layer in parent.named_children():
                if type(layer).__name__ == "Upsample":
                    stock = nn.Upsample(layer.size, layer.scale_factor, layer.mode, layer.align_corners)
                    setattr(parent, name, stock)

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        first, *later = _stages(self.head)
        with _OfAnySize():
            logits = first(features)
            logits = logits[0] if isinstance(logits, tuple) else logits  # the others only serve its losses
            for head in later:
                logits = head(features, logits)
        logits = F.interpolate(
            logits, image.shape[2:], mode="bilinear", align_corners=self.model.align_corners
        )
        return [
            logits.argmax(1) if first.out_channels > 1 else (logits[:, 0].sigmoid() > first.threshold).long()
        ]

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        sample = self.framework_prediction(SEMANTIC_SEGMENTATION, image)
        logits = sample.seg_logits.data
        same = sample.pred_sem_seg.data == results[0]
        is_tied = logits.gather(0, results[0])[0] >= logits.amax(0) - 1e-3 if len(logits) > 1 else False
        share = float((same | is_tied).float().mean())
        return None if share >= _AGREEING_PIXELS else f"only {share:.1%} of the pixels have the same class", 0
