"""The label formats. A new one is a file in this folder and a row in `FORMATS`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmmeta.data.description import IMAGES, OBJECTS, PIXELS, Split
from mmmeta.data.formats import class_folders, coco, label_maps
from mmmeta.errors import UserError


@dataclass(frozen=True)
class Format:
    title: str
    example: str  # of its layout, for messages
    labels: str
    find: Callable[[Path], list[Split]]  # a train and a val split, or none
    # OBJECTS: checked COCO records. PIXELS: each image and its label map. IMAGES: each image and its class.
    read: Callable[[Split], Any]


# A folder is taken for the first that fits.
FORMATS = {
    "label_maps": Format("label maps", "images/ beside masks/", PIXELS, label_maps.find, label_maps.read),
    "coco": Format("COCO JSON", "images/ beside annotations.json", OBJECTS, coco.find, coco.read),
    "class_folders": Format(
        "class folders", "train/CLASS/1.jpg", IMAGES, class_folders.find, class_folders.read
    ),
}

_USUAL = {PIXELS: "label_maps", OBJECTS: "coco", IMAGES: "class_folders"}  # saved configs do not name these
_already_read: ContextVar[dict[Split, Any]] = ContextVar("already_read")


def find(root: Path, labels: str | None = None) -> tuple[Format, list[Split]] | None:
    for name, form in FORMATS.items():
        if labels in (None, form.labels) and (splits := form.find(root)):
            return form, [replace(s, format=None if name == _USUAL[form.labels] else name) for s in splits]
    return None


def read(split: Split, labels: str) -> Any:
    """All that the split's files hold, whatever its `part`. Callers must not change it."""
    whole, known = Split("", split.images, split.labels, None, split.format), _already_read.get({})
    if (name := split.format or _USUAL[labels]) not in FORMATS:
        raise UserError(f"the config names the label format {name!r}; mmmeta has {', '.join(FORMATS)}.")
    if whole not in known:
        known[whole] = FORMATS[name].read(whole)
    return known[whole]


@contextmanager
def reading_once() -> Iterator[None]:
    """In here, the description, the data sets and the metrics share one reading of each file."""
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def forget() -> None:
    """What was read is as large as the data set."""
    _already_read.get({}).clear()
