"""Folders of images and PNG label maps."""

from pathlib import Path

from mmmeta.data.description import Split, clean_name
from mmmeta.data.images import find_images
from mmmeta.data.layouts import (
    IMAGE_FOLDERS,
    Found,
    folders_named,
    has_images,
    split_folders,
    split_named,
    subfolders,
    train_and_val,
)
from mmmeta.errors import UserError, first_few

_LABEL_FOLDERS = ("annotations", "masks", "labels", "ann_dir", "segmentationclasspng", "segmentationclass")


def find(root: Path) -> list[Split]:
    found: dict[str | None, Found] = {}
    for folder in subfolders(root):
        if (name := split_named(folder.name)) and (pair := _images_and_labels(folder)):
            found[name] = pair
    if not found and (pair := _images_and_labels(root)):
        images, labels = map(split_folders, pair)
        if images and (lacking := [images[name] for name in images.keys() - labels.keys() - {"test"}]):
            raise UserError(f"{pair[1]} has no folder of label maps for {lacking[0]}.")
        found = {name: (images[name], labels[name]) for name in images if name in labels} or {None: pair}
    return train_and_val(found)


def read(split: Split) -> list[tuple[Path, Path]]:
    """Each image with its label map."""
    images = find_images(split.images)
    if not images:
        raise UserError(f"{split.images} holds no images.")
    maps = {
        _key(path, split.labels): path for path in find_images(split.labels) if path.suffix.lower() == ".png"
    }
    pairs, missing = dict[Path, Path](), []
    for image in images:
        stem = _key(image, split.images)
        found = next((maps[key] for key in (stem, stem + image.suffix, f"{stem}_mask") if key in maps), None)
        if found is None:
            missing.append(image.name)
        elif pairs.setdefault(found, image) != image:
            raise UserError(
                f"{found} could be the label map of {pairs[found].name} or of {image.name}; rename one."
            )
    if missing:
        raise UserError(f"{split.labels} has no .png label map for {first_few(missing)}.")
    if spare := [path.name for path in maps.values() if path not in pairs]:
        raise UserError(f"{split.images} lacks the images of the label maps {first_few(spare)}.")
    return [(image, label_map) for label_map, image in pairs.items()]


def _images_and_labels(folder: Path) -> Found | None:
    images, labels = (
        list(filter(has_images, folders_named(folder, names))) for names in (IMAGE_FOLDERS, _LABEL_FOLDERS)
    )
    return (images[0], labels[0]) if images and labels else None


def _key(path: Path, folder: Path) -> str:
    return clean_name(path.relative_to(folder).with_suffix("").as_posix())
