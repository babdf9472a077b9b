"""Each pixel's best class, from small maps of scores, with no full-size map for every class."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmmeta.ops.devices import on_cpu, send
from mmmeta.ops.precision import widened, without_autocast

# The scores in one band of rows. A CPU's fit its cache.
_CPU_VALUES = 2**21
_GPU_VALUES = 2**26


class Resize(NamedTuple):
    """Bilinear resizing to `shape`, after which `margins` are cut off."""

    shape: Sequence[int]
    align_corners: bool = False
    margins: Sequence[int] = (0, 0, 0, 0)  # left, right, top, bottom


def best_labels(scores: Tensor, resizes: Sequence[Resize]) -> Tensor:
    """Return the argmax of classes x H x W `scores` after one or two `resizes`, computed band by band."""
    classes = _contenders(scores, len(resizes) + 1)
    scores = widened(scores).permute(1, 2, 0)[:, :, classes].permute(2, 0, 1)[None]  # channels-last
    # Resizing is linear, so the identity shows what each row takes from each of the map's.
    rows = torch.eye(scores.shape[2])[None, None]
    for step in resizes:
        rows = F.interpolate(
            rows, (step.shape[0], rows.shape[3]), mode="bilinear", align_corners=step.align_corners
        )
        rows = rows[:, :, step.margins[2] : step.shape[0] - step.margins[3]]
    width = resizes[-1].shape[1]
    band_height = max(1, (_CPU_VALUES if on_cpu(scores) else _GPU_VALUES) // (width * len(classes)))
    left, right = resizes[-1].margins[:2]
    labels = classes.new_empty(rows.shape[2], width - left - right)
    for weights, band_labels in zip(rows[0, 0].split(band_height), labels.split(band_height), strict=True):
        first, last = weights.any(0).nonzero()[[0, -1], 0].tolist()
        wide = _widened_rows(scores[:, :, first : last + 1], resizes)
        with without_autocast(wide):
            band = send(weights[:, first : last + 1], wide.device, wide.dtype) @ wide.flatten(1)
        band_labels.copy_(classes[_argmax(band.view(len(weights), -1, len(classes)))])
    return labels


def _widened_rows(scores: Tensor, resizes: Sequence[Resize]) -> Tensor:
    """Resize along x alone, and return rows x columns x classes."""
    for step in resizes:
        size = (scores.shape[2], step.shape[1])
        scores = F.interpolate(scores, size, mode="bilinear", align_corners=step.align_corners)
        scores = scores[..., step.margins[0] : step.shape[1] - step.margins[1]]
    return scores[0].permute(1, 2, 0)


def _argmax(band: Tensor) -> Tensor:
    if on_cpu(band):  # NumPy's is vectorised, and torch's is not
        return torch.from_numpy(band.numpy(force=True).argmax(2))
    return band.argmax(2)


def _contenders(scores: Tensor, reach: int) -> Tensor:
    """Find the classes that can win in `reach` x `reach` cells: their highest reaches another's lowest."""
    highest = lowest = scores
    for dim in (1, 2):
        for _ in range(min(reach, scores.shape[dim]) - 1):
            length = highest.shape[dim] - 1
            highest = torch.maximum(highest.narrow(dim, 0, length), highest.narrow(dim, 1, length))
            lowest = torch.minimum(lowest.narrow(dim, 0, length), lowest.narrow(dim, 1, length))
    is_beaten = (highest - lowest.amax(0)).amax((1, 2)) < 0
    return (~is_beaten).nonzero()[:, 0]
