"""The GroupNorm with one group, alone and as the blocks' kernels use it."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.kernels.launching import Grid, kernel
from mmmeta.ops.kernels.tiles import (
    absorb,
    hand_on,
    hand_on_moments,
    hand_on_sums,
    handed,
    locate,
    moments,
    own_channels,
    per_channel,
    read,
)
from mmmeta.ops.rows import channels_last


@kernel
def measure(
    X: tl.tensor,
    stats: tl.tensor,
    pixels: tl.tensor,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    c = own_channels(LANES)
    mean = tl.zeros((ROWS, LANES), tl.float32)
    spread = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        mean, spread = absorb(mean, spread, read(X + at, live), live, start)
    hand_on_moments(stats, mean, spread, pixels, c < C)


@kernel
def normalise(
    X: tl.tensor, stats: tl.tensor, Gamma: tl.tensor, Beta: tl.tensor, Y: tl.tensor,
    pixels: tl.tensor, eps: tl.tensor, C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    c = own_channels(LANES)
    mean, rstd = moments(stats, eps)
    gain = per_channel(Gamma, c, C) * rstd
    beta = per_channel(Beta, c, C)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        tl.store(Y + at, (read(X + at, live) - mean) * gain[None, :] + beta[None, :], live)


@kernel
def gather_gradient(
    GradY: tl.tensor, X: tl.tensor, stats: tl.tensor, Gamma: tl.tensor, sums: tl.tensor, through: tl.tensor,
    pixels: tl.tensor, eps: tl.tensor, C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Compute the gradients of gamma and beta, and what flows `through` the mean and the variance."""
    c = own_channels(LANES)
    mean, rstd = moments(stats, eps)
    plain = tl.zeros((ROWS, LANES), tl.float32)
    weighted = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        grad = read(GradY + at, live)
        plain += grad
        weighted += grad * (read(X + at, live) - mean)
    of_gamma = tl.sum(weighted, 0) * rstd
    of_beta = tl.sum(plain, 0)
    gamma = per_channel(Gamma, c, C)
    hand_on_sums(sums, of_gamma, of_beta, c, C)
    hand_on(through, 0, tl.sum(of_beta * gamma))
    hand_on(through, 1, tl.sum(of_gamma * gamma))


@triton.jit
def gradient_terms(
    stats: tl.tensor, through: tl.tensor, pixels: tl.tensor, eps: tl.tensor, C: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return the terms of the input's gradient, `grad * gamma * rstd - offset - slope * (x - mean)`."""
    mean, rstd = moments(stats, eps)
    share = rstd / (pixels.to(tl.float32) * C)
    return mean, rstd, tl.sum(handed(through, 0)) * share, tl.sum(handed(through, 1)) * share * rstd


@kernel
def normalise_back(
    GradY: tl.tensor, X: tl.tensor, stats: tl.tensor, through: tl.tensor, Gamma: tl.tensor, GradX: tl.tensor,
    pixels: tl.tensor, eps: tl.tensor, C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    c = own_channels(LANES)
    mean, rstd, offset, slope = gradient_terms(stats, through, pixels, eps, C)
    gain = per_channel(Gamma, c, C) * rstd
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        grad = read(GradY + at, live) * gain[None, :] - offset - slope * (read(X + at, live) - mean)
        tl.store(GradX + at, grad, live)


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
        x, weight, grid = channels_last(x), weight.contiguous(), Grid(x)
        stats = grid.new_parts()
        y = grid.new_map(dtype)
        with torch.cuda.device_of(x):
            measure[grid.programs](x, stats, grid.pixels, *grid.tile)
            normalise[grid.programs](x, stats, weight, bias.contiguous(), y, grid.pixels, eps, *grid.tile)
        ctx.grid = grid
        ctx.eps = eps
        ctx.save_for_backward(x, stats, weight)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, stats, weight = ctx.saved_tensors
        grid = ctx.grid
        grad_y = channels_last(grad_y)
        sums = grid.new_sums()
        through = grid.new_parts()
        grad_x = grid.new_map(x.dtype)
        sizes = (grid.pixels, ctx.eps, *grid.tile)
        with torch.cuda.device_of(x):
            gather_gradient[grid.programs](grad_y, x, stats, weight, sums, through, *sizes)
            normalise_back[grid.programs](grad_y, x, stats, through, weight, grad_x, *sizes)
        return grad_x, *sums.sum(0), None, None
