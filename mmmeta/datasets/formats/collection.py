"""COCO's records, gathered from formats that have one label file for each image."""

import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from mmmeta.datasets.formats.class_lists import class_file_in, ordered_names
from mmmeta.datasets.formats.records import Coco, Record, notes_of, tidy
from mmmeta.datasets.images.image_files import READ_SUFFIXES, Size, header, unread_note, walk_files
from mmmeta.datasets.info import Split, clean_name
from mmmeta.datasets.split_names import split_on_the_way
from mmmeta.utils.errors import UserError

_NOT_PHOTOS = ("visualization", "segmentationclass", "segmentationobject")  # drawn copies, and masks


class Collection:
    """A class that `names` lacks is added at its first use."""

    def __init__(self, split: Split, names: Iterable[str] = ()) -> None:
        self.split = split
        self.start = os.path.join(split.images, "")
        self.categories: list[Record] = [{"id": index, "name": name} for index, name in enumerate(names)]
        self.ids = {item["name"]: item["id"] for item in self.categories}
        self.listed = len(self.categories)
        self.images: list[Record] = []
        self.annotations: list[Record] = []
        self.changes: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self.left_out: list[str] = []  # images that a note tells of

    def add_image(self, path: str, stated: Size = (0, 0)) -> Record:
        """Add an image. With no stated size, it was labelled the way up that its EXIF tag asks for."""
        image_header = header(path)
        width, height = stated if all(stated) else image_header.turned or image_header.size
        name = path[len(self.start) :] if path.startswith(self.start) else os.path.abspath(path)
        image: Record = {
            "id": len(self.images),
            "file_name": name,
            "base_name": os.path.basename(path),
            "header": image_header,
        }
        image["width"] = width
        image["height"] = height
        self.images.append(image)
        return image

    def id_of(self, name: str) -> int:
        name = clean_name(name)
        if name not in self.ids:
            self.ids[name] = len(self.categories)
            self.categories.append({"id": self.ids[name], "name": name})
        return self.ids[name]

    def add(
        self, image: Record, category: int, box: list[float] | None, mask: Any = None, **more: Any
    ) -> None:
        """Add an object, or raise a ValueError that names what it wrongly has."""
        item = {"image_id": image["id"], "category_id": category, "bbox": box, "segmentation": mask, **more}
        if not tidy(item, image, self.changes):
            return
        x, y, w, h = item["bbox"]
        if x < 0 or y < 0 or x + w > image["width"] or y + h > image["height"]:
            left = max(x, 0)
            top = max(y, 0)
            w = min(x + w, image["width"]) - left
            h = min(y + h, image["height"]) - top
            item["bbox"], item["area"] = [left, top, w, h], min(item["area"], w * h)
        item["id"] = len(self.annotations) + 1
        self.annotations.append(item)

    def add_box(self, image: Record, category: int, x: float, y: float, w: float, h: float) -> None:
        """Add a plain box. `add` is too slow for a million boxes that need no tidying."""
        if not (0 <= x < x + w <= image["width"] and 0 <= y < y + h <= image["height"]):
            return self.add(image, category, [x, y, w, h])
        self.annotations.append(
            {
                "id": len(self.annotations) + 1,
                "image_id": image["id"],
                "category_id": category,
                "bbox": [x, y, w, h],
                "area": w * h,
                "iscrowd": 0,
                "segmentation": [],
            }
        )

    def note(self, what: str, name: str) -> None:
        self.changes.setdefault(what, []).append(os.path.basename(name))

    def records(self) -> Coco:
        """Return COCO's records. Their `unlisted` are the classes that only this split's labels name."""
        unlisted = sorted(
            self.categories[self.listed :],
            key=lambda item: (len(item["name"]) * item["name"].isdecimal(), item["name"]),
        )
        new_ids = {item["id"]: self.listed + index for index, item in enumerate(unlisted)}
        if unlisted:
            for item in self.annotations:
                item["category_id"] = new_ids.get(item["category_id"], item["category_id"])
        categories = [
            *self.categories[: self.listed],
            *(item | {"id": new_ids[item["id"]]} for item in unlisted),
        ]
        return {
            "info": {},
            "images": self.images,
            "annotations": self.annotations,
            "categories": categories,
            "unlisted": [item["name"] for item in unlisted],
            "left_out": self.left_out,
            "notes": [*self.notes, *notes_of(self.changes)],
        }


def listed_names(root: Path, *more: Path) -> list[str]:
    file = class_file_in([root, *more], "labels.txt")
    return ordered_names(file) if file else []


class Photos:
    """The images under a root, for label files that name theirs loosely or wrongly."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.by_stem = dict[str, list[str]]()
        self.unused = dict[str, None]()
        for path in walk_files(root, READ_SUFFIXES):
            if not any(word in os.path.dirname(path[len(str(root)) :]).lower() for word in _NOT_PHOTOS):
                self.by_stem.setdefault(stem_of(path), []).append(path)
                self.unused[path] = None

    def of(self, label_file: str, named: str) -> str | None:
        """Find a label file's image. The file's own name comes first, since the one inside may be stale."""
        folder = os.path.dirname(label_file)
        name = PureWindowsPath(named).name
        candidates = self.by_stem.get(stem_of(label_file)) or self.by_stem.get(stem_of(name), [])
        for narrows in (
            lambda path: os.path.dirname(path) == folder,
            lambda path: split_on_the_way(path, self.root) == split_on_the_way(label_file, self.root),
            lambda path: os.path.basename(os.path.dirname(path)) == os.path.basename(folder),
            lambda path: os.path.basename(path) == name,
        ):
            candidates = (len(candidates) > 1 and list(filter(narrows, candidates))) or candidates
        if len(candidates) > 1:
            raise UserError(
                f"{label_file} could belong to {candidates[0]} or to {candidates[1]}; rename one."
            )
        if candidates:
            self.unused.pop(candidates[0], None)
        return candidates[0] if candidates else None

    def note_unlabelled(self, collection: Collection, subset: str) -> None:
        """Note the images with no file, which these tools do not write until somebody has looked."""
        for path in self.unused:
            if (split_on_the_way(path, self.root) or "") == subset:
                collection.note("Left out {} image[|s] with no label file", path)
                collection.left_out.append(path)
        collection.notes += unread_note(self.root)


def stem_of(path: str) -> str:
    return clean_name(os.path.splitext(os.path.basename(path))[0])
