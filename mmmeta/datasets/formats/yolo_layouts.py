"""Find a YOLO data set's images and names. The paths in its data.yaml are often another machine's."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mmmeta.datasets.formats.class_lists import class_file_in, ordered_names
from mmmeta.datasets.formats.layouts import (
    IMAGE_FOLDERS,
    entries,
    folders_named,
    has_images,
    read_text,
    split_folders,
    subfolders,
)
from mmmeta.datasets.images.image_files import READ_SUFFIXES, walk_files
from mmmeta.datasets.info import clean_name
from mmmeta.datasets.split_names import split_named, splits_among, whole_split_name
from mmmeta.utils.errors import UserError, first_few

YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAML = ("data", "dataset")
_TOOLS_LISTS = ("obj.names", "_darknet.labels")


@dataclass
class Layout:
    root: Path
    settings: dict[str, Any] = field(default_factory=dict)  # the data.yaml
    sources: dict[str | None, list[Path]] = field(default_factory=dict)  # each split's folders and lists
    notes: list[str] = field(default_factory=list)

    def images(self, split: str | None) -> Iterator[str]:
        # No split, in a set that has splits, means all images: a stored run may have merged them.
        every_source = [source for sources in self.sources.values() for source in sources]
        for source in self.sources.get(split, () if split else sorted(every_source)):
            if source.is_dir():
                yield from walk_files(source, READ_SUFFIXES)
                continue
            for line in filter(None, map(str.strip, read_text(source).splitlines())):
                path = _resolve(line, source.parent, self.root)
                if path is None:
                    raise UserError(f"{source} lists the image {line}, which is not there.")
                yield str(path)

    def names_for(self, label_folder: Path, image_folder: Path) -> list[str]:
        """Return the list of names that belongs to the labels in a folder."""
        nearby = [*_up_to(label_folder, self.root), *_up_to(image_folder, self.root)]
        file = _list_in(sorted(nearby, key=lambda folder: -len(folder.parts)))
        names = ordered_names(file) if file else []
        usual = self.names()
        has_moved = any(name in usual and usual.index(name) != label for label, name in enumerate(names))
        if has_moved and "names" in self.settings:
            raise UserError(
                f"{file} and the data.yaml of {self.root} list the classes in different orders. "
                "Correct or "
                "delete the one that the labels do not follow."
            )
        if not names or "names" in self.settings:
            return usual
        # Two lists of one set may spell a name differently.
        respelt = [
            known if name not in usual and _is_respelt(name, known) else name
            for name, known in zip(names, usual, strict=False)
        ]
        return respelt + names[len(usual) :]

    def names(self) -> list[str]:
        """Return the classes of the whole set: those of its data.yaml, or of the training split's list."""
        if "names" in self.settings:
            return _yaml_names(self.settings["names"], self.root)
        folders = [self.root]
        for split in ("train", None, "val"):
            for source in filter(Path.is_dir, self.sources.get(split, ())):
                nearby = [source, source.parent, *map(Path, label_folders(str(source)))]
                folders += [folder for folder in nearby if folder.is_relative_to(self.root)]
        file = _list_in(folders)
        return ordered_names(file) if file else []


def _up_to(folder: Path, root: Path) -> list[Path]:
    return [path for path in (folder, *folder.parents) if path.is_relative_to(root)]


def _list_in(folders: list[Path]) -> Path | None:
    return class_file_in(folders, *_TOOLS_LISTS, "labels.txt")


def _is_respelt(name: str, known: str) -> bool:
    """Say whether two names differ only in case, accents and the marks between their words."""
    plain = [unicodedata.normalize("NFKD", text).casefold() for text in (name, known)]
    return len({"".join(filter(str.isalnum, text)) for text in plain}) == 1


def yaml_in(root: Path) -> Path | None:
    files = [path for path in entries(root) if path.suffix.lower() in YAML_SUFFIXES and path.is_file()]
    usual = [
        path for path in files if path.stem.lower() in _USUAL_YAML and _sets(path, "names|nc|task|kpt_shape")
    ]
    files = usual or [path for path in files if _sets(path, "names|nc")]
    if len(files) > 1:
        raise UserError(
            f"{root} has several YOLO settings: {first_few([f.name for f in files])}. Give one as --data."
        )
    return files[0] if files else None


def _sets(file: Path, keys: str) -> bool:
    return bool(re.search(rf"(^|[\r\n,])\W*({keys})\W*:".encode(), file.read_bytes()))


