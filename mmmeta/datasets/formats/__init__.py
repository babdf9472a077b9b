"""The label formats. A new one is a file in this folder and a row in `FORMATS`."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmmeta.datasets.cache import cached
from mmmeta.datasets.formats import class_folders, coco, labelme, map_folders, pairs, unread, voc, yolo
from mmmeta.datasets.formats.layouts import subfolders
from mmmeta.datasets.info import IMAGES, OBJECTS, PIXELS, Split
from mmmeta.datasets.split_names import whole_split_name
from mmmeta.utils.errors import UserError, suggestion

Fit = tuple[str, list[Split]]  # a format's name, and the splits that it finds

_FOLDERS_TRIED = 20  # as data sets of their own; ImageNet has a thousand


@dataclass(frozen=True)
class Format:
    title: str
    example: str  # of its layout, for messages
    labels: str
    find: Callable[[Path], list[Split]]  # a train, a val and perhaps a test split, or none
    # OBJECTS: checked COCO records. PIXELS: each image and its label map. IMAGES: each image and its class.
    read: Callable[[Split], Any]
    takes_a_file: bool = False  # as --data, in place of the folder
    # For a layout that many folders have by chance. Without --format it needs this, and no format of
    # the kinds in `yields_to` may fit.
    is_evident: Callable[[Path, list[Split]], bool] | None = None
    yields_to: tuple[str, ...] = ()


FORMATS = {
    "coco": Format("COCO JSON", "images/ beside annotations.json", OBJECTS, coco.find, coco.read, True),
    "yolo": Format("YOLO", "images/ beside labels/", OBJECTS, yolo.find, yolo.read, True),
    "voc": Format("Pascal VOC", "JPEGImages/ beside Annotations/", OBJECTS, voc.find, voc.read),
    "labelme": Format("labelme", "1.jpg beside 1.json", OBJECTS, labelme.find, labelme.read),
    "voc_masks": Format(
        "Pascal VOC's class masks", "SegmentationClass/", PIXELS, voc.find_masks, voc.read_masks
    ),
    "segnet": Format(
        "SegNet's label maps", "train/ beside trainannot/", PIXELS, map_folders.find_segnet, map_folders.read
    ),
    "label_maps": Format("label maps", "images/ beside masks/", PIXELS, map_folders.find, map_folders.read),
    "pairs": Format(
        "images paired with label maps",
        "1.jpg beside 1_gt.png",
        PIXELS,
        pairs.find,
        pairs.read,
        yields_to=(OBJECTS,),
    ),
    "class_folders": Format(
        "class folders",
        "train/CLASS/1.jpg",
        IMAGES,
        class_folders.find,
        class_folders.read,
        is_evident=class_folders.is_evident,
        yields_to=(OBJECTS, PIXELS),
    ),
    "top_folders": Format(
        "classes at the top",
        "train/ as a class",
        IMAGES,
        class_folders.find_at_top,
        class_folders.read,
        is_evident=class_folders.has_class_named_as_split,
        yields_to=(OBJECTS, PIXELS),
    ),
    "inner_folders": Format(
        "classes further down",
        "SITE/CLASS/1.jpg",
        IMAGES,
        class_folders.find,
        class_folders.read_inner,
        is_evident=class_folders.has_inner_classes,
        yields_to=(OBJECTS, PIXELS),
    ),
}

_USUAL = {PIXELS: "label_maps", OBJECTS: "coco", IMAGES: "class_folders"}  # saved configs do not name these


def find(path: Path, labels: str, chosen: str | None = None) -> Fit | None:
    """Return the format with this kind of labels that fits a folder or a file. `chosen` is from --format."""
    if chosen:
        return _chosen_fit(path, chosen) if _named(chosen).labels == labels else None
    fits = _evident_fits(path, labels)
    if fits and labels == IMAGES:  # the folders of a labelling tool's export are no classes
        unread.refuse_unread(path)
        _refuse_several(path)
    if len(fits) > 1:
        _refuse_several(path)
        (first, _), (second, _) = fits[:2]
        raise UserError(
            f"{path} fits two formats, {FORMATS[first].title} and {FORMATS[second].title}. Choose with "
            f"--format {first} ({FORMATS[first].example}) or --format {second} ({FORMATS[second].example})."
        )
    return fits[0] if fits else None


def find_all(path: Path, chosen: str | None = None) -> list[Fit]:
    """Return a format for each kind of labels that is there."""
    fits = [find(path, labels, chosen) for labels in (OBJECTS, PIXELS, IMAGES)]
    return [fit for fit in fits if fit]


def required_fits(path: Path, chosen: str | None = None) -> list[Fit]:
    fits = find_all(path, chosen)
    if not fits:
        raise UserError(fits_none(path))
    return fits


def chosen_for(paths: Sequence[Path], chosen: str | None) -> dict[Path, str | None]:
    """Return each source's --format. Of several sources, the flag is for those that it fits."""
    fitting = [path for path in paths if chosen and len(paths) > 1 and splits_in(path, chosen)]
    return {path: chosen if path in (fitting or paths) else None for path in paths}


