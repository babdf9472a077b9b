"""`DatasetInfo`: all that is read or guessed from a data set. It is decided once, and saved with the run."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mmmeta.datasets.images.decoding import Decoding
from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.images.identity import SeenImages
from mmmeta.datasets.images.image_files import Size
from mmmeta.datasets.splitting.parts import Part, select, side_of
from mmmeta.utils.errors import UserError, first_few, suggestion
from mmmeta.utils.wording import amount, with_count

Classes = tuple[str, ...]
Code = int | tuple[int, ...] | str  # a class at a pixel: its value, its colour or its outline's name

# The kinds of labels, by what they count.
OBJECTS = "objects"
PIXELS = "pixels"
IMAGES = "images"

_Item = TypeVar("_Item")
_ODD_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
_ODD_SPACES |= dict.fromkeys([0x200B, 0xFEFF], "")


@dataclass(frozen=True)
class Split:
    name: str
    images: Path
    labels: Path  # a file or a folder, as the format has it
    part: Part | None = None  # where one set of images serves for both training and validation
    format: str | None = None  # a key of `FORMATS`, None for the usual one, or `KEY:SUBSET` of `labels`
    notes: tuple[str, ...] = field(default=(), compare=False)  # on how it was found
    origin: int | None = None  # from which VOC's corners count, once that is decided

    # With several --data, a split has one from each source, and its own files are those of the first.
    of_each_source: tuple["Split", ...] = ()
    source: Path | None = None  # the --data that such a one is from
    codes: tuple[Code | None, ...] = ()  # of its label maps, once they are decided

    @classmethod
    def joining(cls, members: Sequence["Split"]) -> "Split":
        first = members[0]
        return cls(first.name, first.images, first.labels, format=first.format, of_each_source=tuple(members))

    @property
    def members(self) -> tuple["Split", ...]:
        """Return the splits that each have their own files."""
        return self.of_each_source or (self,)

    @property
    def subset(self) -> str:
        return (self.format or "").partition(":")[2]

    def select(
        self, items: Sequence[_Item], path_of: Callable[[_Item], Path], name_of: Callable[[_Item], str]
    ) -> list[_Item]:
        """Return the items of this split's `part`. `name_of` is for the parts of format 1."""
        if self.part is None:
            return list(items)
        if len(items) < 2:
            raise UserError(f"{self.labels} has too few images to hold some out for validation.")
        if isinstance(self.part, str):
            names = [unicodedata.normalize("NFC", name_of(item)).strip() for item in items]
        else:
            names = [self.name_of(path_of(item)) for item in items]
        return [items[index] for index in select(self.part, names)]

    def name_of(self, image: Path) -> str:
        return clean_name(os.path.relpath(image, self.images).replace(os.sep, "/"))


@dataclass
class Summary:
    split: Split
    files: list[Path]
    counts: Counter[str]  # objects, pixels or images, by class name
    sizes: list[Size] = field(default_factory=list)
    object_shares: list[float] = field(default_factory=list)  # each object's side over its image's longer one
    objects_an_image: list[int] = field(default_factory=list)
    object_sides: list[float] = field(default_factory=list)  # in the image's own pixels
    has_run_length_masks: bool = False
    classes_an_image: list[tuple[str, ...]] = field(default_factory=list)
    of_each_source: list["Summary"] = field(default_factory=list)

    @property
    def members(self) -> list["Summary"]:
        return self.of_each_source or [self]


@dataclass
class Remarks:
    """What the readers and checks have to say, as they go."""

    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # each would make a score meaningless
    questions: list[str] = field(default_factory=list)  # two readings are possible, so a new run stops
    caveats: list[str] = field(default_factory=list)  # each belongs beside the score


