"""A folder of images for each class. Almost any data has folders, so this reading needs evidence."""

import os
import re
from itertools import islice
from pathlib import Path

from mmmeta.datasets.formats.layouts import (
    IMAGE_FOLDERS,
    SplitPaths,
    entries,
    glance,
    has_images,
    named_splits,
    split_folders,
    start_of,
    subfolders,
)
from mmmeta.datasets.formats.pairs import IMAGE_WORDS, MASK_WORDS
from mmmeta.datasets.images.image_files import READ_SUFFIXES, find_images, walk_files
from mmmeta.datasets.info import Split, clean_name
from mmmeta.datasets.split_names import split_on_the_way, splits_among, words_in
from mmmeta.utils.errors import UserError, first_few

_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".mat", ".npy", ".npz")
_FOLDERS_TRIED = 12
_IMAGES_TRIED = 20


def find(root: Path) -> list[Split]:
    paths: dict[str | None, SplitPaths] = {}
    for split, folder in split_folders(root).items():
        inner = _unwrapped(folder)
        if len(_image_folders(inner)) >= (2 if split == "train" else 1):
            paths[split] = (inner, inner)
    if paths:
        return named_splits(paths)
    splits_of_each = [split_folders(folder) for folder in _image_folders(root)]
    if len(splits_of_each) > 1 and all("train" in splits for splits in splits_of_each):  # CLASS/train/1.jpg
        return named_splits({split: (root, root, split) for splits in splits_of_each for split in splits})
    return find_at_top(root)


def find_at_top(root: Path) -> list[Split]:
    """Find classes of which one is called `train` or `test`. Folders all named as splits are no classes."""
    names = [folder.name for folder in _image_folders(root)]
    if len(names) < 2 or len(set(splits_among(names).values())) > 1:
        return []
    return named_splits({None: (root, root)})


def read(split: Split) -> list[tuple[Path, str]]:
    """Return each image with its class."""
    return [(path, clean_name(path.relative_to(split.images).parts[0])) for path in _images(split)]


def read_inner(split: Split) -> list[tuple[Path, str]]:
    return [(path, clean_name(path.parent.name)) for path in _images(split)]


def is_evident(root: Path, splits: list[Split]) -> bool:
    """Say whether nothing suggests that the folders are something else, with labels kept elsewhere."""
    classes = _image_folders(splits[0].images)
    levels = [classes, *map(_image_folders, classes)]
    if any(_are_images_and_labels([folder.name for folder in level]) for level in levels):
        return False
    return not _have_label_files(root, classes) and not _are_parts_of_a_table(root, classes)


def has_class_named_as_split(root: Path, splits: list[Split]) -> bool:
    """Say whether one folder is named as a split, and those beside it are built like it, with other names."""
    usual = find(root)
    if usual[0].images == root or not is_evident(root, splits):
        return False
    inner_names = [{path.name for path in _image_folders(folder)} for folder in _image_folders(root)]
    return all(inner_names) and not set.intersection(*inner_names)


def has_inner_classes(root: Path, splits: list[Split]) -> bool:
    """Say whether all the folders hold the same folders, as in `SITE/CLASS/1.jpg`."""
    if splits[0].subset or not is_evident(root, splits):
        return False
    folders = _image_folders(splits[0].images)
    inner_names = [{path.name for path in _image_folders(folder)} for folder in folders]
    return len(set.intersection(*inner_names)) > 1


def _images(split: Split) -> list[Path]:
    images = find_images(split.images)
    loose = [path.name for path in images if path.parent == split.images]
    if loose:
        raise UserError(
            f"{split.images} has images outside any class folder: {first_few(loose)}. Move them into one."
        )
    if split.subset:
        folders = {path: split.images / path.relative_to(split.images).parts[0] for path in images}
        images = [path for path in images if split_on_the_way(path, folders[path]) == split.subset]
    if not images:
        raise UserError(f"{split.images} holds no class folders with images.")
    return images


def _image_folders(folder: Path) -> list[Path]:
    return list(islice(filter(has_images, subfolders(folder)), _FOLDERS_TRIED))


def _unwrapped(folder: Path) -> Path:
    """Return the inner folder of `seg_train/seg_train/CLASS`, which unpacking an archive often gives."""
    inner = entries(folder)
    if (
        len(inner) == 1
        and inner[0].is_dir()
        and inner[0].name.lower() in (folder.name.lower(), *IMAGE_FOLDERS)
    ):
        return inner[0] if _image_folders(inner[0]) else folder
    return folder


def _are_images_and_labels(names: list[str]) -> bool:
    """Say whether folders are called like `mask` and `photo`. One class may be, but not beside the other."""
    words = [set(words_in(name)) for name in names]
    are_masks = [bool(item & MASK_WORDS) for item in words]
    are_images = [bool(item & IMAGE_WORDS) and not item & MASK_WORDS for item in words]
    if any(name.lower() in IMAGE_FOLDERS for name in names) and len(names) > 1:
        return True
    return (any(are_masks) and any(are_images)) or (bool(words) and all(item <= MASK_WORDS for item in words))


def _have_label_files(root: Path, classes: list[Path]) -> bool:
    """Say whether most images have a file of labels, or a folder has one in COCO's form."""
    label_files = [path for suffix in _LABEL_SUFFIXES for path in glance(root, suffix, 3)]
    stems = {path.stem for path in label_files}
    images = [
        Path(path) for folder in classes for path in islice(walk_files(folder, READ_SUFFIXES), _IMAGES_TRIED)
    ]
    if 2 * sum(path.stem in stems or path.name in stems for path in images) > len(images):
        return True
    in_classes = [path for path in label_files if path.suffix == ".json" and path.parent in classes]
    return any(
        re.search(rb'"(annotations|categories|images|regions)"', start_of(path)) for path in in_classes
    )


def _are_parts_of_a_table(root: Path, classes: list[Path]) -> bool:
    """Say whether the folders are numbered parts, such as `part_1`, beside a table of labels."""
    names = {re.sub(r"\d+", "", folder.name) for folder in classes}
    if len(names) > 1 or not set(words_in(names.pop())) & {"part", "batch", "fold", *IMAGE_WORDS}:
        return False
    return any(os.path.splitext(path)[1].lower() in (".csv", ".json", ".xlsx") for path in entries(root))
