"""What the kernels on a `Grid` share: addresses, and the sums that one kernel hands to the next."""

import triton
import triton.language as tl

from mmmeta.ops.kernels.launching import MOST_PARTS

_MOST_PARTS = tl.constexpr(MOST_PARTS)


@triton.jit
def own_channels(LANES: tl.constexpr) -> tl.tensor:
    return tl.program_id(0) * LANES + tl.arange(0, LANES)


@triton.jit
def locate(
    start: tl.tensor, pixels: tl.tensor, c: tl.tensor, C: tl.constexpr, ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a tile's offsets, in 64 bits, and which of them lie in the map."""
    rows = tl.arange(0, ROWS)
    corner = (tl.program_id(2).to(tl.int64) * pixels + start) * C
    return corner + (rows[:, None] * C + c[None, :]), (start + rows < pixels)[:, None] & (c < C)[None, :]


@triton.jit
def read(Map: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(Map, live, 0.0).to(tl.float32)


@triton.jit
def per_channel(Vector: tl.tensor, c: tl.tensor, C: tl.constexpr) -> tl.tensor:
    """Load a vector. An absent one, such as ShiftViT's LayerScale, is all ones."""
    # Triton would compile a statement after an early return, and fail on None.
    return tl.full(c.shape, 1.0, tl.float32) if Vector is None else read(Vector + c, c < C)


@triton.jit
def kept(draws: tl.tensor, rate: tl.tensor) -> tl.tensor:
    """Return drop path's factor for this sample. With a rate of 0, `draws` is not read."""
    return tl.where(tl.load(draws + tl.program_id(2), rate > 0, 1.0) >= rate, 1.0 / (1.0 - rate), 0.0)


@triton.jit
def _row_of(parts: tl.tensor, ROW: tl.constexpr) -> tl.tensor:
    return parts + (tl.program_id(2) * 3 + ROW) * (tl.num_programs(0) * tl.num_programs(1))


@triton.jit
def hand_on(parts: tl.tensor, ROW: tl.constexpr, value: tl.tensor) -> None:
    tl.store(_row_of(parts, ROW) + tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), value)


@triton.jit
def handed(parts: tl.tensor, ROW: tl.constexpr) -> tl.tensor:
    """Load what all of this sample's programs handed on."""
    index = tl.arange(0, _MOST_PARTS)
    return tl.load(_row_of(parts, ROW) + index, index < tl.num_programs(0) * tl.num_programs(1), 0.0)


@triton.jit
def hand_on_sums(sums: tl.tensor, first: tl.tensor, second: tl.tensor, c: tl.tensor, C: tl.constexpr) -> None:
    slot = sums + (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)).to(tl.int64) * 2 * C + c
    tl.store(slot, first, c < C)
    tl.store(slot + C, second, c < C)


@triton.jit
def absorb(
    mean: tl.tensor, spread: tl.tensor, values: tl.tensor, live: tl.tensor, start: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Apply Welford's update to each slot of a tile, so that a large mean cancels nothing."""
    turn = start // (tl.num_programs(1) * mean.shape[0]) + 1
    step = tl.where(live, values - mean, 0.0)
    mean += step * (1.0 / turn.to(tl.float32))
    return mean, spread + step * (values - mean)


@triton.jit
def hand_on_moments(
    stats: tl.tensor, mean: tl.tensor, spread: tl.tensor, pixels: tl.tensor, weight: tl.tensor
) -> None:
    """Merge the slots that `absorb` filled. Each value in a column stood for `weight` elements."""
    stride = tl.num_programs(1) * mean.shape[0]
    first = tl.program_id(1) * mean.shape[0] + tl.arange(0, mean.shape[0])
    seen = ((pixels - first + stride - 1) // stride).to(tl.float32)[:, None] * weight.to(tl.float32)[None, :]
    count = tl.sum(seen)
    centre = tl.sum(seen * mean) / tl.maximum(count, 1.0)
    hand_on(stats, 0, count)
    hand_on(stats, 1, centre)
    hand_on(stats, 2, tl.sum(spread + seen * (mean - centre) * (mean - centre)))


@triton.jit
def moments(stats: tl.tensor, eps: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return this sample's mean and reciprocal standard deviation."""
    counts = handed(stats, 0)
    means = handed(stats, 1)
    count = tl.sum(counts)
    mean = tl.sum(counts * means) / count
    spread = tl.sum(handed(stats, 2) + counts * (means - mean) * (means - mean))
    return mean, 1.0 / tl.sqrt(spread / count + eps)
