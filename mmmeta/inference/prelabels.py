"""--format: detections as a data set, to be corrected in a labelling tool."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml
from PIL import Image

from mmmeta.datasets.checks.prelabels import copy_stem
from mmmeta.datasets.images.image_files import Size, header
from mmmeta.inference.spool import Spool, write_json
from mmmeta.results import Detections
from mmmeta.utils.coco_records import coco_records
from mmmeta.utils.cropped_masks import joined
from mmmeta.utils.log import note
from mmmeta.utils.saving import Folder

_COPIED = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",)}  # every tool reads these
_CREDIT = "Model-labelled by mmmeta"

Polygons = list[np.ndarray]  # N x 2 points for each part of a mask


def copy_name(path: Path, name: Path) -> str:
    """Name an image's copy. One that is not copied as it is becomes a PNG."""
    is_copied = any(path.suffix.lower() in suffixes for suffixes in _COPIED.values())
    return copy_stem(name) + (name.suffix.lower() if is_copied else ".png")


class DataSet(ABC):
    IMAGES = "images"
    FILES: tuple[str, ...] = ()

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        self.out = out

    @classmethod
    def names(cls, copies: Iterable[str]) -> list[str]:
        """Return all the files of a data set with these images."""
        return [*cls.FILES, *(name for copy in copies for name in cls._files_of(copy))]

    @classmethod
    def frames_there(cls, out: Folder, videos: Iterable[str]) -> set[str]:
        """Return the copies of these videos' frames that have an image or a label in `out` already."""
        stems = {Path(copy).stem for copy in videos}
        folders = [(out.path / name).parent for name in cls._files_of("any")] if stems else []
        files = [path for folder in folders for path in folder.glob("*.frame*")]
        return {f"{path.stem}.jpg" for path in files if path.stem.rpartition(".frame")[0] in stems}

    @classmethod
    def _files_of(cls, copy: str) -> list[str]:
        return [f"{cls.IMAGES}/{copy}"]

    def add(self, copy: str, source: Path | None, pixels: np.ndarray, detections: Detections) -> None:
        """Add an image of RGB `pixels`. A video's frame has no `source`."""
        self.out.write(self._files_of(copy)[0], _image_bytes(copy, source, pixels))
        height, width = pixels.shape[:2]
        boxes = detections.boxes.astype(float).clip(0, [width, height, width, height])
        has_area = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 0.5
        boxes = boxes[has_area]
        kept = detections[has_area]
        masks = kept.patches
        outlines: list[Polygons] = [[] for _ in boxes]
        if masks is not None:
            outlines = [
                patch.outlines() or _outline_of(box) for patch, box in zip(masks.items, boxes, strict=True)
            ]
        self._add_labels(copy, (width, height), kept.labels.tolist(), boxes, outlines)

    def save(self) -> None:  # noqa: B027
        """Bring up to date the files that cover all images."""

    def close(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _add_labels(
        self, copy: str, size: Size, labels: list[int], boxes: np.ndarray, outlines: list[Polygons]
    ) -> None: ...


class Coco(DataSet):
    FILES = ("annotations.json",)

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        super().__init__(out, classes, category_ids)
        are_usable = len(set(category_ids)) == len(classes) and min(category_ids) >= 0
        self.ids = category_ids if are_usable else range(1, len(classes) + 1)
        if 0 in self.ids:
            note("A class has the id 0, as in the training data. CVAT may drop it: use --format yolo there.")
        self.classes = classes
        self.images = Spool()
        self.annotations = Spool()
        self.image_count = 0
        self.object_count = 0

    def _add_labels(
        self, copy: str, size: Size, labels: list[int], boxes: np.ndarray, outlines: list[Polygons]
    ) -> None:
        self.image_count += 1
        self.images.append({"id": self.image_count, "file_name": copy, "width": size[0], "height": size[1]})
        records = coco_records(
            boxes,
            category_id=[self.ids[label] for label in labels],
            area=[round(_area(box, polygons), 2) for box, polygons in zip(boxes, outlines, strict=True)],
            segmentation=[[part.flatten().round(2).tolist() for part in polygons] for polygons in outlines],
        )
        for record in records:
            self.object_count += 1
            self.annotations.append(
                {"id": self.object_count, "image_id": self.image_count, "iscrowd": 0, **record}
            )

    def save(self) -> None:
        categories = [
            {"id": category_id, "name": name, "supercategory": ""}
            for category_id, name in zip(self.ids, self.classes, strict=True)
        ]
        content = {
            "info": {"description": _CREDIT},
            "licenses": [],
            "categories": categories,
            "images": self.images.as_json(),
            "annotations": self.annotations.as_json(),
        }
        write_json(self.out, self.FILES[0], content)

    def close(self) -> None:
        self.images.close()
        self.annotations.close()


class Yolo(DataSet):
    """CVAT needs a split's folder, and Label Studio images/ beside labels/ and classes.txt. This is both."""

    IMAGES = "train/images"
    FILES = ("data.yaml", "train/classes.txt")

    def __init__(self, out: Folder, classes: Sequence[str], category_ids: Sequence[int]) -> None:
        super().__init__(out, classes, category_ids)
        self.classes = classes

    def save(self) -> None:
        # Ultralytics needs a `val`, and takes an empty `path` for the file's own folder.
        settings = {
            "path": "",
            "train": self.IMAGES,
            "val": self.IMAGES,
            "names": dict(enumerate(self.classes)),
        }
        text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
        self.out.write("data.yaml", f"# {_CREDIT}\n{text}")
        self.out.write("train/classes.txt", class_list(self.classes))

    @classmethod
    def _files_of(cls, copy: str) -> list[str]:
        return [*super()._files_of(copy), f"train/labels/{Path(copy).stem}.txt"]

    def _add_labels(
        self, copy: str, size: Size, labels: list[int], boxes: np.ndarray, outlines: list[Polygons]
    ) -> None:
        lines = []
        for label, box, polygons in zip(labels, boxes, outlines, strict=True):
            centre_and_size = np.array([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
            points = joined(polygons) if polygons else centre_and_size
            numbers = " ".join(f"{value:.6f}" for value in (points / size).flatten())
            lines.append(f"{label} {numbers}\n")
        self.out.write(self._files_of(copy)[1], "".join(lines))


FORMATS: dict[str, type[DataSet]] = {"coco": Coco, "yolo": Yolo}


def class_list(classes: Sequence[str]) -> str:
    return "".join(" ".join(name.split()) + "\n" for name in classes)


def _image_bytes(copy: str, source: Path | None, pixels: np.ndarray) -> bytes:
    """Return a copy's bytes. A photo with an EXIF rotation is saved upright, since tools differ on it."""
    suffix = Path(copy).suffix.lower()
    if source:
        source_header = header(source)
        if source_header.turned is None and suffix in _COPIED.get(source_header.format, ()):
            return source.read_bytes()
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG" if suffix == ".png" else "JPEG", quality=95)
    return content.getvalue()


def _outline_of(box: np.ndarray) -> Polygons:
    x1, y1, x2, y2 = box
    return [np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])]


def _area(box: np.ndarray, polygons: Polygons) -> float:
    mask_area = sum(cv2.contourArea(polygon.astype(np.float32)) for polygon in polygons)
    return float(mask_area or (box[2:] - box[:2]).prod())