def layout_of(root_or_file: Path) -> Layout:
    """Return the layout of a data.yaml, or of the root of a set that has none."""
    if root_or_file.is_dir():
        return Layout(root_or_file, sources=_discover(root_or_file))
    layout = Layout(root_or_file.parent, _read_yaml(root_or_file))
    sources = layout.sources
    sources |= _stated_sources(root_or_file, layout.settings)
    for split in ("val", "test"):
        if split in sources and sources[split] == sources.get("train"):
            del sources[split]
            layout.notes.append(
                f"{root_or_file} points {split} at the training images, which is not followed."
            )
    if sources.get("test") == sources.get("val"):
        sources.pop("test", None)
    stated = [path for paths in sources.values() for path in paths]
    for other, paths in _discover(layout.root).items():
        is_new = other not in sources and not any(path in stated for path in paths)
        if is_new and (other or not stated):
            sources[other] = paths
    return layout


def _stated_sources(file: Path, settings: dict[str, Any]) -> dict[str | None, list[Path]]:
    """Return each split's paths. One whose paths are all missing is left out, as Roboflow lists such."""
    base = file.parent / str(settings.get("path", "")).replace("\\", "/")
    sources: dict[str | None, list[Path]] = {}
    for key, split in splits_among(settings).items():
        value = settings[key]
        written = [item for item in (value if isinstance(value, list) else [value]) if item]
        resolved = [_resolve(str(item), base, file.parent) for item in written]
        if any(resolved) and not all(resolved):
            raise UserError(f"{file} names {written[resolved.index(None)]} for {key}, which is not there.")
        if any(resolved):
            sources[split] = [path for path in resolved if path]
    return sources


def label_folders(images: str) -> list[str]:
    """Return the places where the labels of a folder of images may be, the likeliest first."""
    parts = images.split(os.sep)
    folders = []
    for index, part in reversed(list(enumerate(parts))):
        if part.lower() in IMAGE_FOLDERS:
            names = ["labels", "Labels", "labelTxt"]
        elif whole_split_name(part) and re.search("images|imgs", part):  # train_images beside train_labels
            names = [re.sub("images|imgs", "labels", part)]
        else:
            continue
        folders = [os.sep.join([*parts[:index], name, *parts[index + 1 :]]) for name in names]
        break
    return [*folders, images]


class LabelFiles:
    """Each image's text file, from one listing of each folder."""

    def __init__(self) -> None:
        self.listing = cache(self._listing)
        self.listed: list[dict[str, str]] = []

    def of(self, image: str) -> str | None:
        folder, name = os.path.split(image)
        return self.listing(folder).get(clean_name(os.path.splitext(name)[0]))

    def _listing(self, images: str) -> dict[str, str]:
        for folder in filter(os.path.isdir, label_folders(images)):
            names = [name for name in os.listdir(folder) if name.lower().endswith(".txt") and name[0] != "."]
            files = {clean_name(name[:-4]): os.path.join(folder, name) for name in names}
            if files:
                self.listed.append(files)
                return files
        return {}


def _discover(root: Path) -> dict[str | None, list[Path]]:
    texts = {
        path.stem: path for path in entries(root) if path.suffix == ".txt" and whole_split_name(path.stem)
    }
    lists: dict[str | None, list[Path]] = {
        split: [texts[stem]] for stem, split in splits_among(texts).items()
    }
    from_cvat = [path for path in subfolders(root) if re.fullmatch(r"obj_\w+_data", path.name)]
    folders = {split_named(path.name): path for path in from_cvat}
    for split, folder in split_folders(root).items():
        folders[split] = next(iter(folders_named(folder, IMAGE_FOLDERS)), folder)
    if not folders:
        for folder in folders_named(root, IMAGE_FOLDERS)[:1]:
            folders = {split: inner for split, inner in split_folders(folder).items()} or {None: folder}
    if len(lists) > max(len(folders), 1):
        return lists
    return {split: [folder] for split, folder in (folders or {None: root}).items() if has_images(folder)}


def _resolve(written: str, base: Path, root: Path) -> Path | None:
    """Return the path as it is written, if it exists, or else its longest end that lies under the root."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
    # The end must still say which split it is: a missing test/images is not images.
    last = max((at for at, part in enumerate(parts) if whole_split_name(part)), default=len(parts) - 1)
    ends = [parts[start:] for start in range(last + 1) if ".." not in parts[start:]]
    candidates = [os.path.join(base, written.replace("\\", "/")), *(os.path.join(root, *end) for end in ends)]
    return next((Path(os.path.normpath(path)) for path in candidates if os.path.exists(path)), None)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(path), yaml.BaseLoader)  # all is text, even a class called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"cannot read {path} as YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a YOLO data.yaml: expected keys such as train and names.")
    return settings


def _yaml_names(names: Any, root: Path) -> list[str]:
    if isinstance(names, dict) and names and all(key.isdecimal() and int(key) < 100_000 for key in names):
        numbered = {int(key): name for key, name in names.items()}
        names = [numbered.get(number, str(number)) for number in range(max(numbered) + 1)]
    if not (isinstance(names, list) and all(isinstance(name, str) and name.strip() for name in names)):
        raise UserError(
            f"the names in the data.yaml of {root} must be a list, or a map from 0, 1, 2 and so on."
        )
    return list(map(clean_name, names))
