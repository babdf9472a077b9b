"""The kernels around an MLP's hidden map: GELU is applied before anything is stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mmmeta.ops.kernels.launching import kernel
from mmmeta.ops.kernels.tiles import absorb, hand_on_moments, kept, locate, moments, per_channel, read

# These fit 99 KB of shared memory, the least of any card on which Triton uses tensor cores.
_FORWARD_ROWS, BACKWARD_ROWS, _COLUMNS = 128, 64, 64  # the backward kernel needs twice the registers
_DEPTH_BYTES = 64


@triton.jit
def _normal(h: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the normal distribution's integral and density. GELU is `h` times the first.

    Abramowitz and Stegun's 26.2.17 is within 7.5e-8, and one exponential serves both, where `erf` would
    make these kernels wait for arithmetic.
    """
    density = tl.exp2(h * h * -0.7213475204444817 - 1.3257480647361592)
    t = 1.0 + 0.2316419 * tl.abs(h)
    t = tl.rsqrt(t * t)  # two instructions, where a division takes seven
    series = 0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    tail = density * t * series
    return tl.where(h > 0, 1.0 - tail, tail), density


@triton.jit
def _product(
    A: tl.tensor, Weight: tl.tensor, Given: tl.tensor, rows: tl.tensor, TRANSPOSE: tl.constexpr,
    C: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Return this program's tile of `A @ Weight`, its offsets and mask, its columns, and its band."""
    across = (WIDE + COLUMNS - 1) // COLUMNS
    band = (tl.program_id(0) // across).to(tl.int64)
    i = tl.arange(0, ROWS)
    j = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    in_rows = (band * ROWS + i < rows)[:, None]
    at = band * (ROWS * WIDE) + (i[:, None] * WIDE + j[None, :])
    live = in_rows & (j < WIDE)[None, :]
    if A is None:
        total = read(Given + at, live)
    else:
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
        for first in range(0, C, DEPTH):
            k = first + tl.arange(0, DEPTH)
            a = tl.load(
                A + band * (ROWS * C) + (i[:, None] * C + k[None, :]), in_rows & (k < C)[None, :], 0.0
            )
            position = k[:, None] + j[None, :] * C if TRANSPOSE else k[:, None] * WIDE + j[None, :]
            total = tl.dot(a, tl.load(Weight + position, (k < C)[:, None] & (j < WIDE)[None, :], 0.0), total)
    return total, at, live, j, band


@kernel
def _widen(
    Normal: tl.tensor, Weight: tl.tensor, Bias: tl.tensor, Hidden: tl.tensor, Active: tl.tensor,
    rows: tl.tensor,
    C: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    h, at, live, j, _ = _product(Normal, Weight, Active, rows, True, C, WIDE, ROWS, COLUMNS, DEPTH)
    h += per_channel(Bias, j, WIDE)[None, :]
    if Hidden is not None:
        tl.store(Hidden + at, h, live)
    integral, _ = _normal(h)
    tl.store(Active + at, h * integral, live)


@kernel
def _widen_back(
    GradBranch: tl.tensor, Weight: tl.tensor, Hidden: tl.tensor, Active: tl.tensor, GradHidden: tl.tensor,
    sums: tl.tensor, rows: tl.tensor,
    C: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    grad, at, live, j, band = _product(
        GradBranch, Weight, GradHidden, rows, False, C, WIDE, ROWS, COLUMNS, DEPTH
    )
    h = read(Hidden + at, live)
    integral, density = _normal(h)
    grad *= integral + h * density
    tl.store(GradHidden + at, grad, live)
    tl.store(Active + at, h * integral, live)
    tl.store(sums + band * WIDE + j, tl.sum(grad, 0), j < WIDE)


def widen(
    normal: Tensor, weight: Tensor, bias: Tensor, hidden: Tensor | None, active: Tensor, own_product: bool
) -> None:
    """Fill `active` with `gelu(normal @ weight.T + bias)`, and `hidden` with GELU's input."""
    if not own_product:
        torch.mm(normal, weight.T, out=active)
    factors = (normal, weight) if own_product else (None, None)
    _launch(_widen, _FORWARD_ROWS, normal, active, *factors, bias, hidden, active)


def widen_back(
    grad_branch: Tensor,
    weight: Tensor,
    hidden: Tensor,
    active: Tensor,
    grad_hidden: Tensor,
    sums: Tensor,
    own_product: bool,
) -> None:
    """Fill `grad_hidden`, its `sums` over each `BACKWARD_ROWS` rows, and `active`, which was not kept."""
    if not own_product:
        torch.mm(grad_branch, weight, out=grad_hidden)
    factors = (grad_branch, weight) if own_product else (None, None)
    _launch(_widen_back, BACKWARD_ROWS, grad_branch, hidden, *factors, hidden, active, grad_hidden, sums)


def _launch(function: Any, band: int, narrow: Tensor, wide: Tensor, *tensors: Tensor | None) -> None:
    rows, channels = narrow.shape
    width = wide.shape[1]
    programs = -(-rows // band) * -(-width // _COLUMNS)
    tile = (band, _COLUMNS, _DEPTH_BYTES // narrow.element_size())
    function[(programs,)](*tensors, rows, channels, width, *tile, num_warps=band // 16, num_stages=3)


@kernel
def whole_mlp(
    X: tl.tensor, stats: tl.tensor, Gamma: tl.tensor, Beta: tl.tensor,
    Weight1: tl.tensor, Bias1: tl.tensor, Weight2: tl.tensor, Bias2: tl.tensor,
    Scale: tl.tensor, draws: tl.tensor, rate: tl.tensor, Y: tl.tensor, new_stats: tl.tensor,
    pixels: tl.tensor, eps: tl.tensor,
    C: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Run a block's second half with no hidden tensor, where nothing is kept for a backward pass."""
    c = tl.arange(0, LANES)
    centre, rstd = moments(stats, eps)
    keep = kept(draws, rate)
    mean = tl.zeros((ROWS, 1), tl.float32)
    between = tl.zeros((ROWS, 1), tl.float32)
    within = tl.zeros((ROWS, 1), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        normal = (read(X + at, live) - centre) * (per_channel(Gamma, c, C) * rstd)[None, :]
        normal = (normal + per_channel(Beta, c, C)[None, :]).to(Weight1.dtype.element_ty)
        branch = tl.zeros((ROWS, LANES), tl.float32)
        for first in range(0, WIDE, COLUMNS):
            j = first + tl.arange(0, COLUMNS)
            w1 = tl.load(Weight1 + c[:, None] + j[None, :] * C, (c < C)[:, None] & (j < WIDE)[None, :], 0.0)
            h = tl.dot(normal, w1) + per_channel(Bias1, j, WIDE)[None, :]
            integral, _ = _normal(h)
            w2 = tl.load(
                Weight2 + j[:, None] + c[None, :] * WIDE, (j < WIDE)[:, None] & (c < C)[None, :], 0.0
            )
            branch = tl.dot((h * integral).to(w2.dtype), w2, branch)
        branch = (branch + per_channel(Bias2, c, C)[None, :]) * (per_channel(Scale, c, C) * keep)[None, :]
        y = read(X + at, live) + branch
        tl.store(Y + at, y, live)
        if new_stats is not None:  # by rows, since a slot for each element would not fit the registers
            row_mean = tl.sum(tl.where(live, y, 0.0), 1)[:, None] / C
            offset = tl.where(live, y - row_mean, 0.0)
            within += tl.sum(offset * offset, 1)[:, None]
            in_rows = (start + tl.arange(0, ROWS) < pixels)[:, None]
            mean, between = absorb(mean, between, row_mean, in_rows, start)
    if new_stats is not None:
        hand_on_moments(new_stats, mean, between * C + within, pixels, tl.full((1,), C, tl.float32))
