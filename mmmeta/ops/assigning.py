"""Which object each anchor or proposal answers for, in a whole batch at once, with no wait for the device."""

from typing import NamedTuple

import torch
from torch import Tensor

BACKGROUND = -1
IGNORED = -2

_TABLE_ELEMENTS = 2**23  # objects x priors at a time, about 250 MB
_LOW = 2**32 - 1
_ABOVE_ANY_OVERLAP = 0x4000_0000  # the bits of 2.0


class Thresholds(NamedTuple):
    positive: float
    negative: float
    rescue: float | None  # an object keeps its best priors if their IoU with it is this high


def assign(priors: Tensor, valid: Tensor, objects: Tensor, images: Tensor, limits: Thresholds) -> Tensor:
    """Give each image's priors an object's number, `BACKGROUND` or `IGNORED`, as `MaxIoUAssigner` does.

    `priors` are A x 4, or N x A x 4 where images have their own, and `valid` is N x A. `objects` are the
    boxes of all images in one list, and `images` says whose each is.

    Each pair of an object and a prior bids one integer, and the highest bid for a prior wins: the IoU's
    bits come first, and the object's number breaks ties.
    """
    best = torch.zeros_like(valid, dtype=torch.long)
    numbers = torch.arange(len(objects), device=valid.device)[:, None]
    corners = priors.movedim(-1, 0).contiguous()
    step = max(1, _TABLE_ELEMENTS // max(1, valid.shape[1]))
    for part in (slice(start, start + step) for start in range(0, len(objects), step)):
        owners = images[part]
        iou = _ious(objects[part].T[..., None], corners if priors.ndim == 2 else corners[:, owners])
        iou.masked_fill_(~valid[owners], -1)
        bids = torch.add(_LOW - numbers[part], iou.view(torch.int32), alpha=2**32)  # the first wins
        if limits.rescue is not None:
            highest = iou.amax(1, keepdim=True)
            rescued = iou == highest.masked_fill_(highest < limits.rescue, 2)
            torch.where(rescued, numbers[part] + (_ABOVE_ANY_OVERLAP << 32), bids, out=bids)  # the last wins
        best.scatter_reduce_(0, owners[:, None].expand_as(bids), bids, "amax")
    iou = (best >> 32).int().view(torch.float32)
    number = best & _LOW
    unmatched = torch.where(iou < limits.negative, BACKGROUND, IGNORED)
    matched = torch.where(iou > 1.5, number, _LOW - number)
    return torch.where(iou >= limits.positive, matched, unmatched).masked_fill_(~valid, IGNORED)


def _ious(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of boxes whose corners are the first axis. It rounds as mmdet's does, so ties agree."""
    width = torch.minimum(a[2], b[2]).sub_(torch.maximum(a[0], b[0])).clamp_(min=0)
    height = torch.minimum(a[3], b[3]).sub_(torch.maximum(a[1], b[1])).clamp_(min=0)
    shared = width.mul_(height)
    union = torch.add((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]), out=height)
    return shared.div_(union.sub_(shared).clamp_(min=1e-6))


class Picked(NamedTuple):
    """N x k positions among the priors. Where an image has fewer to give, `real` is false."""

    positions: Tensor
    real: Tensor


def sample(assigned: Tensor, count: int, most_positive: int) -> tuple[Picked, Picked]:
    """Draw positives, and as many negatives as make up `count`, as mmdet's `RandomSampler` does."""
    lots = torch.rand(assigned.shape, device=assigned.device)

    def draw(eligible: Tensor, most: int) -> Picked:
        drawn, positions = lots.masked_fill(~eligible, -1).topk(min(most, lots.shape[1]))
        return Picked(positions, drawn >= 0)

    positives = draw(assigned >= 0, most_positive)
    negatives = draw(assigned == BACKGROUND, count)
    has_room = negatives.real.cumsum(1) + positives.real.sum(1, keepdim=True) <= count
    return positives, Picked(negatives.positions, negatives.real & has_room)