def data_sets_among(folders: Iterable[Path]) -> list[Path]:
    """Return the folders that are each a data set with label files."""
    found = []
    for folder in folders:
        with suppress(UserError):
            if not whole_split_name(folder.name) and any(
                _evident_fits(folder, kind) for kind in (OBJECTS, PIXELS)
            ):
                found.append(folder)
    return found


def _refuse_several(folder: Path) -> None:
    inner = data_sets_among(subfolders(folder)[:_FOLDERS_TRIED] if folder.is_dir() else ())
    if len(inner) > 1:
        raise UserError(f"{folder} holds several data sets. {how_to_join(inner)}")


def how_to_join(sources: Iterable[Path]) -> str:
    return "Give each on its own: " + " ".join(f"--data {shlex.quote(str(path))}" for path in sources)


def _evident_fits(path: Path, labels: str) -> list[Fit]:
    fits = []
    for name, label_format in FORMATS.items():
        if label_format.labels != labels or any(_evident_fits(path, kind) for kind in label_format.yields_to):
            continue
        splits = splits_in(path, name)
        if splits and (label_format.is_evident is None or label_format.is_evident(path, splits)):
            fits.append((name, splits))
            if labels == PIXELS:  # these formats only refine one another
                break
    return fits


def _chosen_fit(path: Path, name: str) -> Fit:
    splits = splits_in(path, name)
    if not splits:
        raise UserError(f"{path} does not hold {FORMATS[name].title}, as in {FORMATS[name].example}.")
    return name, splits


def splits_in(path: Path, name: str) -> list[Split]:
    label_format = _named(name)
    if not (label_format.takes_a_file or path.is_dir()):
        return []
    splits = cached((path, name), lambda: label_format.find(path))
    return [replace(split, format=f"{name}:{split.subset}".rstrip(":")) for split in splits]


def saved_name(split: Split, labels: str) -> str | None:
    return None if split.format == _USUAL[labels] else split.format


def fits_none(path: Path) -> str:
    unread.refuse_unread(path)
    if path.is_file():
        return f"{path} is neither a COCO file nor a data.yaml with labelled images beside it."
    _refuse_several(path)
    inner = subfolders(path)
    hint = ""
    if len(inner) == 1 and find_all(inner[0]):
        hint = f" Did you mean {inner[0]}?"
    elif class_folders.find(path):
        hint = " Its folders do not look like classes. If they are, add --format class_folders."
    examples = "; ".join(f"{item.title}, as in {item.example}" for item in FORMATS.values())
    return f"{path} fits none of the label formats: {examples}.{hint}"


def name_of(split: Split, labels: str) -> str:
    return (split.format or _USUAL[labels]).partition(":")[0]


def format_of(split: Split, labels: str) -> Format:
    return _named(name_of(split, labels))


def _named(name: str) -> Format:
    if name not in FORMATS:
        raise UserError(
            f"there is no label format {name!r}; mmmeta has {', '.join(FORMATS)}.{suggestion(name, FORMATS)}"
        )
    return FORMATS[name]


def read(split: Split, labels: str) -> Any:
    """Return all that the split's files hold, whatever its `part`. Callers must not change it."""
    whole = Split("", split.images, split.labels, None, split.format or _USUAL[labels], origin=split.origin)
    return cached(whole, lambda: format_of(split, labels).read(whole))
