"""What is known of a data set."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mmmeta.data.images import Orientations, Size
from mmmeta.errors import UserError, first_few, suggestion

Classes = tuple[str, ...]
Code = int | tuple[int, ...]  # what stands for a class in a label map: a value or a colour

# The kinds of labels, by what they count.
OBJECTS, PIXELS, IMAGES = "objects", "pixels", "images"

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Split:
    name: str
    images: Path
    labels: Path  # a COCO file, a folder of label maps, or the folder of class folders
    part: str | None = None  # "train" or "val", where one set of images serves both
    format: str | None = None  # a key of `FORMATS`; None for the usual one

    def select(self, items: Sequence[_Item], name_of: Callable[[_Item], str]) -> list[_Item]:
        """The held-out fifth depends on the files' names alone, not on their order or on --seed."""
        if self.part is None:
            return list(items)
        if len(items) < 2:
            raise UserError(f"{self.labels} has too few images to hold some out for validation.")
        ranked = sorted(range(len(items)), key=lambda index: _rank(name_of(items[index])))
        held_out = set(ranked[: max(1, round(len(items) / 5))])
        return [item for index, item in enumerate(items) if (index in held_out) == (self.part == "val")]


@dataclass
class Summary:
    split: Split
    files: list[Path]
    counts: Counter[str]  # objects, pixels or images, by class name
    sizes: list[Size] = field(default_factory=list)
    object_shares: list[float] = field(default_factory=list)  # each object's side over its image's longer one
    has_run_length_masks: bool = False


@dataclass
class Description:
    classes: Classes = ()
    summaries: list[Summary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    orientations: Orientations = field(default_factory=Orientations)
    category_ids: tuple[int, ...] = ()  # the user's own, for each class
    left_out: Classes = ()  # in the data, and deliberately not among the classes
    codes: tuple[Code | None, ...] = ()  # for each class; None where this data lacks it
    stock_dataset: str | None = None  # a host's own type, which reads this data in place of ours

    def all_notes(self) -> list[str]:
        held_out = [
            f"{summary.split.labels} is the only split; holding out a seeded fifth, "
            f"{len(summary.files)} images, for validation."
            for summary in self.summaries
            if summary.split.part == "val"
        ]
        return list(dict.fromkeys([*held_out, *self.notes, *self.orientations.notes()]))


def unknown_class(place: Path, name: str, classes: Classes) -> UserError:
    return UserError(
        f"{place} has the class {name!r}, but the model is for other classes: {first_few(classes, 5)}."
        f"{suggestion(name, classes)} Classes are matched by name."
    )


def clean_name(name: str) -> str:
    """macOS spells accents in another way, and spaces at the ends do not show."""
    return unicodedata.normalize("NFC", name).strip()


def _rank(name: str) -> bytes:
    return hashlib.sha256(clean_name(name).encode(errors="surrogatepass")).digest()
