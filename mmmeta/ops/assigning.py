"""Which object each anchor or proposal answers for, in a whole batch at once, with no wait for the device."""

from typing import NamedTuple

import torch
from torch import Tensor

BACKGROUND, IGNORED = -1, -2

_TABLE_ELEMENTS = 2**23  # objects x priors at a time, about 250 MB
_LOW = 2**32 - 1
_ABOVE_ANY_OVERLAP = 0x4000_0000  # the bits of 2.0


class Thresholds(NamedTuple):
    positive: float
    negative: float
    rescue: float | None  # an object keeps its best priors if they overlap it this much


def assign(priors: Tensor, valid: Tensor, objects: Tensor, images: Tensor, limits: Thresholds) -> Tensor:
    """mmdet's `MaxIoUAssigner`: for each image and prior, an object's number, `BACKGROUND` or `IGNORED`.

    `priors` are A x 4, or N x A x 4 where images have their own, and `valid` is N x A. `objects` are the
    boxes of all images in one list, and `images` says whose each is.

    Each pair of an object and a prior bids one integer, and the highest bid for a prior wins: the overlap's
    bits come first, and the object's number breaks ties.
    """
    best = torch.zeros_like(valid, dtype=torch.long)
    numbers = torch.arange(len(objects), device=valid.device)[:, None]
    corners = priors.movedim(-1, 0).contiguous()
    step = max(1, _TABLE_ELEMENTS // max(1, valid.shape[1]))
    for part in (slice(start, start + step) for start in range(0, len(objects), step)):
        owners = images[part]
        overlap = _overlaps(objects[part].T[..., None], corners if priors.ndim == 2 else corners[:, owners])
        overlap.masked_fill_(~valid[owners], -1)
        bids = torch.add(_LOW - numbers[part], overlap.view(torch.int32), alpha=2**32)  # the first wins
        if limits.rescue is not None:
            highest = overlap.amax(1, keepdim=True)
            rescued = overlap == highest.masked_fill_(highest < limits.rescue, 2)
            torch.where(rescued, numbers[part] + (_ABOVE_ANY_OVERLAP << 32), bids, out=bids)  # the last wins
        best.scatter_reduce_(0, owners[:, None].expand_as(bids), bids, "amax")
    overlap, number = (best >> 32).int().view(torch.float32), best & _LOW
    unmatched = torch.where(overlap < limits.negative, BACKGROUND, IGNORED)
    matched = torch.where(overlap > 1.5, number, _LOW - number)
    return torch.where(overlap >= limits.positive, matched, unmatched).masked_fill_(~valid, IGNORED)


def _overlaps(a: Tensor, b: Tensor) -> Tensor:
    """IoU of boxes whose corners are the first axis. It rounds as mmdet's does, so the same pairs tie."""
    width, height = (
        torch.minimum(a[i + 2], b[i + 2]).sub_(torch.maximum(a[i], b[i])).clamp_(min=0) for i in (0, 1)
    )
    shared = width.mul_(height)
    union = torch.add((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]), out=height)
    return shared.div_(union.sub_(shared).clamp_(min=1e-6))


class Picked(NamedTuple):
    """N x k places among the priors. Where an image has fewer to give, `real` is false."""

    places: Tensor
    real: Tensor


def sample(assigned: Tensor, count: int, most_positive: int) -> tuple[Picked, Picked]:
    """mmdet's `RandomSampler`: positives, and as many negatives as make up `count`, each drawn uniformly."""
    lots = torch.rand(assigned.shape, device=assigned.device)

    def draw(eligible: Tensor, most: int) -> Picked:
        drawn, places = lots.masked_fill(~eligible, -1).topk(min(most, lots.shape[1]))
        return Picked(places, drawn >= 0)

    positives, negatives = draw(assigned >= 0, most_positive), draw(assigned == BACKGROUND, count)
    room = negatives.real.cumsum(1) + positives.real.sum(1, keepdim=True) <= count
    return positives, Picked(negatives.places, negatives.real & room)
