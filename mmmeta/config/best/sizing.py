"""How large the input, the model, the batch and the run should be. docs/best.md has the measurements."""

import time
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import broadcast_object_list, get_world_size

from mmmeta.config.request import Flags
from mmmeta.config.tiling import require_tileable
from mmmeta.data.description import Summary
from mmmeta.data.images import header
from mmmeta.log import note
from mmmeta.tasks.task import Task, spread


class View(NamedTuple):
    """What the model sees of an image."""

    size: int  # as --size means it
    crop: tuple[int, int]  # width and height, in training
    strides: tuple[int, ...]
    tile: int | None = None
    has_fine_boxes: bool = False  # a detector's level at stride 4 doubles its work


class Rung(NamedTuple):
    """A size of the model that is trained from scratch."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    head: int  # channels
    work: float  # a training step's, for each pixel, in a matrix product's operations of equal time
    fewest_images: int


RUNGS = (
    Rung((24, 48, 96, 128), (1, 1, 2, 1), 48, 1.2e5, 0),
    Rung((32, 64, 128, 192), (1, 2, 3, 1), 64, 2.2e5, 0),
    Rung((48, 96, 192, 256), (2, 2, 4, 2), 96, 5e5, 300),
    Rung((64, 128, 320, 512), (2, 2, 6, 2), 128, 1.2e6, 2000),
)

_FEWEST_PASSES, _FEWEST_SAMPLES = 40, (5000, 50_000)  # that a larger model must have time for
_SMALL_SIDE, _VANISHING_SIDE = 24, 6  # pixels that the small objects should have, and must have
_MOST_ENLARGED = 1.5
_STRIDES = (4, 8, 16, 32)


def choose_view(task: Task, train: Summary | None, flags: Flags) -> View:
    if flags.tile:
        require_tileable(task)
    on_gpu, sizes = get_device() == "cuda", train.sizes if train and train.sizes else [(512, 512)]
    if task.one_size:
        own = median(min(header(path).size) for path in spread(train.files, 50)) if train else 224
        size = flags.size or _whole_cells(np.clip(own, 64, 224 if on_gpu else 160))
        note(f"Chosen    crops of {size} pixels; the usual image's shorter side is {own:.0f}")
        return View(size, (size, size), _STRIDES[-1:])
    if task.crops:
        own = flags.tile or median(map(min, sizes))
        size = flags.size or flags.tile or _whole_cells(np.clip(own, 64, 640 if on_gpu else 256))
        crop = _whole_cells(size * 0.75) if size > 128 else _whole_cells(size)
        note(f"Chosen    a shorter side of {size} pixels, from the usual {own:.0f}, and crops of {crop}")
        return View(size, (crop, crop), _STRIDES, flags.tile)
    return _view_of_objects(train, sizes, flags, 1024 if on_gpu else 512)


def _view_of_objects(train: Summary | None, sizes: list[tuple[int, int]], flags: Flags, largest: int) -> View:
    """The small objects are the smallest twentieth."""
    longer, tile = median(map(max, sizes)), flags.tile
    shares = train.object_shares if train and train.object_shares else [0.1]
    small, large = np.quantile(shares, [0.05, 0.98]) * longer
    vanishes = small * largest / longer < _VANISHING_SIDE and longer > 1.5 * largest
    if vanishes and not (tile or flags.size):
        scale = min(1.0, _SMALL_SIDE / small)
        tile = min(_whole_cells(np.clip(4 * large, 320 / scale, largest / scale)), _whole_cells(longer))
        note(
            f"Chosen    tiles of {tile} pixels: in a whole image, "
            f"small objects would shrink to {small * largest / longer:.1f}"
        )
        size = _whole_cells(tile * scale)
    else:
        wanted = longer * min(_SMALL_SIDE / small, _MOST_ENLARGED)
        size = flags.size or tile or _whole_cells(np.clip(wanted, min(max(longer, 64), 256), largest))
    scale = size / (tile or longer)
    first = 4 if small * scale < 10 else 8
    last = 16 if large * scale < 64 else 32
    strides = tuple(stride for stride in _STRIDES if first <= stride <= last)
    crop = [size if tile else median(sides[axis] / max(sides) for sides in sizes) * size for axis in (0, 1)]
    note(
        f"Chosen    a longer side of {size} pixels, where objects measure {small * scale:.0f} to "
        f"{large * scale:.0f}; so levels at strides {', '.join(map(str, strides))}"
    )
    return View(size, (_whole_cells(crop[0]), _whole_cells(crop[1])), strides, tile, first == 4)


def choose_batch(view: View, images: int) -> int:
    if get_device() == "cuda":
        batch, why = 16, "to keep a GPU busy"
    else:
        batch = int(np.clip(2 ** round(np.log2(2**18 / np.prod(view.crop))), 4, 32))
        why = "for many small steps on a CPU"
    batch = max(2, min(batch, images // (4 * get_world_size())))
    note(f"Chosen    batches of {batch}, {why}")
    return batch


def choose_rung(view: View, images: int, minutes: float | None, samples: int) -> Rung:
    """`samples` is the run's length in images, if that is fixed."""
    allowed, limit = [rung for rung in RUNGS if images >= rung.fewest_images], f"{images:,} images"
    needed = np.clip(_FEWEST_PASSES * images, *_FEWEST_SAMPLES)
    if minutes:
        work = minutes * 60 * _operations_a_second() * get_world_size() / np.prod(view.crop)
        work /= 2 if view.has_fine_boxes else 1
        allowed = [rung for rung in allowed if work / rung.work >= needed]
        limit += f" and {minutes:g} minutes here"
    elif samples and samples < needed:
        allowed, limit = [], "so short a run"
    elif get_device() != "cuda":
        allowed, limit = allowed[:2], f"{limit} on a CPU"
    rung = (allowed or RUNGS[:1])[-1]
    note(
        f"Chosen    a backbone of widths {', '.join(map(str, rung.widths))}: "
        f"the most that suits {limit}, from scratch"
    )
    return rung


def choose_length(images: int, batch: int, is_pretrained: bool, says: bool) -> int:
    passes, fewest, most = (40, 1000, 10_000) if is_pretrained else (100, 3000, 30_000)
    iters = int(np.clip(passes * images // batch, fewest, most))
    if says:
        note(
            f"Chosen    {iters:,} iterations, {iters * batch // images:,} passes over the data. "
            "--minutes sets the time"
        )
    return iters


def _whole_cells(side: float) -> int:
    return 32 * max(1, round(side / 32))


def _operations_a_second() -> float:
    """Of a matrix product, in the first process."""
    side, times = 4096 if get_device() == "cuda" else 512, []
    matrix = torch.ones(side, side, device=get_device())
    for _ in range(8):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    broadcast_object_list(speed := [2 * side**3 / min(times)])
    return speed[0]
