"""What the formats share in finding their files: the names of splits and of folders."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from mmmeta.data.description import Split
from mmmeta.data.images import SUFFIXES, is_visible
from mmmeta.errors import UserError, first_few

_SPLIT_WORDS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
IMAGE_FOLDERS = ("images", "jpegimages", "img_dir", "imgs", "data")

Found = tuple[Path, Path]  # images, labels


def train_and_val(found: Mapping[str | None, Found]) -> list[Split]:
    train, val = found.get("train") or found.get(None), found.get("val") or found.get("test")
    if train and val:
        return [Split("train", *train), Split("val", *val)]
    only = train or val
    return [Split(part, *only, part) for part in ("train", "val")] if only else []


def split_named(name: str) -> str | None:
    words = set(re.findall("[a-z]+", name.lower()))
    return next((split for split, names in _SPLIT_WORDS.items() if words & set(names.split("|"))), None)


def entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_visible(Path(path.name)))


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def split_folders(folder: Path) -> dict[str, Path]:
    """Whole names only: a class may be called "bullet train"."""
    named = [
        (split, path)
        for path in subfolders(folder)
        for split, names in _SPLIT_WORDS.items()
        if re.fullmatch(rf"({names})\d*", path.name.lower())
    ]
    if len(dict(named)) < len(named):
        raise UserError(
            f"{folder} has two folders for one split: {first_few([path.name for _, path in named], 6)}."
        )
    return dict(named)


def folders_named(folder: Path, names: Iterable[str]) -> list[Path]:
    children = {path.name.lower(): path for path in subfolders(folder)}
    return [children[name] for name in names if name in children]


def has_images(folder: Path) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in folder.rglob("*"))
