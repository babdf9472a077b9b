"""RoIAlign for a CPU, as weighted sums of channels-last rows.

torchvision's kernel takes one channel at a time, on one thread. A bin's mean is a fixed weighting of the
cells under it, which `embedding_bag` applies to all channels at once, on all threads.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.rows import as_map, as_rows


class _Taps(NamedTuple):
    """Along one axis, for each RoI and bin: the first cell, the number of cells, and their weights."""

    first: Tensor
    counts: Tensor
    weights: Tensor


def roi_align(features: Tensor, rois: Tensor, shape: tuple[int, int], scale: float, samples: int) -> Tensor:
    """Compute torchvision's `roi_align` with `aligned=True`. The result is channels-last."""
    boxes = rois[:, 1:].detach().to(features.dtype) * scale - 0.5
    height, width = features.shape[2:]
    down = _taps(boxes[:, 1], boxes[:, 3], shape[0], samples, height)
    across = _taps(boxes[:, 0], boxes[:, 2], shape[1], samples, width)
    # RoIs x bins down x bins across x cells down: a line of cells in the map, if it is in use
    is_used = torch.arange(down.weights.shape[2]) < down.counts[:, :, None]
    roi, bin_down, bin_across, line = is_used[:, :, None].expand(-1, -1, shape[1], -1).nonzero().unbind(1)
    row = rois[:, 0].long()[roi] * height + down.first[roi, bin_down] + line
    lengths = across.counts[roi, bin_across]
    # Each line is then spread into its cells.
    position = torch.arange(int(lengths.sum())) - (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
    cells = (row * width + across.first[roi, bin_across]).repeat_interleave(lengths) + position
    first_weight = (roi * shape[1] + bin_across) * across.weights.shape[2]
    weights = across.weights.flatten()[first_weight.repeat_interleave(lengths) + position]
    weights *= down.weights[roi, bin_down, line].repeat_interleave(lengths)
    sizes = (down.counts[:, :, None] * across.counts[:, None]).flatten()
    pooled = _WeightedRows.apply(features, cells, weights, sizes)
    return pooled.view(len(rois), *shape, features.shape[1]).permute(0, 3, 1, 2)


def _taps(starts: Tensor, ends: Tensor, bins: int, samples: int, length: int) -> _Taps:
    """Return the cells that each bin reads. With `samples` at 0, it gets one for each cell that it covers."""
    bin_sizes = ((ends - starts) / bins)[:, None, None]
    counts = torch.full_like(bin_sizes, samples) if samples > 0 else bin_sizes.ceil()
    numbers = torch.arange(max(int(counts.max()), 1) if len(starts) else 1)
    bin_starts = starts[:, None, None] + torch.arange(bins)[:, None] * bin_sizes
    positions = bin_starts + (numbers + 0.5) * bin_sizes / counts.clamp(min=1)
    is_sampled = (numbers < counts) & (positions >= -1) & (positions <= length)
    positions = positions.clamp(0, length - 1)
    lower = positions.long()
    upper = (lower + 1).clamp(max=length - 1)
    first = lower.amin(2, keepdim=True)
    cells = ((upper - first + 1) * is_sampled).amax(2)
    shares = is_sampled / counts.clamp(min=1)
    weights = positions.new_zeros(*cells.shape, int(cells.max()) + 1 if len(starts) else 1)
    weights.scatter_add_(2, (lower - first) * is_sampled, shares * (1 - positions + lower))
    weights.scatter_add_(2, (upper - first) * is_sampled, shares * (positions - lower))
    return _Taps(first[:, :, 0], cells, weights)


def _weighted_rows(rows: Tensor, numbers: Tensor, weights: Tensor, sizes: Tensor) -> Tensor:
    """Sum weighted rows in consecutive groups of these `sizes`."""
    return F.embedding_bag(
        numbers, rows.detach(), sizes.cumsum(0) - sizes, mode="sum", per_sample_weights=weights
    )


class _WeightedRows(torch.autograd.Function):
    """The backward pass is the same op on the transposed weighting, so nothing is added atomically."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, cells: Tensor, weights: Tensor, sizes: Tensor) -> Tensor:
        ctx.save_for_backward(cells, weights, sizes)
        ctx.like = features.new_empty(()).expand(features.shape)
        return _weighted_rows(as_rows(features).flatten(0, 1), cells, weights, sizes)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        cells, weights, sizes = ctx.saved_tensors
        samples, channels, height, width = ctx.like.shape
        order = cells.argsort(stable=True)
        bins = torch.repeat_interleave(sizes)[order]
        uses = torch.bincount(cells, minlength=samples * height * width)
        grad_rows = _weighted_rows(grad.contiguous(), bins, weights[order], uses)
        return as_map(grad_rows.view(samples, -1, channels), ctx.like), None, None, None
