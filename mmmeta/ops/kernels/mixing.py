"""The kernels on a block's residual stream, which is float32.

`RADIUS` is pooling's, and 0 for a shift, which moves four groups of `GROUP` channels by `DISTANCE`.
In pooling, `DISTANCE` lies between the pixels of a window.
A kernel that writes a map also hands on its statistics, so a norm costs no pass of its own.
"""

import triton
import triton.language as tl

from mmmeta.ops.kernels.launching import kernel
from mmmeta.ops.kernels.norm import gradient_terms
from mmmeta.ops.kernels.tiles import (
    absorb,
    hand_on,
    hand_on_moments,
    hand_on_sums,
    handed,
    kept,
    locate,
    moments,
    own_channels,
    per_channel,
    read,
)


@triton.jit
def _share(index: tl.tensor, size: tl.tensor, RADIUS: tl.constexpr, DISTANCE: tl.constexpr) -> tl.tensor:
    """Return one over the length of the window around `index`, without the padding."""
    length = tl.minimum(index // DISTANCE, RADIUS) + tl.minimum((size - 1 - index) // DISTANCE, RADIUS) + 1
    return 1.0 / tl.maximum(length, 1).to(tl.float32)


@triton.jit
def _average(
    Tile: tl.tensor, live: tl.tensor, start: tl.tensor, height: tl.tensor, width: tl.tensor,
    C: tl.constexpr, RADIUS: tl.constexpr, DISTANCE: tl.constexpr, TRANSPOSED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    pixel = start + tl.arange(0, live.shape[0])
    y = pixel // width
    x = pixel % width
    total = tl.zeros(live.shape, tl.float32)
    for dy in tl.static_range(-RADIUS * DISTANCE, RADIUS * DISTANCE + 1, DISTANCE):
        Row = Tile + width.to(tl.int64) * (dy * C)
        for dx in tl.static_range(-RADIUS * DISTANCE, RADIUS * DISTANCE + 1, DISTANCE):
            inside = (y + dy >= 0) & (y + dy < height) & (x + dx >= 0) & (x + dx < width)
            values = read(Row + dx * C, live & inside[:, None])
            if TRANSPOSED:
                share = _share(y + dy, height, RADIUS, DISTANCE) * _share(x + dx, width, RADIUS, DISTANCE)
                values *= share[:, None]
            total += values
    if not TRANSPOSED:
        total *= (_share(y, height, RADIUS, DISTANCE) * _share(x, width, RADIUS, DISTANCE))[:, None]
    return total


@triton.jit
def _shifted(
    Tile: tl.tensor, live: tl.tensor, start: tl.tensor, height: tl.tensor, width: tl.tensor, c: tl.tensor,
    C: tl.constexpr, GROUP: tl.constexpr, DISTANCE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    pixel = (start + tl.arange(0, live.shape[0]))[:, None]
    group = (c // GROUP)[None, :]
    dx = tl.where(group == 0, DISTANCE, tl.where(group == 1, -DISTANCE, 0))
    dy = tl.where(group == 2, DISTANCE, tl.where(group == 3, -DISTANCE, 0))
    y = pixel // width + dy
    x = pixel % width + dx
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return read(Tile + (dy * width.to(tl.int64) + dx) * C, live & inside)


@kernel
def mix(
    X: tl.tensor, stats: tl.tensor, Gamma: tl.tensor, Scale: tl.tensor, draws: tl.tensor, rate: tl.tensor,
    Y: tl.tensor, new_stats: tl.tensor, height: tl.tensor, width: tl.tensor, eps: tl.tensor,
    RADIUS: tl.constexpr, GROUP: tl.constexpr, DISTANCE: tl.constexpr,
    C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Mix. Pooling subtracts its input, so the norm's mean and bias cancel: `x + gain * (average(x) - x)`."""
    c = own_channels(LANES)
    pixels = height * width
    if RADIUS > 0:
        _, rstd = moments(stats, eps)
        gain = per_channel(Gamma, c, C) * per_channel(Scale, c, C) * (kept(draws, rate) * rstd)
    mean = tl.zeros((ROWS, LANES), tl.float32)
    spread = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        if RADIUS > 0:
            x = read(X + at, live)
            y = x + gain[None, :] * (
                _average(X + at, live, start, height, width, C, RADIUS, DISTANCE, False) - x
            )
        else:
            y = _shifted(X + at, live, start, height, width, c, C, GROUP, DISTANCE)
        tl.store(Y + at, y, live)
        mean, spread = absorb(mean, spread, y, live, start)
    hand_on_moments(new_stats, mean, spread, pixels, c < C)


@kernel
def add_branch(
    X: tl.tensor, Branch: tl.tensor, Bias: tl.tensor, Scale: tl.tensor, draws: tl.tensor, rate: tl.tensor,
    Y: tl.tensor, new_stats: tl.tensor, pixels: tl.tensor,
    C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    c = own_channels(LANES)
    factor = per_channel(Scale, c, C) * kept(draws, rate)
    bias = per_channel(Bias, c, C)
    mean = tl.zeros((ROWS, LANES), tl.float32)
    spread = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        y = read(X + at, live) + factor[None, :] * (read(Branch + at, live) + bias[None, :])
        tl.store(Y + at, y, live)
        if new_stats is not None:
            mean, spread = absorb(mean, spread, y, live, start)
    if new_stats is not None:
        hand_on_moments(new_stats, mean, spread, pixels, c < C)


@kernel
def join_gradients(
    GradY: tl.tensor, GradNormal: tl.tensor, Middle: tl.tensor, middle_stats: tl.tensor, through: tl.tensor,
    Gamma2: tl.tensor, GradMiddle: tl.tensor,
    X: tl.tensor, stats: tl.tensor, Gamma1: tl.tensor, Scale: tl.tensor, draws: tl.tensor, rate: tl.tensor,
    sums: tl.tensor, new_through: tl.tensor, height: tl.tensor, width: tl.tensor, eps: tl.tensor,
    RADIUS: tl.constexpr, DISTANCE: tl.constexpr, C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Sum the gradient between a block's halves, and for pooling those of its gamma and LayerScale."""
    c = own_channels(LANES)
    pixels = height * width
    mean, rstd, offset, slope = gradient_terms(middle_stats, through, pixels, eps, C)
    gain = per_channel(Gamma2, c, C) * rstd
    along = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        grad = read(GradNormal + at, live) * gain[None, :] - offset - slope * (read(Middle + at, live) - mean)
        grad += read(GradY + at, live)
        tl.store(GradMiddle + at, grad, live)
        if RADIUS > 0:
            along += grad * (
                _average(X + at, live, start, height, width, C, RADIUS, DISTANCE, False) - read(X + at, live)
            )
    if RADIUS > 0:
        _, first_rstd = moments(stats, eps)
        of_gain = tl.sum(along, 0) * (first_rstd * kept(draws, rate))
        gamma = per_channel(Gamma1, c, C)
        scale = per_channel(Scale, c, C)
        hand_on_sums(sums, of_gain * scale, of_gain * gamma, c, C)
        hand_on(new_through, 0, tl.sum(of_gain * gamma * scale))


@kernel
def cross_blocks(
    Grad: tl.tensor,
    X: tl.tensor, stats: tl.tensor, through: tl.tensor, Gamma: tl.tensor, Scale1: tl.tensor,
    draws_1: tl.tensor, rate_1: tl.tensor, GradX: tl.tensor,
    Branch: tl.tensor, Bias: tl.tensor, Scale2: tl.tensor, draws_2: tl.tensor, rate_2: tl.tensor,
    GradBranch: tl.tensor, sums: tl.tensor,
    height: tl.tensor, width: tl.tensor, eps: tl.tensor,
    RADIUS: tl.constexpr, GROUP: tl.constexpr, DISTANCE: tl.constexpr,
    C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Go back through one block's `mix`, and on through `add_branch` of the block before.

    At a stage's ends, one of the two is absent, with its output.
    """
    c = own_channels(LANES)
    pixels = height * width
    if X is not None:
        mean, rstd = moments(stats, eps)
        gain = per_channel(Gamma, c, C) * per_channel(Scale1, c, C) * (kept(draws_1, rate_1) * rstd)
        slope = tl.sum(handed(through, 0)) * rstd * rstd / (pixels.to(tl.float32) * C)
    if GradBranch is not None:
        keep = kept(draws_2, rate_2)
        factor = per_channel(Scale2, c, C) * keep
    plain = tl.zeros((ROWS, LANES), tl.float32)
    weighted = tl.zeros((ROWS, LANES), tl.float32)
    for start in range(tl.program_id(1) * ROWS, pixels, tl.num_programs(1) * ROWS):
        at, live = locate(start, pixels, c, C, ROWS)
        if GradX is None:
            grad = read(Grad + at, live)
        elif RADIUS > 0:
            grad = read(Grad + at, live)
            mixed = _average(Grad + at, live, start, height, width, C, RADIUS, DISTANCE, True) - grad
            grad += gain[None, :] * mixed - tl.where(live, slope * (read(X + at, live) - mean), 0.0)
        else:
            grad = _shifted(Grad + at, live, start, height, width, c, C, GROUP, -DISTANCE)
        if GradX is not None:
            tl.store(GradX + at, grad, live)
        if GradBranch is not None:
            # Scaled in float32, as the twin does: folded into a float16 weight, LayerScale would underflow.
            tl.store(GradBranch + at, grad * factor[None, :], live)
            plain += grad
            if Branch is not None:
                weighted += grad * read(Branch + at, live)
    if GradBranch is not None:
        total = tl.sum(plain, 0)
        hand_on_sums(
            sums, total * factor, (tl.sum(weighted, 0) + total * per_channel(Bias, c, C)) * keep, c, C
        )
