"""One COCO JSON file for each split."""

import json
import re
from pathlib import Path

from mmmeta.datasets.formats import unread
from mmmeta.datasets.formats.labelme import is_labelme
from mmmeta.datasets.formats.layouts import (
    IMAGE_FOLDERS,
    SplitPaths,
    entries,
    folders_named,
    has_images,
    named_splits,
    subfolders,
)
from mmmeta.datasets.formats.records import Coco, checked_records
from mmmeta.datasets.images.image_files import SUFFIXES
from mmmeta.datasets.info import Split
from mmmeta.datasets.split_names import split_named, splits_among, whole_split_name
from mmmeta.utils.errors import UserError, first_few

MAX_BYTES = 2_000_000_000

_SMALL_BYTES = 100_000  # notes and settings are
_TOOLS_FILES = ("instances_default.json", "_annotations.coco.json", "result.json", "annotations.json")
_OFFICIAL = re.compile(r"instances_(train|val)201[47]\.json")
_OUR_RESULTS = ("predictions.json", "test_predictions.json")
_OTHER_TASKS = ("captions", "person_keypoints", "stuff_", "panoptic_", "image_info")


def find(root: Path) -> list[Split]:
    """Find the splits in a folder, or of one COCO file."""
    if root.is_file():
        if root.suffix.lower() != ".json":
            return []
        home = root.parent.parent if root.parent.name.lower() == "annotations" else root.parent
        return named_splits({None: _with_images(home, root)})
    by_split = _files_by_split(root)
    has_splits = bool(by_split.keys() & {"train", "val"})
    if has_splits and not any(map(_from_a_tool, by_split.get(None, ()))):
        by_split.pop(None, None)  # notes and settings beside the splits
    if "val" in by_split and len(by_split.get("test", ())) > 1:
        del by_split["test"]
    return named_splits({name: _with_images(root, _only(files, root)) for name, files in by_split.items()})


def _files_by_split(root: Path) -> dict[str | None, list[Path]]:
    """Group the files by the split that their folder names, or else their own name."""
    inner = [
        path for path in subfolders(root) if path.name.lower() == "annotations" or split_named(path.name)
    ]
    files = [file for folder in (root, *inner) for file in entries(folder) if file.suffix.lower() == ".json"]
    names = {}
    for file in files:
        if not file.name.startswith(_OTHER_TASKS) and _may_be_coco(file):
            is_in_a_split = file.parent != root and split_named(file.parent.name)
            names[file] = file.parent.name if is_in_a_split else file.stem
    side_by_side = splits_among(names.values())  # which tells `eval` from `val` where both are there
    by_split: dict[str | None, list[Path]] = {}
    for file, name in names.items():
        split = split_named(name)
        if name in side_by_side:
            split = side_by_side[name]
        elif whole_split_name(name):  # a plainer name has taken that split
            continue
        by_split.setdefault(split, []).append(file)
    return by_split


def read(split: Split, with_images: bool = True) -> Coco:
    return checked_records(split, _parse(split.labels), with_images)


def _parse(path: Path) -> Coco:
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise ValueError(f"its {size:,} bytes are past the limit of {MAX_BYTES:,}")
        coco = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(
            f"cannot read {path} as JSON: {error}. Export it again, whole or in parts."
        ) from error
    if not isinstance(coco, dict):
        raise UserError(
            f"{path} is not COCO JSON: expected an object with images and categories. Export as COCO."
        )
    coco["annotations"] = coco.get("annotations") or []  # test sets have none
    return coco


def _may_be_coco(file: Path) -> bool:
    """Say whether a file looks like COCO's. A damaged one counts too, so that its fault is named."""
    if unread.remedy_for(file):
        return False
    if _from_a_tool(file):
        return True
    if not file.is_file() or file.name in _OUR_RESULTS or is_labelme(file):
        return False
    try:
        return file.stat().st_size > _SMALL_BYTES or "images" in json.loads(file.read_bytes())
    except TypeError:
        return False
    except (ValueError, RecursionError):
        return not any(file.with_suffix(suffix).exists() for suffix in SUFFIXES)  # else it is one image's


def _from_a_tool(file: Path) -> bool:
    return file.name in _TOOLS_FILES or file.name.startswith("instances")


def _only(files: list[Path], root: Path) -> Path:
    """Return a split's one COCO file. Beside COCO's own, other files are those of other projects."""
    likely = [file for file in files if _OFFICIAL.fullmatch(file.name)] or files
    if len(likely) > 1:
        likely = [
            file for file in likely if _from_a_tool(file) or b'"categories"' in file.read_bytes()
        ] or likely
    if len(likely) > 1:
        raise UserError(
            f"{root} has several JSON files for one split: "
            f"{first_few([f.relative_to(root) for f in likely])}. mmmeta reads one COCO file a split: "
            "give that file as --data, or another --format."
        )
    return likely[0]


def _with_images(root: Path, file: Path) -> SplitPaths:
    """Return the likeliest folder of images for a COCO file, and the file."""
    tag = re.sub("^instances_|^image_info_|(?<=test)-dev|_annotations$|_coco$", "", file.stem.lower())
    home = file.parent if file.parent != root and split_named(file.parent.name) else root
    general = folders_named(home, IMAGE_FOLDERS)
    parents = [home, *general]
    of_the_split = [folder for parent in parents for folder in folders_named(parent, [tag])]
    if not of_the_split and home == root and split_named(tag):
        folders = [folder for parent in parents for folder in subfolders(parent)]
        of_the_split = [folder for folder in folders if split_named(folder.name) == split_named(tag)]
    inner = [folder for parent in of_the_split for folder in folders_named(parent, IMAGE_FOLDERS)]
    return next(filter(has_images, [*inner, *of_the_split, *general]), home), file
