"""labelme: one JSON file of shapes for each image."""

import base64
import io
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmmeta.datasets.formats.collection import Collection, Photos, listed_names, stem_of
from mmmeta.datasets.formats.layouts import glance, named_splits, start_of
from mmmeta.datasets.formats.records import Coco, Record
from mmmeta.datasets.images.image_files import walk_files
from mmmeta.datasets.info import Split
from mmmeta.datasets.split_names import in_subset, split_on_the_way
from mmmeta.utils.errors import UserError

_NO_AREA = ("line", "linestrip", "point", "points")
_ROTATED = ("rotation", "oriented_rectangle")
_CIRCLE_CORNERS = 64

Shape = dict[str, Any]


def is_labelme(file: Path | str) -> bool:
    start = start_of(file).replace(b"\0", b"")  # it may be UTF-16
    return any(key in start for key in (b'"shapes"', b'"imagePath"', b'"imageData"'))


def find(root: Path) -> list[Split]:
    subsets = {split_on_the_way(str(file), root) for file in glance(root, ".json") if is_labelme(file)}
    return named_splits({split: (root, root, split or "") for split in subsets})


def read(split: Split) -> Coco:
    root = split.labels
    photos = Photos(split.labels)
    files = [
        file for file in walk_files(root, (".json",)) if stem_of(file) in photos.by_stem or is_labelme(file)
    ]
    files = in_subset(files, root, split.subset)
    above = [root.parent] if (root.parent / "labels.txt").is_file() else []
    collection = Collection(split, listed_names(root, *above))
    rectangles = []
    for file in files:
        try:
            content = json.loads(Path(file).read_bytes())
            stated = (int(content.get("imageWidth") or 0), int(content.get("imageHeight") or 0))
            image = collection.add_image(_image_of(file, content, photos), stated)
            for shapes in _objects(content["shapes"], collection, file):
                count = len(collection.annotations)
                collection.add(image, collection.id_of(str(shapes[0]["label"])), None, _mask(shapes, image))
                if all(shape.get("shape_type") == "rectangle" for shape in shapes):
                    rectangles += collection.annotations[count:]
        except UserError:
            raise
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            IndexError,
            OverflowError,
            RecursionError,
        ) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UserError(f"cannot read {file} as labelme's JSON: {reason}.") from error
    if len(rectangles) == len(collection.annotations):  # among outlines, a rectangle is an outline too
        for item in rectangles:
            item["segmentation"] = []
    photos.note_unlabelled(collection, split.subset)
    return collection.records()


def _image_of(file: str, content: dict[str, Any], photos: Photos) -> str:
    named = str(content.get("imagePath") or "").replace("\\", "/")
    stated = os.path.normpath(os.path.join(os.path.dirname(file), named))
    photo = photos.of(file, named) or (stated if os.path.isfile(stated) else None)
    if photo:
        return photo
    if content.get("imageData"):
        return file
    raise UserError(f"the image of {file}, {named}, is not there.")


def _objects(shapes: list[Shape], collection: Collection, file: str) -> list[list[Shape]]:
    groups: dict[object, list[Shape]] = {}
    for index, shape in enumerate(shapes):
        form = shape.get("shape_type") or "polygon"
        if form in _ROTATED:
            raise UserError(
                f"{file} holds rotated boxes, which mmmeta cannot train on. Export plain boxes or polygons."
            )
        if form in _NO_AREA or (form == "polygon" and len(shape["points"]) < 3):
            collection.note("Dropped {} [line or point|lines and points] with no area, in", file)
        elif not isinstance(shape["label"], str | int) or not str(shape["label"]).strip():
            raise ValueError(f"shape {index} has no label")
        elif shape["label"] != "__ignore__":
            key = index if shape.get("group_id") is None else (shape["label"], shape["group_id"])
            groups.setdefault(key, []).append(shape)
    return list(groups.values())


def _mask(shapes: list[Shape], image: Record) -> Any:
    polygons = [_polygon(shape) for shape in shapes if shape.get("shape_type") != "mask"]
    if len(polygons) == len(shapes):
        return polygons
    from pycocotools import mask as rle

    height = image["height"]
    width = image["width"]
    canvas = Image.new("L", (width, height))
    for shape in shapes:
        if shape.get("shape_type") != "mask":
            continue
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"]))) as picture:
            patch = Image.fromarray(np.asarray(picture.convert("L")) > 0)
        left, top = (int(min(values)) for values in zip(*shape["points"], strict=True))
        canvas.paste(1, (left, top), patch)
    parts = [
        rle.encode(np.asfortranarray(canvas)),
        *(rle.frPyObjects(polygons, height, width) if polygons else ()),
    ]
    return {"size": [height, width], "counts": rle.merge(parts)["counts"].decode()}


def _polygon(shape: Shape) -> list[float]:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    form = shape.get("shape_type") or "polygon"
    if not all(math.isfinite(x + y) for x, y in points):
        raise ValueError("a point is not a number")
    if form == "rectangle":
        (x1, x2), (y1, y2) = ((min(values), max(values)) for values in zip(*points, strict=True))
        points = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    elif form == "circle":
        x, y = points[0]
        radius = math.dist(*points)
        angles = [math.tau * step / _CIRCLE_CORNERS for step in range(_CIRCLE_CORNERS)]
        points = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
    elif form != "polygon":
        raise ValueError(f"the shape_type {form!r} is unknown")
    return [value for point in points for value in point]
