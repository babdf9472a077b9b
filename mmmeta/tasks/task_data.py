"""What a task learns from: its labels, and how they are read and shown."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from mmmeta.datasets import formats
from mmmeta.datasets.class_labels import describe_classes, list_examples
from mmmeta.datasets.formats.class_lists import class_list_for, is_the_whole_list
from mmmeta.datasets.images.decoding import Decoding, read_image, read_labelled
from mmmeta.datasets.info import IMAGES, OBJECTS, PIXELS, DatasetInfo, Request, Split
from mmmeta.datasets.object_labels import describe_objects, list_objects, renumbered
from mmmeta.datasets.outlines import describe_outlines, patch_of
from mmmeta.datasets.pixel_labels import (
    IGNORED,
    ade20k_classes,
    describe_pixels,
    has_outlines,
    is_ade20k,
    list_pairs,
    read_labels,
    refuse_ade20k_below,
)
from mmmeta.results import Classification, Detections, Result, Segmentation
from mmmeta.utils.errors import UserError

_ADE20K_CLASSES = 150
_SHOWN_SIDE = 480

_CONTEXT = 0.25  # of a box's side, around it

LOCATION_SIDE = 16

Example = tuple[Path, np.ndarray, Result]  # a file, its BGR pixels and its labels, perhaps shrunk together


class LabelledRegion(NamedTuple):
    """One labelled thing: an image, an object or a region."""

    label: int
    pixels: np.ndarray
    location: np.ndarray  # a coarse map of where it lies in its image
    colour: np.ndarray  # its mean


class TaskData(ABC):
    labels: str  # the kind of labels that it learns from
    labels_in_words: str
    other_labels: tuple[str, ...] = ()  # kinds that it can make its own labels from

    def suits(self, labels: str, splits: Sequence[Split]) -> bool:
        """Say whether data with this kind of labels calls for this task, when there is no config."""
        return labels == self.labels

    def find_splits(self, path: Path, chosen: str | None = None) -> list[Split]:
        """Return the splits in a folder or file that this task can learn from, if there are any."""
        for labels in (self.labels, *self.other_labels):
            fit = formats.find(path, labels, chosen)
            if fit:
                return fit[1]
        return []

    @abstractmethod
    def describe(self, request: Request) -> DatasetInfo: ...

    @abstractmethod
    def image_files(self, split: Split) -> list[Path]: ...

    def examples(self, split: Split, info: DatasetInfo, files: Collection[Path]) -> Iterator[Example]:
        for member in split.members:
            yield from self._examples(member, info, files)

    @abstractmethod
    def _examples(self, split: Split, info: DatasetInfo, files: Collection[Path]) -> Iterator[Example]: ...

    @abstractmethod
    def regions(self, pixels: np.ndarray, truth: Any) -> Iterator[LabelledRegion]: ...


class DetectionData(TaskData):
    labels = OBJECTS
    labels_in_words = "objects, not all of them with an outline"

    def describe(self, request: Request) -> DatasetInfo:
        known = request.known
        if known.classes and not request.names:
            return describe_objects(request.splits, known.classes, known.left_out, request.needs_masks)
        return describe_objects(request.splits, tuple(request.names), None, request.needs_masks)

    def image_files(self, split: Split) -> list[Path]:
        return [split.images / image["file_name"] for image in list_objects(split)["images"]]

    def _examples(self, split: Split, info: DatasetInfo, files: Collection[Path]) -> Iterator[Example]:
        """Yield each image shrunk, since a thousand masks of a large photo would fill the memory."""
        coco = list_objects(split)
        shown = {image["id"]: image for image in coco["images"] if split.images / image["file_name"] in files}
        on_shown = [item for item in coco["annotations"] if item["image_id"] in shown and not item["iscrowd"]]
        annotations = renumbered(coco | {"annotations": on_shown}, info.classes)["annotations"]
        decoding = Decoding(range=info.decoding.range)
        for image in shown.values():
            objects = [item for item in annotations if item["image_id"] == image["id"]]
            path = split.images / image["file_name"]
            size = (image["width"], image["height"])
            factor = min(1, _SHOWN_SIDE / max(size))
            small_size = (max(1, round(size[0] * factor)), max(1, round(size[1] * factor)))
            pixels = read_labelled(path, size, info.as_stored, decoding)
            pixels = cv2.resize(pixels, small_size, interpolation=cv2.INTER_AREA)
            boxes = np.array([item["bbox"] for item in objects]).reshape(-1, 4) * factor
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([item["category_id"] - 1 for item in objects], dtype=int)
            masks = _shrunk_masks(objects, size, small_size, factor)
            yield path, pixels, Detections(boxes, np.ones(len(boxes)), labels, masks, info.classes)

    def regions(self, pixels: np.ndarray, truth: Detections) -> Iterator[LabelledRegion]:
        height, width = pixels.shape[:2]
        for box, label in zip(truth.boxes, truth.labels, strict=True):
            margin = _CONTEXT * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
            left, top, right, bottom = (box + margin).round().clip(0, [width, height] * 2).astype(int)
            if min(right - left, bottom - top) >= 4:
                location = np.zeros((LOCATION_SIDE, LOCATION_SIDE))
                x, y = (
                    ((box[:2] + box[2:]) / 2 / (width, height) * LOCATION_SIDE)
                    .clip(0, LOCATION_SIDE - 1)
                    .astype(int)
                )
                location[y, x] = 1
                crop = pixels[top:bottom, left:right]
                yield LabelledRegion(int(label), crop, cv2.blur(location, (5, 5)), crop.mean((0, 1)))


class InstanceSegmentationData(DetectionData):
    labels_in_words = "objects with outlines"

    def suits(self, labels: str, splits: Sequence[Split]) -> bool:
        """Say whether every object for training and validation has an outline."""
        if labels != OBJECTS:
            return False
        annotations = [item for split in splits[:2] for item in formats.read(split, OBJECTS)["annotations"]]
        objects = [item for item in annotations if not item["iscrowd"]]
        return bool(objects) and all(item["segmentation"] for item in objects)


class SemanticSegmentationData(TaskData):
    labels = PIXELS
    labels_in_words = "a class for each pixel"
    other_labels = (OBJECTS,)

    def describe(self, request: Request) -> DatasetInfo:
        splits = request.splits
        known = request.known
        if has_outlines(splits[0]):
            return describe_outlines(splits, tuple(request.names), known.classes, known.left_out)
        # A stored model may have taken each whole line of the class list for a name. It keeps those names.
        has_plain_codes = known.codes == tuple(range(len(known.classes)))
        keeps_its_names = has_plain_codes and is_the_whole_list(request.root, known.classes)
        listed = class_list_for([] if keeps_its_names else _folders_for_a_list(request), request.names)
        was_ade20k = not known.codes and len(known.classes) == _ADE20K_CLASSES
        if not listed and not keeps_its_names and (is_ade20k(request.root) or was_ade20k):
            return _describe_ade20k(request)
        if not listed and not request.is_the_models_data:
            refuse_ade20k_below(request.root)
        return describe_pixels(splits, listed, known, request.is_the_models_data and not request.names)

    def image_files(self, split: Split) -> list[Path]:
        return [path for path, _ in list_pairs(split)]

    def _examples(self, split: Split, info: DatasetInfo, files: Collection[Path]) -> Iterator[Example]:
        decoding = Decoding(range=info.decoding.range)
        for path, label_map in [pair for pair in list_pairs(split) if pair[0] in files]:
            labels = read_labels(label_map, split.codes or info.codes)
            size = (labels.shape[1], labels.shape[0])
            pixels = read_labelled(path, size, info.as_stored, decoding)
            yield path, pixels, Segmentation(labels, info.classes)

    def regions(self, pixels: np.ndarray, truth: Segmentation) -> Iterator[LabelledRegion]:
        """Yield each class's region, which is seen by the shape of its largest part."""
        for label in np.unique(truth.labels[truth.labels != IGNORED]).tolist():
            region = (truth.labels == label).astype(np.uint8)
            parts = cv2.connectedComponentsWithStats(region)[2][1:]
            left, top, width, height, _ = parts[parts[:, -1].argmax()]
            shape = np.pad(region[top : top + height, left : left + width], max(width, height) // 4) * 255
            location = cv2.resize(
                region.astype(np.float32), (LOCATION_SIDE, LOCATION_SIDE), interpolation=cv2.INTER_AREA
            )
            yield LabelledRegion(
                label,
                np.dstack([cv2.resize(shape, (64, 64))] * 3),
                location / location.sum(),
                np.array(cv2.mean(pixels, region)[:3]),
            )


class ClassificationData(TaskData):
    labels = IMAGES
    labels_in_words = "a class for each image"

    def describe(self, request: Request) -> DatasetInfo:
        if request.names:
            raise UserError(
                "--classes is for objects and label maps. Here the folders' names are the classes."
            )
        return describe_classes(request.splits, request.known.classes)

    def image_files(self, split: Split) -> list[Path]:
        return [path for path, _ in list_examples(split)]

    def _examples(self, split: Split, info: DatasetInfo, files: Collection[Path]) -> Iterator[Example]:
        for path, name in [example for example in list_examples(split) if example[0] in files]:
            pixels = read_image(path, Decoding(range=info.decoding.range))
            yield path, pixels, Classification(np.array(info.classes) == name, info.classes)

    def regions(self, pixels: np.ndarray, truth: Classification) -> Iterator[LabelledRegion]:
        yield LabelledRegion(
            int(truth.scores.argmax()), pixels, np.ones((LOCATION_SIDE, LOCATION_SIDE)), pixels.mean((0, 1))
        )


def evenly_spaced(items: list[Any], count: int) -> list[Any]:
    """Return up to `count` of them, from the whole length of the list."""
    taken = min(count, len(items))
    return [items[index * len(items) // taken] for index in range(taken)]


def _shrunk_masks(
    objects: Sequence[Any], size: tuple[int, int], small_size: tuple[int, int], factor: float
) -> np.ndarray:
    masks = np.zeros((len(objects), *small_size[::-1]), bool)
    for mask, item in zip(masks, objects, strict=True):
        outline = item["segmentation"]
        if isinstance(outline, dict):  # a run-length code, which is stored by columns
            by_columns = patch_of(outline, size)[1].view(np.uint8).T
            mask[:] = cv2.resize(by_columns, small_size[::-1]).T
        elif outline:
            polygons = [np.multiply(polygon, factor).tolist() for polygon in outline]
            window, patch = patch_of(polygons, small_size)
            mask[window] = patch
    return masks


def _folders_for_a_list(request: Request) -> list[Path]:
    """Return the root, and each folder from there down to a split's label maps."""
    folders = [request.root]
    for split in request.splits:
        folders += [
            split.labels,
            *(folder for folder in split.labels.parents if request.root in folder.parents),
        ]
    return folders


def _describe_ade20k(request: Request) -> DatasetInfo:
    """Leave it to mmseg's own data set. Only `inspect` opens its 20,000 label maps."""
    if request.is_thorough:
        return describe_pixels(request.splits, ade20k_classes(), request.known, ignored=0)
    for split in request.splits:
        list_pairs(split)  # which checks that images and label maps pair up
    return DatasetInfo(tuple(ade20k_classes()), stock_dataset="ADE20KDataset")
