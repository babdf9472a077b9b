"""What the formats share in finding their files: folders, and the splits that they hold."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from pathlib import Path

from mmmeta.datasets.images.image_files import READ_SUFFIXES, is_visible, our_output_in, walk_files
from mmmeta.datasets.info import Split
from mmmeta.datasets.split_names import splits_among
from mmmeta.utils.errors import UserError, first_few

IMAGE_FOLDERS = ("images", "jpegimages", "img_dir", "imgs", "data")

_GLANCE_FILES = 500
_GLANCE_FOLDERS = 30

SplitPaths = tuple[Path, Path] | tuple[Path, Path, str]  # images, labels, and perhaps a subset of those


def named_splits(by_split: Mapping[str | None, SplitPaths], notes: Iterable[str] = ()) -> list[Split]:
    """Return a train, a val and perhaps a test split, or none. The key None is a set with no name."""
    train = by_split.get("train") or by_split.get(None)
    val = by_split.get("val")
    test = by_split.get("test")
    all_notes = list(notes)
    if "train" in by_split and None in by_split:
        all_notes.append(f"Left out the labels that belong to no split, in {by_split[None][1]}.")
    if not (train or val):
        train, test = test, None
    is_shared = not (train and val)  # a test split chooses nothing, so it never serves for validation
    if is_shared:
        train = val = train or val
    splits = []
    for name, paths in (("train", train), ("val", val), ("test", test)):
        if paths:
            part = {"side": name} if is_shared and name != "test" else None
            subset = f":{paths[-1]}" if isinstance(paths[-1], str) else None
            splits.append(Split(name, paths[0], paths[1], part, subset, tuple(all_notes)))
    return splits


def glance(folder: Path, suffix: str, depth: int = 2, ours: Set[str] | None = None) -> Iterator[Path]:
    """Yield some files near the top, to tell a format by without walking a million images."""
    ours = (ours or set()) | our_output_in(folder, may_be_data=ours is None)
    with os.scandir(folder) as listing:
        seen = [entry for entry in islice(listing, _GLANCE_FILES) if is_visible(entry.name)]
    files = [entry.path for entry in seen if entry.name.lower().endswith(suffix) and entry.is_file()]
    yield from sorted(Path(path) for path in files if path not in ours)
    for entry in [entry for entry in seen if entry.is_dir()][: _GLANCE_FOLDERS if depth else 0]:
        yield from glance(Path(entry.path), suffix, depth - 1, ours)


def start_of(path: Path | str) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)


def read_text(path: Path | str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path}: {error}. Save it as UTF-8.") from error


def entries(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if is_visible(name)]


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as listing:
        return sorted(Path(entry.path) for entry in listing if entry.is_dir() and is_visible(entry.name))


def split_folders(folder: Path) -> dict[str, Path]:
    splits = splits_among(path.name for path in subfolders(folder))
    by_split = {split: folder / name for name, split in splits.items()}
    if len(by_split) < len(splits):
        raise UserError(f"{folder} has two folders for one split: {first_few(list(splits), 6)}.")
    return by_split


def folders_named(folder: Path, names: Iterable[str]) -> list[Path]:
    children = {path.name.lower(): path for path in subfolders(folder)}
    return [children[name] for name in names if name in children]


def has_images(folder: Path) -> bool:
    """Say whether a folder holds any image, other than mmmeta's own output."""
    ours = our_output_in(folder, may_be_data=False)
    return any(path not in ours for path in walk_files(folder, READ_SUFFIXES))
