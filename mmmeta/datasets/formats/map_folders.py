"""Folders of images and of label maps, under the usual names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmmeta.datasets.formats.layouts import (
    IMAGE_FOLDERS,
    SplitPaths,
    folders_named,
    glance,
    has_images,
    named_splits,
    split_folders,
    subfolders,
)
from mmmeta.datasets.formats.pairs import pairing_key
from mmmeta.datasets.images.image_files import READ_SUFFIXES, find_images, walk_files
from mmmeta.datasets.info import Split, clean_name
from mmmeta.datasets.split_names import split_named
from mmmeta.utils.errors import UserError, first_few

_BESIDE = "_mask.png"
_LABEL_FOLDERS = ("annotations", "masks", "labels", "ann_dir", "segmentationclasspng", "segmentationclass")


def find(root: Path) -> list[Split]:
    return named_splits(_in_split_folders(root) or _in_two_folders(root) or _side_by_side(root))


def _in_split_folders(root: Path) -> dict[str | None, SplitPaths]:
    """Find `train/images` beside `train/masks`."""
    folders = {split_named(folder.name): folder for folder in subfolders(root)}
    paths: dict[str | None, SplitPaths] = {}
    folders.update(split_folders(root).items())  # the plainest name for a split wins
    for split, folder in folders.items():
        pair = _images_and_labels(folder) if split else None
        if pair:
            paths[split] = pair
    return paths


def _in_two_folders(root: Path) -> dict[str | None, SplitPaths]:
    """Find `images/train` beside `masks/train`, or `images` beside `masks`."""
    pair = _images_and_labels(root)
    if pair is None:
        return {}
    images = split_folders(pair[0])
    labels = split_folders(pair[1])
    lacking = images.keys() - labels.keys() - {"test"}
    if lacking:
        raise UserError(f"{pair[1]} has no folder of label maps for {images[min(lacking)]}.")
    return {split: (images[split], labels[split]) for split in images if split in labels} or {None: pair}


def _side_by_side(root: Path) -> dict[str | None, SplitPaths]:
    """Find Roboflow's `x.jpg` beside `x_mask.png`."""
    folders: Mapping[Any, Path] = split_folders(root) or {None: root}
    return {split: (folder, folder) for split, folder in folders.items() if any(glance(folder, _BESIDE, 0))}


def find_segnet(root: Path) -> list[Split]:
    """Find SegNet's `train/` beside `trainannot/`, whose highest value means void."""
    paths: dict[str | None, SplitPaths] = {}
    for split, folder in split_folders(root).items():
        labels = folder.with_name(f"{folder.name}annot")
        if labels.is_dir():
            paths[split] = (folder, labels)
    return named_splits(paths)


def read(split: Split) -> list[tuple[Path, Path]]:
    """Return each image with its label map."""
    images = find_images(split.images)
    files = find_images(split.labels, with_ours=split.images != split.labels)  # predicted maps may be labels
    if split.images == split.labels:
        images = [path for path in images if not path.name.lower().endswith(_BESIDE)]
        files = [path for path in files if path.name.lower().endswith(_BESIDE)]
    if not images:
        raise UserError(f"{split.images} holds no images.")
    maps = {_key(path, split.labels): path for path in files if path.suffix.lower() == ".png"}
    maps = maps or {_key(path, split.labels): path for path in files}
    by_loose_key = {pairing_key(key): path for key, path in maps.items()}
    pairs = dict[Path, Path]()
    missing = []
    for image in images:
        stem = _key(image, split.images)
        label_map = maps.get(stem) or maps.get(stem + image.suffix) or maps.get(f"{stem}_mask")
        label_map = label_map or by_loose_key.get(pairing_key(stem))
        if label_map is None:
            missing.append(image.name)
        elif pairs.setdefault(label_map, image) != image:
            raise UserError(
                f"{label_map} could be the label map of {pairs[label_map].name} or of {image.name}; "
                "rename one."
            )
    if missing:
        raise UserError(
            f"{split.labels} has no label map for {first_few(missing)}. --format pairs takes those "
            "that pair up."
        )
    spare = [path.name for path in maps.values() if path not in pairs]
    if spare:
        raise UserError(f"{split.images} lacks the images of the label maps {first_few(spare)}.")
    return [(image, label_map) for label_map, image in pairs.items()]


def _images_and_labels(folder: Path) -> tuple[Path, Path] | None:
    images = next(filter(has_images, folders_named(folder, IMAGE_FOLDERS)), None)
    label_folders = folders_named(folder, _LABEL_FOLDERS)
    labels = next(filter(_has_maps, label_folders), None)
    return (images, labels) if images and labels else None


def _has_maps(folder: Path) -> bool:
    """Say whether a folder has images. Ours count only as `predict` leaves them, with a list of classes."""
    has_class_list = any(walk_files(folder, ("classes.txt",), with_ours=True))
    return any(walk_files(folder, READ_SUFFIXES, with_ours=has_class_list))


def _key(path: Path, folder: Path) -> str:
    return clean_name(path.relative_to(folder).with_suffix("").as_posix())
