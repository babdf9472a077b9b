"""The first half of a PoolFormer block as one op."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.devices import on_cpu
from mmmeta.ops.norm import statistics, through_standardising
from mmmeta.ops.precision import without_autocast
from mmmeta.ops.rows import as_map, as_rows, channels_last


def pool_residual(
    x: Tensor, gain: Tensor, norm_bias: Tensor, size: int, eps: float, dilation: int = 1
) -> Tensor:
    """Compute `x + gain * pool(standardised(x) + norm_bias)`, where `gain` is C or N x 1 x C.

    `pool` subtracts its input, so the mean and the bias cancel: this is `x + gain * rstd * pool(x)`.
    """
    gain = gain.expand(x.shape[0], 1, -1)
    return _PoolResidual.apply(x.to(gain.dtype), gain, norm_bias, (size, dilation), eps)


Window = tuple[int, int]  # size, dilation


def _average(x: Tensor, window: Window, divisor: int | None = None) -> Tensor:
    x = channels_last(x)
    size, dilation = window
    if on_cpu(x) and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return _average_by_convolution(x, window, divisor)
    if dilation == 1:
        return channels_last(F.avg_pool2d(x, size, 1, size // 2, False, False, divisor))
    total = _dilated_sum(x, size, dilation)
    if divisor:
        return total
    return total.div_(_dilated_sum(x.new_ones(x.shape[2:]), size, dilation))


def _average_by_convolution(x: Tensor, window: Window, divisor: int | None) -> Tensor:
    """Average by oneDNN's depthwise convolution, which is three times as fast as torch's pooling."""
    size, dilation = window
    channels = x.shape[1]
    reach = size // 2 * dilation
    weight = x.new_full((channels, 1, size, size), 1 / (divisor or size**2))
    with without_autocast(x):
        y = channels_last(F.conv2d(x, weight, None, 1, reach, dilation, channels))
    if not divisor:
        _make_up_for_padding(y, window)
    return y


def _make_up_for_padding(y: Tensor, window: Window) -> None:
    """Scale the lines whose windows reach past the edge, by the share that lies inside."""
    size, dilation = window
    reach = size // 2 * dilation
    for dim in (2, 3):
        length = y.shape[dim]
        for line in {*range(min(reach, length)), *range(max(length - reach, 0), length)}:
            inside = sum(0 <= tap < length for tap in range(line - reach, line + reach + 1, dilation))
            y.select(dim, line).mul_(size / inside)


def _dilated_sum(x: Tensor, size: int, dilation: int) -> Tensor:
    """Sum down and then across, in fewer passes than one for each tap. torch's pooling has no dilation."""
    for dim in (-2, -1):
        total = x.clone()
        length = x.shape[dim]
        for step in range(dilation, min(size // 2 * dilation + 1, length), dilation):
            total.narrow(dim, step, length - step).add_(x.narrow(dim, 0, length - step))
            total.narrow(dim, 0, length - step).add_(x.narrow(dim, step, length - step))
        x = total
    return x


class _PoolResidual(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, norm_bias: Tensor, window: Window, eps: float) -> Tensor:
        rows = as_rows(x)
        mean, rstd = statistics(rows, eps)
        y = _average(x, window)
        torch.lerp(rows, as_rows(y), gain * rstd, out=as_rows(y))
        ctx.window = window
        ctx.save_for_backward(x, gain, mean, rstd)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, mean, rstd = ctx.saved_tensors
        rows = as_rows(x)
        grad = as_rows(grad_y)
        size, dilation = ctx.window
        if not on_cpu(x) and dilation == 1:  # the same, in the fewest calls
            window = ([size] * 2, [1, 1], [size // 2] * 2, False, False, None)
            shared = torch.ops.aten.avg_pool2d_backward(channels_last(grad_y), channels_last(x), *window)
            mixed = as_rows(shared).sub_(grad)
            grad_gain = (rows - mean).mul_(mixed).sum(1, keepdim=True).mul_(rstd)
            grad_x = as_map(through_standardising(mixed.mul_(gain), x, mean, rstd).add_(grad), x)
            return grad_x, grad_gain, x.new_zeros(x.shape[1]), None, None
        # The transpose of the average: share each gradient among its window, then sum the windows.
        counts = _average(x.new_ones(1, 1, *x.shape[2:]), ctx.window, divisor=1)
        scratch = grad_y / counts
        grad_x = _average(scratch, ctx.window, divisor=1)
        grad_rows = as_rows(grad_x).sub_(grad)
        # <grad, pool(x)> = <transposed pool(grad), x>, so the forward pooling is not repeated.
        grad_gain = torch.sub(rows, mean, out=as_rows(scratch)).mul_(grad_rows).sum(1, keepdim=True) * rstd
        slope = (grad_gain * gain).mean(2, keepdim=True) * (-rstd.square() / rows.shape[1])
        torch.addcmul(grad, grad_rows, gain * rstd, out=grad_rows).addcmul_(rows, slope).sub_(mean * slope)
        # The bias has no effect, but optimisers and DDP expect a gradient for it.
        return grad_x, grad_gain, x.new_zeros(x.shape[1]), None, None