@dataclass(frozen=True)
class DatasetInfo:
    """It is empty for data that only its framework can read. One from a checkpoint has no `summaries`."""

    # These belong to the model, and so hold for any data that it is given.
    classes: Classes = ()
    category_ids: tuple[int, ...] = ()  # the user's own, for each class
    left_out: Classes = ()  # in the data, and deliberately not among the classes
    has_stacked_labels: bool = False  # one object often has two labels
    decoding: Decoding = field(default_factory=Decoding)
    flips: tuple[str, ...] | None = None  # the safe ones, "horizontal" and "vertical", once a run has chosen

    # These belong to the files, and are decided again for other data.
    root: Path | None = None
    codes: tuple[Code | None, ...] = ()  # for each class; None where this data lacks it
    as_stored: bool = False  # photos were labelled without their EXIF rotation
    origin: int | None = None  # from which VOC's corners count
    stock_dataset: str | None = None  # a framework's own type, which reads this data in place of ours

    summaries: Sequence[Summary] = ()
    headers: ImageHeaders = field(default_factory=ImageHeaders)
    remarks: Remarks = field(default_factory=Remarks)

    def training_files(self) -> list[Path]:
        return [path for summary in self.summaries if summary.split.name == "train" for path in summary.files]

    def members(self) -> list[Summary]:
        """Return the summary of each split of each source."""
        return [member for summary in self.summaries for member in summary.members]

    def image_of(self, summary: Summary) -> str:
        """Return what to call a split's image. The command `test` may score any of the data's splits."""
        return "scored image" if self.summaries[0].split.name == "test" else f"{summary.split.name} image"

    def source_lines(self) -> list[str]:
        """Return a line that counts each source's images, if there are several."""
        by_source: dict[Path, list[str]] = {}
        for member in self.members():
            if member.split.source:
                images = amount(len(member.files), self.image_of(member))
                by_source.setdefault(member.split.source, []).append(images)
        return [f"Source    {source}: {', '.join(counts)}" for source, counts in by_source.items()]

    def all_notes(self) -> list[str]:
        held_out = [
            f"{summary.split.labels} has no val split; "
            f"holding out {amount(len(summary.files), 'image')} for validation."
            for summary in self.members()
            if side_of(summary.split.part) == "val"
        ]
        of_finding = [note for summary in self.members() for note in summary.split.notes]
        of_images = self.headers.notes(self.decoding.bands, self.as_stored)
        return list(dict.fromkeys([*of_finding, *held_out, *self.remarks.notes, *of_images]))


@dataclass(frozen=True)
class Request:
    """The splits to read, and what is already decided."""

    root: Path
    splits: Sequence[Split]
    others: Sequence[Split] = ()  # the data's further splits, which have a say in what belongs to the files
    names: Sequence[str] = ()  # the classes that the user chose or named
    known: DatasetInfo = field(default_factory=DatasetInfo)  # of the model that is tested or resumed
    seen: SeenImages = field(default_factory=SeenImages)  # by the weights, those for fine-tuning too
    needs_masks: Collection[str] = ()  # the names of splits
    decoding: Decoding = field(default_factory=Decoding)  # as far as the user or the config states it
    is_thorough: bool = False  # for `inspect`, which takes any time

    @property
    def is_for_training(self) -> bool:
        return self.splits[0].name == "train"

    @property
    def is_the_models_data(self) -> bool:
        return self.known.root == Path(os.path.abspath(self.root))


def unknown_class(path: Path, name: str, classes: Classes) -> UserError:
    return UserError(
        f"{path} has the class {name!r}, but the model is for other classes: {first_few(classes, 5)}."
        f"{suggestion(name, classes)} Classes are matched by name."
    )


def counted(what: str, names: Sequence[str]) -> list[str]:
    """Return a note, if there are any. `what` is as `with_count` takes it."""
    if names:
        return [f"{with_count(what, len(names))}: {first_few(list(dict.fromkeys(names)))}."]
    return []


def clean_name(name: str) -> str:
    """Return a name with one spelling of accents, one kind of space, and none at the ends."""
    return unicodedata.normalize("NFC", name).translate(_ODD_SPACES).strip()


def root_of(source: Path) -> Path:
    """Return the folder of a data set, which --data may name by its data.yaml or its COCO file."""
    return source if source.is_dir() else source.parents[source.parent.name.lower() == "annotations"]


def ids_for(classes: Sequence[str], *by_name: Mapping[str, int]) -> tuple[int, ...]:
    """Give each class the first of its category ids that no other has taken, or else a new one."""
    ids: dict[str, int] = {}
    for stated in by_name:
        for name, number in stated.items():
            if name in classes and name not in ids and number >= 0 and number not in ids.values():
                ids[name] = number
    for name in classes:
        ids.setdefault(name, max(ids.values(), default=0) + 1)
    return tuple(ids[name] for name in classes)
