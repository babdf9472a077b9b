"""Cross-entropy of bilinearly enlarged logits. Of the enlarged size, one number a pixel is kept."""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.kernels.launching import kernel
from mmmeta.ops.kernels.tiles import read
from mmmeta.ops.rows import channels_last

_FORWARD_ELEMENTS = 4096
_BACKWARD_ELEMENTS = 512


@triton.jit
def _source(index: tl.tensor, step: tl.tensor, origin: tl.tensor, size: tl.tensor) -> tl.tensor:
    """Return where a pixel of the enlarged map lies in the small one."""
    return tl.minimum(tl.maximum(index.to(tl.float32) * step + origin, 0.0), (size - 1).to(tl.float32))


@triton.jit
def _weighted_label(
    Label: tl.tensor, live: tl.tensor, ClassWeights: tl.tensor, ignored: tl.tensor, C: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a pixel's label and weight, which are -1 and 0 if it is ignored."""
    label = tl.load(Label, live, -1)
    counts = (label != ignored) & (label >= 0) & (label < C)
    weight = counts.to(tl.float32) if ClassWeights is None else read(ClassWeights + label, counts)
    return tl.where(counts, label, -1).to(tl.int32), weight


@kernel
def _score(
    Logits: tl.tensor, Labels: tl.tensor, ClassWeights: tl.tensor, LogTotals: tl.tensor,
    losses: tl.tensor, hits: tl.tensor, ignored: tl.tensor,
    height: tl.tensor, full_height: tl.tensor, step_y: tl.tensor, origin_y: tl.tensor,
    width: tl.tensor, full_width: tl.tensor, step_x: tl.tensor, origin_x: tl.tensor,
    C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    sample = tl.program_id(1).to(tl.int64)
    c = tl.arange(0, LANES)[None, :]
    pixel = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at = sample * full_height * full_width + pixel
    live = pixel < full_height * full_width
    y = _source(pixel // full_width, step_y, origin_y, height)[:, None]
    x = _source(pixel % full_width, step_x, origin_x, width)[:, None]
    top = y.to(tl.int32)
    left = x.to(tl.int32)
    logits = tl.zeros((ROWS, LANES), tl.float32)
    for dy in tl.static_range(2):
        for dx in tl.static_range(2):
            corner = (sample * height + tl.minimum(top + dy, height - 1)) * width + tl.minimum(
                left + dx, width - 1
            )
            share = (1 - tl.abs(y - (top + dy))) * (1 - tl.abs(x - (left + dx)))
            logits += share * read(Logits + corner * C + c, c < C)
    logits = tl.where(c < C, logits, float("-inf"))
    largest = tl.max(logits, 1)
    log_total = largest + tl.log(tl.sum(tl.exp(logits - largest[:, None]), 1))
    label, weight = _weighted_label(Labels + at, live, ClassWeights, ignored, C)
    true_logit = tl.sum(tl.where(c == label[:, None], logits, 0.0), 1)
    chosen = tl.min(tl.where(logits == largest[:, None], c, C), 1)
    part = sample * tl.num_programs(0) + tl.program_id(0)
    tl.store(LogTotals + at, log_total, live)
    tl.store(losses + part, tl.sum(weight * (log_total - true_logit)))
    tl.store(hits + part, tl.sum((chosen == label).to(tl.int32)))


@triton.jit
def _neighbours(
    Line: tl.tensor, x: tl.tensor, width: tl.tensor, live: tl.tensor, C: tl.constexpr
) -> tuple[tl.tensor, ...]:
    return read(Line - C, live & (x > 0)), read(Line, live), read(Line + C, live & (x + 1 < width))


@triton.jit
def _blend(offset: tl.tensor, before: tl.tensor, here: tl.tensor, after: tl.tensor) -> tl.tensor:
    return here + tl.abs(offset) * (tl.where(offset < 0, before, after) - here)


@kernel
def _score_back(
    Logits: tl.tensor, Labels: tl.tensor, ClassWeights: tl.tensor, LogTotals: tl.tensor,
    upstream: tl.tensor, Grad: tl.tensor, ignored: tl.tensor,
    height: tl.tensor, full_height: tl.tensor, step_y: tl.tensor, origin_y: tl.tensor,
    width: tl.tensor, full_width: tl.tensor, step_x: tl.tensor, origin_x: tl.tensor,
    span_y: tl.tensor, span_x: tl.tensor, C: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Gather each small pixel's gradient from the enlarged ones, which need only its 3 x 3 neighbours."""
    sample = tl.program_id(2).to(tl.int64)
    c = (tl.program_id(1) * LANES + tl.arange(0, LANES))[None, :]
    pixel = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    y = pixel // width
    x = pixel % width
    inside = pixel < height * width
    at = (sample * height * width + pixel) * C + c
    live = inside & (c < C)
    line = width.to(tl.int64) * C
    up_left, up, up_right = _neighbours(Logits + at - line, x, width, live & (y > 0), C)
    left, centre, right = _neighbours(Logits + at, x, width, live, C)
    down_left, down, down_right = _neighbours(Logits + at + line, x, width, live & (y + 1 < height), C)
    first_y = tl.maximum(tl.floor((y - 1 - origin_y) / step_y) + 1, 0.0).to(tl.int32)
    first_x = tl.maximum(tl.floor((x - 1 - origin_x) / step_x) + 1, 0.0).to(tl.int32)
    grad = tl.zeros((ROWS, LANES), tl.float32)
    for i in range(span_y):
        dy = _source(first_y + i, step_y, origin_y, height) - y
        before = _blend(dy, up_left, left, down_left)
        here = _blend(dy, up, centre, down)
        after = _blend(dy, up_right, right, down_right)
        in_line = inside & (first_y + i < full_height) & (tl.abs(dy) < 1)
        for j in range(span_x):
            dx = _source(first_x + j, step_x, origin_x, width) - x
            reached = in_line & (first_x + j < full_width) & (tl.abs(dx) < 1)
            position = (sample * full_height + first_y + i) * full_width + first_x + j
            label, weight = _weighted_label(Labels + position, reached, ClassWeights, ignored, C)
            exponent = _blend(dx, before, here, after) - read(LogTotals + position, reached)
            slope = tl.exp(tl.minimum(exponent, 0.0)) - (c == label).to(tl.float32)
            grad += weight * (1 - tl.abs(dy)) * (1 - tl.abs(dx)) * slope
    tl.store(Grad + at, grad * tl.load(upstream), live)


def _axis(size: int, full: int, align_corners: bool) -> tuple[int, int, float, float]:
    """Place enlarged pixel `i` at `i * step + origin`. With one pixel on either side, any small step does."""
    if align_corners:
        return size, full, (size - 1) / (full - 1) if min(size, full) > 1 else 0.5 / full, 0.0
    return size, full, size / full, (size / full - 1) / 2


class PixelLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        labels: Tensor,
        class_weights: Tensor | None,
        ignored: int,
        align_corners: bool,
    ) -> tuple[Tensor, Tensor]:
        logits, labels, (samples, classes) = channels_last(logits), labels.contiguous(), logits.shape[:2]
        axes = [_axis(logits.shape[axis + 1], labels.shape[axis], align_corners) for axis in (1, 2)]
        lanes = triton.next_power_of_2(classes)
        rows = max(1, _FORWARD_ELEMENTS // max(lanes, 8))
        programs = (-(-labels.shape[1] * labels.shape[2] // rows), samples)
        log_totals = torch.empty_like(labels, dtype=torch.float32)
        losses = log_totals.new_empty(programs)
        hits = log_totals.new_empty(programs, dtype=torch.int32)
        ctx.sizes = (ignored, *axes[0], *axes[1])
        ctx.spans = [min(math.ceil(2 / a[2]), a[1]) for a in axes]
        tensors = (logits, labels, class_weights, log_totals)
        with torch.cuda.device_of(logits):
            _score[programs](*tensors, losses, hits, *ctx.sizes, classes, rows, lanes, num_warps=8)
        ctx.save_for_backward(*tensors)
        return losses.sum(), hits.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        grad = torch.empty_like(tensors[0])
        samples, classes, height, width = tensors[0].shape
        lanes = min(32, triton.next_power_of_2(classes))
        rows = _BACKWARD_ELEMENTS // lanes
        programs = (-(-height * width // rows), -(-classes // lanes), samples)
        with torch.cuda.device_of(grad):
            _score_back[programs](*tensors, upstream, grad, *ctx.sizes, *ctx.spans, classes, rows, lanes)
        return grad, None, None, None, None
