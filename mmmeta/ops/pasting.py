"""Enlarge small maps into windows of an image. Bilinear sampling is one matrix product along each axis."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmmeta.ops.devices import on_cpu, send
from mmmeta.ops.precision import without_autocast
from mmmeta.ops.product import linear
from mmmeta.utils.cropped_masks import CroppedMask

# The pixels of one group of windows, each padded to the group's largest. A CPU's fit its cache.
_CPU_PIXELS = 2**17
_GPU_PIXELS = 2**25


class Windows(NamedTuple):
    """Each is N x 2, as x and y."""

    corners: np.ndarray  # in the image
    sizes: np.ndarray
    starts: np.ndarray  # where the first pixel's centre lies in the map, whose first cell's centre is 0
    steps: np.ndarray  # a pixel's size, in cells


def paste(maps: Tensor, windows: Windows, threshold: float, repeat_border: bool = False) -> list[CroppedMask]:
    """Return where each of N x H x W `maps` reaches `threshold`. Beyond its border a map is zero by default.

    The pixels lie by columns in memory, which is the order of COCO's run-length codes.
    """
    patches = [CroppedMask(0, 0, np.zeros((0, 0), bool))] * len(maps)
    for group in _groups(windows.sizes, _CPU_PIXELS if on_cpu(maps) else _GPU_PIXELS):
        width, height = windows.sizes[group].max(0)
        starts, steps = send(np.stack([windows.starts[group], windows.steps[group]]), maps.device, maps.dtype)
        columns, across = _weights(starts[:, :1], steps[:, :1], width, windows.steps[group, 0], maps.shape[2])
        rows, down = _weights(starts[:, 1:], steps[:, 1:], height, windows.steps[group, 1], maps.shape[1])
        cells = _cells(maps, send(group, maps.device), rows, columns, repeat_border)
        with without_autocast(maps):
            masks = _reaching(across, down @ cells, threshold)
        for number, mask in zip(group, masks, strict=True):
            left, top = windows.corners[number].tolist()
            own_width, own_height = windows.sizes[number]
            patches[number] = CroppedMask(top, left, np.ascontiguousarray(mask[:own_width, :own_height]).T)
    return patches


def _reaching(across: Tensor, tall: Tensor, threshold: float) -> np.ndarray:
    """Widen N x height x K `tall`, and return N x width x height."""
    if not on_cpu(tall):
        return (across @ tall.mT >= threshold).numpy(force=True)
    if len(tall) > 1:
        return (across @ tall.mT).numpy(force=True) >= threshold  # NumPy compares several times as fast
    # A large window goes a strip at a time, so that its values never leave the cache.
    mask = np.empty((1, across.shape[1], tall.shape[1]), bool)
    step = max(1, _CPU_PIXELS // tall.shape[1])
    for start in range(0, across.shape[1], step):
        values = linear(across[0, start : start + step], tall[0].detach())
        np.greater_equal(values.numpy(), threshold, out=mask[0, start : start + step])
    return mask


def _groups(sizes: np.ndarray, most_pixels: int) -> Iterator[np.ndarray]:
    """Yield the numbers of windows of like size, and leave out the empty ones."""
    group: list[int] = []
    width = height = 0
    for number in np.argsort(sizes.max(1), kind="stable").tolist():
        own_width, own_height = sizes[number].tolist()
        if min(own_width, own_height) <= 0:
            continue
        if group and (len(group) + 1) * max(width, own_width) * max(height, own_height) > most_pixels:
            yield np.array(group)
            group = []
            width = height = 0
        group.append(number)
        width = max(width, own_width)
        height = max(height, own_height)
    if group:
        yield np.array(group)


def _weights(
    starts: Tensor, steps: Tensor, pixels: int, known_steps: np.ndarray, length: int
) -> tuple[Tensor, Tensor]:
    """Return, along one axis, the N x K cells under each window, and their N x pixels x K weights."""
    count = int(min(np.ceil(known_steps.max() * (pixels - 1)), length)) + 2
    # One cell past each end stands for all that lies beyond.
    positions = (starts + steps * torch.arange(pixels, device=starts.device)).clamp(-1, length)
    cells = positions[:, :1].floor() + torch.arange(count, device=starts.device)
    return cells.long(), (1 - (positions[:, :, None] - cells[:, None]).abs_()).clamp_(min=0)


def _cells(maps: Tensor, numbers: Tensor, rows: Tensor, columns: Tensor, repeat_border: bool) -> Tensor:
    inner_rows = rows.clamp(0, maps.shape[1] - 1)
    inner_columns = columns.clamp(0, maps.shape[2] - 1)
    cells = maps[numbers[:, None, None], inner_rows[:, :, None], inner_columns[:, None]]
    if repeat_border:
        return cells
    return cells * ((rows == inner_rows)[:, :, None] & (columns == inner_columns)[:, None])
