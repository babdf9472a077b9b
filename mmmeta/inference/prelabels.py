"""--format: detections as a data set, to be corrected in a labelling tool."""

import io
import json
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from mmmeta.data.images import header
from mmmeta.inference.growing import Growing
from mmmeta.results import Detections
from mmmeta.saving import Folder

_COPIED = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",)}  # every tool reads these


def copy_name(path: Path, name: Path) -> str:
    """In one folder, as the tools want it. An image that is not copied as it is becomes a PNG."""
    suffix = name.suffix.lower() if any(path.suffix.lower() in own for own in _COPIED.values()) else ".png"
    return "__".join(name.with_suffix(suffix).parts)


class DataSet:
    IMAGES = "images"
    FILES: tuple[str, ...] = ()

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        self.out = out
        self.growing: list[Growing] = []

    @classmethod
    def names(cls, copies: Iterable[str]) -> list[str]:
        return [*cls.FILES, *(name for copy in copies for name in cls._of_image(copy))]

    @classmethod
    def _of_image(cls, copy: str) -> list[str]:
        return [f"{cls.IMAGES}/{copy}"]

    def add(self, copy: str, source: Path | None, pixels: np.ndarray, found: Detections) -> None:
        """`pixels` are RGB. A photo with an EXIF turn is saved upright, since tools differ on that tag."""
        own = header(source) if source else None
        if source and own and own.turned is None and Path(copy).suffix.lower() in _COPIED.get(own.format, ()):
            content = source.read_bytes()
        else:
            kind = "PNG" if copy.lower().endswith(".png") else "JPEG"
            Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, quality=95)
            content = buffer.getvalue()
        self.out.write(self._of_image(copy)[0], content)
        height, width = pixels.shape[:2]
        boxes = found.boxes.astype(float).clip(0, [width, height] * 2)
        masks = found._patches
        objects = [
            (
                label,
                box,
                None
                if masks is None
                else masks.items[place].outlines() or [box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)],
            )
            for place, (label, box) in enumerate(zip(found.labels.tolist(), boxes, strict=True))
            if (box[2:] - box[:2]).min() >= 0.5
        ]
        self._label(copy, (width, height), objects)

    def _label(self, copy: str, size: tuple[int, int], objects: list["_Object"]) -> None:
        raise NotImplementedError


_Object = tuple[int, np.ndarray, list[np.ndarray] | None]  # a label, a box's corners, and a mask's polygons


class Coco(DataSet):
    FILES = ("annotations.json",)

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        super().__init__(out, classes, category_ids)
        is_usable = len(set(category_ids)) == len(classes) and min(category_ids) > 0  # CVAT takes 0 for none
        self.ids = category_ids if is_usable else range(1, len(classes) + 1)
        categories = [
            {"id": own, "name": name, "supercategory": ""}
            for own, name in zip(self.ids, classes, strict=True)
        ]
        head = json.dumps(
            {"info": {"description": "Model-labelled by mmmeta"}, "licenses": [], "categories": categories}
        )
        frame = [f'{head[:-1]},\n"images": [\n', '\n],\n"annotations": [\n', "\n]}\n"]
        self.growing, self.image_ids, self.object_ids = (
            [Growing(out, self.FILES[0], frame, ",\n")],
            count(1),
            count(1),
        )

    def _label(self, copy: str, size: tuple[int, int], objects: list[_Object]) -> None:
        image = {"id": next(self.image_ids), "file_name": copy, "width": size[0], "height": size[1]}
        self.growing[0].add(json.dumps(image))
        for label, box, polygons in objects:
            sides = box[2:] - box[:2]
            record = {
                "id": next(self.object_ids),
                "image_id": image["id"],
                "category_id": self.ids[label],
                "iscrowd": 0,
            }
            record |= {
                "bbox": np.round([*box[:2], *sides], 2).tolist(),
                "area": round(_area(polygons) or sides.prod(), 2),
            }
            outline = [polygon.flatten().round(2).tolist() for polygon in polygons or ()]
            self.growing[0].add(json.dumps(record | {"segmentation": outline}), 1)


def _area(polygons: list[np.ndarray] | None) -> float:
    import cv2

    return sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons or ())


class Yolo(DataSet):
    """CVAT needs a split's folder, and Label Studio images/ beside labels/ and classes.txt. This is both."""

    IMAGES = "train/images"
    FILES = ("data.yaml", "train/classes.txt")

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        super().__init__(out, classes, category_ids)
        settings = {"path": ".", "train": self.IMAGES, "names": dict(enumerate(classes))}
        out.write(
            "data.yaml",
            "# Model-labelled by mmmeta\n" + yaml.safe_dump(settings, allow_unicode=True, sort_keys=False),
        )
        out.write("train/classes.txt", class_list(classes))

    @classmethod
    def _of_image(cls, copy: str) -> list[str]:
        return [*super()._of_image(copy), f"train/labels/{Path(copy).stem}.txt"]

    def _label(self, copy: str, size: tuple[int, int], objects: list[_Object]) -> None:
        lines = []
        for label, box, polygons in objects:  # a line holds one polygon, so a mask keeps its largest part
            points = polygons[0] if polygons else np.array([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
            lines.append(
                " ".join([str(label), *(f"{value:.6f}" for value in (points / size).flatten())]) + "\n"
            )
        self.out.write(self._of_image(copy)[1], "".join(lines))


FORMATS: dict[str, type[DataSet]] = {"coco": Coco, "yolo": Yolo}


def class_list(classes: Sequence[str]) -> str:
    return "".join(" ".join(name.split()) + "\n" for name in classes)
