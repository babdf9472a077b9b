"""The size, the crop and the tiles in which a model sees the images."""

from typing import NamedTuple

import numpy as np

from mmmeta.auto.rules import Rules, StartingModel
from mmmeta.auto.statistics import DataStatistics, ObjectSizes
from mmmeta.flags import Flags
from mmmeta.models.backbones.arch import STRIDES

_WANTED_OBJECT_SIDE = 24  # pixels, for the small objects
_MIN_OBJECT_SIDE = 6  # below this, tiles are used
_FINE_OBJECT_SIDE = 8  # below this, a level at stride 4 is added, which doubles the work
_MAX_ENLARGEMENT = 1.5
_STRIP = 1.8  # an image's longer side over its shorter
_MOST_ELONGATION = 8
_UNKNOWN_OBJECTS = ObjectSizes(0.1, 0.1, 0.1, 0.1, 0.1)

# Images of large objects shrink no further than this.
_LEAST_SIZE = 256
_LEAST_SIZE_ON_A_SHORT_BUDGET = {"scratch": 128, "pretrained": 192}

_LEAST_WINDOW = 256
_WINDOW_AROUND_AN_OBJECT = 1.3  # times the side of a large one


class Input(NamedTuple):
    size: int
    crop: tuple[int, int]
    tile: int | None
    reasons: list[str]
    strides: tuple[int, ...] = ()  # those that the objects call for


def choose_input(
    data: DataStatistics,
    rules: Rules,
    start: StartingModel,
    flags: Flags,
    on_gpu: bool,
    short_budget: bool,
    mosaic: bool,
) -> Input:
    """Choose the model's input. A short budget gets smaller crops, and so sees more images."""
    max_size = rules.max_size_on_gpu if on_gpu else rules.max_size
    if rules.follow_objects:
        return _for_objects(data, rules, start, flags, max_size, short_budget, mosaic)
    if short_budget and not start.can_freeze:
        max_size = min(max_size, rules.max_size_in_a_hurry or max_size)
    side = data.side
    if start.can_freeze and rules.pretrained_size:
        max_size = max(max_size, rules.pretrained_size)
        side = max(side * _MAX_ENLARGEMENT, rules.pretrained_size / 2)
    if rules.whole_images:
        return _for_whole_images(data, side, max_size, flags)
    return _for_images(data, side, max_size, rules.crop_share, flags)


def usual_size(side: float, max_size: int) -> int:
    """Return the input size at which images with this side stay as they are, as far as `max_size` allows."""
    return _multiple_of_32(np.clip(side, 64, max_size))


def _for_images(data: DataStatistics, side: float, max_size: int, crop_share: float, flags: Flags) -> Input:
    size = flags.size or flags.tile or usual_size(side, max_size)
    crop = _multiple_of_32(size * crop_share if size > 128 else size)
    reason = f"Chosen    an input size of {size} pixels; the usual image has {data.side:.0f}"
    return Input(size, (crop, crop), flags.tile, [reason])


def _for_whole_images(data: DataStatistics, side: float, max_size: int, flags: Flags) -> Input:
    """Return a square for ordinary photos. A strip keeps its proportions, with no more pixels."""
    elongation = min(max(data.shape) / min(data.shape), _MOST_ELONGATION)
    if elongation < _STRIP:
        elongation = 1
    size = flags.size or usual_size(side, round(max_size / elongation**0.5))
    longer_side = size if elongation == 1 else _multiple_of_32(size * elongation)
    width, height = (longer_side, size) if data.shape[0] > data.shape[1] else (size, longer_side)
    reason = f"Chosen    an input of {width} x {height} pixels, to which each whole image is scaled"
    return Input(size, (width, height), None, [reason])


def _for_objects(
    data: DataStatistics,
    rules: Rules,
    start: StartingModel,
    flags: Flags,
    max_size: int,
    short_budget: bool,
    mosaic: bool,
) -> Input:
    objects = data.objects or _UNKNOWN_OBJECTS
    # A whole image's cost grows with its size, so a short budget is not spent on the smallest objects.
    small_share = objects.quartile if short_budget and not mosaic else objects.small
    small = small_share * data.side  # in the image's own pixels
    large = objects.large * data.side
    small_at_max_size = objects.small * max_size
    needs_tiles = small_at_max_size < _MIN_OBJECT_SIDE and data.side > 1.5 * max_size
    reasons = []
    tile = flags.tile
    if flags.size or flags.tile:
        size = flags.size or flags.tile or max_size
    elif needs_tiles:
        scale = min(1.0, _WANTED_OBJECT_SIDE / small)
        wanted_tile = min(max(4 * large, 320 / scale), max_size / scale)
        tile = _multiple_of_32(min(wanted_tile, data.side))
        size = _multiple_of_32(tile * scale)
        reasons.append(
            f"Chosen    tiles of {tile} pixels, since in a whole image the small objects would shrink to "
            f"{small_at_max_size:.1f} pixels"
        )
    else:
        size = _size_for_objects(data.side, small, rules, start, max_size, short_budget)

    scale = size / (tile or data.side)
    finest = 4 if small * scale < _FINE_OBJECT_SIDE else 8
    coarsest = 16 if large * scale < 64 else 32
    strides = tuple(stride for stride in STRIDES if finest <= stride <= coarsest)
    reasons.append(
        f"Chosen    a longer side of {size} pixels, at which most objects measure {small * scale:.0f} to "
        f"{large * scale:.0f} pixels"
    )
    width, height = (_multiple_of_32(share * size) for share in ((1.0, 1.0) if tile else data.shape))
    window = _multiple_of_32(max(_LEAST_WINDOW, _WINDOW_AROUND_AN_OBJECT * large * scale))
    if short_budget and mosaic and window < max(width, height):
        width, height = min(width, window), min(height, window)
        reasons.append(
            f"Chosen    training windows of {width} x {height} pixels, to leave time for more steps"
        )
    return Input(size, (width, height), tile, reasons, strides)


def _size_for_objects(
    side: float, small: float, rules: Rules, start: StartingModel, max_size: int, short_budget: bool
) -> int:
    """Return an input size from the usual image's `side` and its `small` objects' side, in its own pixels."""
    least_size = _LEAST_SIZE
    if short_budget:
        least_size = _LEAST_SIZE_ON_A_SHORT_BUDGET["pretrained" if start.can_freeze else "scratch"]
    if short_budget and rules.max_size_in_a_hurry:
        visible_size = side * _FINE_OBJECT_SIDE / small
        max_size = min(max_size, max(rules.max_size_in_a_hurry, round(visible_size) + 16))
    wanted_size = side * min(_WANTED_OBJECT_SIDE / small, _MAX_ENLARGEMENT)
    return _multiple_of_32(min(max(wanted_size, np.clip(side, 64, least_size)), max_size))


def _multiple_of_32(side: float) -> int:
    return 32 * max(1, round(side / 32))
