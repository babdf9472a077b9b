"""A strided convolution whose gradients are matrix products. With AVX2, oneDNN's take up to twice as long.

The plain twin is `F.conv2d(x, weight, bias, stride, padding)`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops import product
from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import autocast_dtype
from mmmeta.ops.rows import new_map

_MOST_ELEMENTS = 2**21  # of the windows that are copied out at a time
_FEWEST_MACS = 2.5e8  # for one image
_FEWEST_CHANNELS = 64

Pair = tuple[int, int]


def is_faster(x: Tensor, weight: Tensor, stride: Pair) -> bool:
    """Say whether this way beats torch's in a training step. With AVX-512 that is unmeasured."""
    is_covered = on_cpu(x) and x.dtype == weight.dtype == torch.float32 and autocast_dtype(x) is None
    macs = x[0, 0].numel() / math.prod(stride) * weight.numel() if len(x) else 0
    is_large = macs >= _FEWEST_MACS and x.shape[1] >= _FEWEST_CHANNELS
    return is_covered and is_large and torch.is_grad_enabled() and not product.HAS_AVX512


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Pair) -> Tensor:
    return _Convolve.apply(x, weight, bias, stride, padding)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Pair
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = stride, padding
        return F.conv2d(x, weight, bias, stride, padding)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        stride, (above, left) = ctx.geometry
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        taps = weight.permute(0, 2, 3, 1)
        matrix = taps.flatten(1)
        grad_matrix = torch.zeros_like(matrix)
        grad_x = new_map(x) if needs_x else None
        lines = max(1, _MOST_ELEMENTS // (grad_y.shape[3] * matrix.shape[1]))

        for index, grad in enumerate(grad_y.permute(0, 2, 3, 1)):
            padded = F.pad(x[index].permute(1, 2, 0), (0, 0, left, left, above, above))
            grad_padded = torch.zeros_like(padded)
            windows, grad_windows = (
                _windows(image, taps.shape[1:3], stride) for image in (padded, grad_padded)
            )
            for top in range(0, len(grad), lines):
                band = slice(top, top + lines)
                rows = grad[band].flatten(0, 1)
                if needs_weight:
                    grad_matrix.addmm_(rows.T, windows[band].reshape(len(rows), -1))
                if needs_x:
                    _add_by_tap(grad_windows[band], (rows @ matrix).view(windows[band].shape))
            if grad_x is not None:
                inside = grad_padded[above : above + x.shape[2], left : left + x.shape[3]]
                grad_x[index] = inside.permute(2, 0, 1)
        grad_weight = grad_matrix.view(taps.shape).permute(0, 3, 1, 2) if needs_weight else None
        return grad_x, grad_weight, grad_y.sum((0, 2, 3)) if needs_bias else None, None, None


def _windows(image: Tensor, kernel: Sequence[int], stride: Pair) -> Tensor:
    """Return a view of an H x W x C image, as lines x columns x the kernel's height x its width x C."""
    return image.unfold(0, kernel[0], stride[0]).unfold(1, kernel[1], stride[1]).movedim(2, 4)


def _add_by_tap(windows: Tensor, values: Tensor) -> None:
    """Add to windows that overlap. Those of one tap never do."""
    for down, across in np.ndindex(*windows.shape[2:4]):
        windows[:, :, down, across] += values[:, :, down, across]
