"""GroupNorm with one group on channels-last features, and the pieces that other fused ops share."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops import self_test
from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import at_least_32
from mmmeta.ops.rows import as_map, as_rows, new_map


def norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, dtype: torch.dtype | None = None) -> Tensor:
    """Compute `F.group_norm(x, 1, weight, bias, eps)` in 32 bits or more, as `dtype` or as the weight's."""
    dtype = dtype or weight.dtype
    if has_kernel(x, weight.dtype, dtype):
        from mmmeta.ops.kernels.norm import Norm

        return Norm.apply(x, weight, bias, eps, dtype)
    wide = at_least_32(weight.dtype)
    return _Norm.apply(x.to(wide), weight.to(wide), bias.to(wide), eps, dtype)


def has_kernel(x: Tensor, weight_dtype: torch.dtype, dtype: torch.dtype) -> bool:
    covered = self_test.is_candidate(x) and weight_dtype != torch.float64
    return covered and self_test.passes(x, _check, x.shape[1], weight_dtype, dtype)


def _check(
    device: torch.device, x_dtype: torch.dtype, channels: int, weight_dtype: torch.dtype, dtype: torch.dtype
) -> None:
    from mmmeta.ops.kernels.norm import Norm

    x, *affine = self_test.noise((2, channels, 7, 11), (channels,), (channels,))
    self_test.compare(
        f"a norm of {channels} channels",
        lambda *tensors: Norm.apply(*tensors, 1e-5, dtype),
        lambda x, gamma, beta: F.group_norm(x, 1, gamma, beta, 1e-5),
        [(x + 2).to(x_dtype), *(vector.to(weight_dtype) for vector in affine)],
        device,
        self_test.coarsest(x_dtype, weight_dtype, dtype),
    )


def statistics(rows: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Return each sample's mean and reciprocal standard deviation, as N x 1 x 1."""
    if on_cpu(rows):
        # Two vectorised sums are ten times as fast as var_mean here, but cancel when the mean is large.
        mean = rows.mean((1, 2), keepdim=True)
        squares = torch.linalg.vector_norm(rows, dim=2, keepdim=True).square_().mean(1, keepdim=True)
        variance = squares / rows.shape[2] - mean.square()
        if (mean.square() <= 4 * variance).all():
            return mean, (variance + eps).rsqrt()
    # Unlike GroupNorm's kernel, which gives a sample one thread block, this reduction fills a GPU.
    variance, mean = torch.var_mean(rows, (1, 2), correction=0, keepdim=True)
    return mean, variance.add_(eps).rsqrt_()


def affine(mean: Tensor, rstd: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return the whole norm as `offset + x * gain`, each N x 1 x C."""
    gain = rstd * weight
    return torch.addcmul(bias, mean, gain, value=-1), gain


def gradient_sums(grad: Tensor, rows: Tensor, mean: Tensor) -> Tensor:
    """Sum `grad` and `grad * (x - mean)` over the pixels, as 2 x N x 1 x C."""
    return torch.stack([grad.sum(1, keepdim=True), (rows - mean).mul_(grad).sum(1, keepdim=True)])


def finish_backward(
    grad_rows: Tensor, rows: Tensor, sums: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Add to `grad_rows` what flows through the statistics. Returns the weight's and bias's gradients."""
    through_mean, through_variance = (sums * weight).mean(3, keepdim=True) * (-rstd / rows.shape[1])
    slope = through_variance * rstd.square()
    grad_rows.addcmul_(rows, slope).add_(through_mean - mean * slope)
    return (sums[1] * rstd).sum((0, 1)), sums[0].sum((0, 1))


def through_standardising(grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor) -> Tensor:
    """Turn the gradient of `(x - mean) * rstd` into that of `x`, as rows, in one call: a GPU's route.

    torch's backward kernel, unlike its forward one, fills a GPU. It takes only NCHW, but with one group and
    no weight, a map's lines serve as its channels.
    """
    samples, channels, height, width = x.shape
    lines = (samples, height, width * channels)
    stats = (mean.view(samples, 1), rstd.view(samples, 1))
    return torch.ops.aten.native_group_norm_backward(
        grad.view(lines), as_rows(x).view(lines), *stats, None, *lines, 1, [True, False, False]
    )[0].view(grad.shape)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
        rows = as_rows(x)
        y = new_map(x, dtype)
        mean, rstd = statistics(rows, eps)
        offset, gain = affine(mean, rstd, weight, bias)
        torch.addcmul(offset, rows, gain, out=as_rows(y))
        ctx.save_for_backward(x, weight, mean, rstd)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, rstd = ctx.saved_tensors
        rows = as_rows(x)
        grad = as_rows(grad_y)
        if not on_cpu(x):
            grad_x = as_map(through_standardising(grad * weight, x, mean, rstd), x)
            grad_weight = (rows - mean).mul_(grad).sum(1, keepdim=True).mul_(rstd).sum((0, 1))
            return grad_x, grad_weight, grad.sum((0, 1), dtype=x.dtype), None, None
        grad = grad.to(x.dtype)
        grad_x = new_map(x)
        grad_rows = torch.mul(grad, rstd * weight, out=as_rows(grad_x))
        sums = gradient_sums(grad, rows, mean)
        return grad_x, *finish_backward(grad_rows, rows, sums, mean, rstd, weight), None, None
