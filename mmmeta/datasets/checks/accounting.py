"""Every image under --data is in a split, or is accounted for."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mmmeta.datasets import formats
from mmmeta.datasets.formats.pairs import MASK_WORDS
from mmmeta.datasets.images.image_files import READ_SUFFIXES, walk_files
from mmmeta.datasets.info import OBJECTS, DatasetInfo, Split
from mmmeta.datasets.split_names import split_named, words_in
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.wording import amount

_LARGE_PART = 1 / 3
# Folders with these words hold what no split is meant to have.
_SET_ASIDE = MASK_WORDS | {"unlabeled", "unlabelled", "visualization", "stuffthingmaps", "panoptic", "depth"}


def account_for_images(
    info: DatasetInfo, sources: Sequence[Path], splits: Sequence[Split], labels: str, is_a_guess: bool
) -> None:
    """Note the images that no split has. Where the reading `is_a_guess` and they are many, ask."""
    for source in filter(Path.is_dir, sources if info.summaries else ()):
        own = [member for split in splits for member in split.members if member.source in (None, source)]
        if own:
            _account_for(info, source, own, labels, is_a_guess)


def _account_for(
    info: DatasetInfo, source: Path, splits: Sequence[Split], labels: str, is_a_guess: bool
) -> None:
    root = Path(os.path.abspath(source))
    name = formats.name_of(splits[0], labels)
    names_read = {split.name for split in splits} - {"test"}
    unread = [split for split in formats.splits_in(root, name) if split.name not in names_read]
    used: set[str] = set()
    told_of: set[str] = set()
    for split in (*splits, *unread):
        files, left_out = _files_of(split, labels)
        used.update(map(os.path.abspath, files))
        told_of.update(map(os.path.abspath, left_out))
    images = 0
    of_other_sources: set[str] = set()  # one may lie inside another
    for summary in info.members():
        if summary.split.source in (None, source):
            images += len(summary.files)
        else:
            of_other_sources.update(map(os.path.abspath, summary.files))
    unused = [
        path for path in walk_files(root, READ_SUFFIXES) if path not in used and path not in of_other_sources
    ]

    untold = [path for path in unused if path not in told_of]
    if untold:
        where = _by_folder(untold, root)
        info.remarks.notes.append(
            f"Left out {amount(len(untold), 'image')} with no labels or in no split: {where}."
        )
    lost = [path for path in unused if not _is_set_aside(path, root)]
    unread_sets = formats.data_sets_among(_top_folders(lost, root) - _top_folders(used, root))
    if is_a_guess and unread_sets:
        read_sets = formats.data_sets_among(_top_folders(used, root)) or [root]
        info.remarks.questions.append(
            f"{root} holds several data sets, of which only {formats.FORMATS[name].title} would be read. "
            f"{formats.how_to_join(sorted([*read_sets, *unread_sets]))}. "
            f"To leave the rest out, add --format {name}."
        )
    elif is_a_guess and len(lost) > _LARGE_PART * (len(lost) + images):
        others = [f"--format {other}" for other in formats.FORMATS if other != name and _fits(root, other)]
        info.remarks.questions.append(
            f"read as {formats.FORMATS[name].title}, {root} would lose {len(lost):,} of its "
            f"{len(lost) + images:,} images: {_by_folder(lost, root)}. "
            f"If that is meant, add --format {name}."
            + (f" It can also be read with {' or '.join(others)}." if others else "")
        )


def _files_of(split: Split, labels: str) -> tuple[list[Path], list[str]]:
    """Return the split's image files, and those that its reader has left out with a note."""
    try:
        content = formats.read(replace(split, origin=None), labels)
    except UserError:  # an unread split's own fault is named when it is scored
        return list(map(Path, walk_files(split.images, READ_SUFFIXES))), []
    if formats.format_of(split, labels).labels == OBJECTS:
        return [split.images / image["file_name"] for image in content["images"]], content.get("left_out", [])
    return [item for entry in content for item in entry if isinstance(item, Path)], []


def _by_folder(files: Sequence[str], root: Path) -> str:
    names: dict[str, list[str]] = {}
    for path in files:
        names.setdefault(os.path.relpath(os.path.dirname(path), root), []).append(os.path.basename(path))
    return first_few([f"{len(them):,} in {folder}/ (such as {them[0]})" for folder, them in names.items()], 6)


def _top_folders(files: Iterable[str], root: Path) -> set[Path]:
    folders = {Path(os.path.dirname(path)) for path in files}
    return {root / folder.relative_to(root).parts[0] for folder in folders if root in folder.parents}


def _is_set_aside(path: str, root: Path) -> bool:
    folders = Path(os.path.relpath(path, root)).parts[:-1]
    return any(split_named(name) == "test" or _SET_ASIDE.intersection(words_in(name)) for name in folders)


def _fits(root: Path, name: str) -> bool:
    try:
        return bool(formats.splits_in(root, name))
    except UserError:
        return False
