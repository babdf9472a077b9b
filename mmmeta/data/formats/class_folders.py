"""A folder with one folder of images for each class."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmmeta.data.description import Split, clean_name
from mmmeta.data.images import find_images
from mmmeta.data.layouts import (
    split_folders,
    subfolders,
    train_and_val,
)
from mmmeta.errors import UserError, first_few


def find(root: Path) -> list[Split]:
    folders: Mapping[Any, Path] = split_folders(root) or {None: root}
    return train_and_val({name: (folder, folder) for name, folder in folders.items() if subfolders(folder)})


def read(split: Split) -> list[tuple[Path, str]]:
    """Each image with its class."""
    images = find_images(split.images)
    if loose := [path.name for path in images if path.parent == split.images]:
        raise UserError(
            f"{split.images} has images outside any class folder: {first_few(loose)}. Move them into one."
        )
    if not images:
        raise UserError(f"{split.images} holds no class folders with images.")
    return [(path, clean_name(path.relative_to(split.images).parts[0])) for path in images]
