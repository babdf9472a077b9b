"""Labelled objects, in the one form of COCO's records that mmdet and pycocotools both read rightly."""

import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from mmmeta.datasets.images.image_files import header
from mmmeta.datasets.info import Split, clean_name, counted
from mmmeta.utils.errors import UserError, first_few

Coco = dict[str, Any]
Record = dict[str, Any]


def checked_records(split: Split, coco: Coco, with_images: bool = True) -> Coco:
    """Return `coco` in order, however it was saved. Its `notes` say what was left out or changed.

    Each `file_name` becomes the path of a file that exists, relative to the split's images.
    """
    path = split.labels
    images = _records(path, coco, "images", {"id": _identifier, "file_name": _text})
    categories = _records(path, coco, "categories", {"id": _whole, "name": _name})
    annotations = _records(path, coco, "annotations", {"image_id": _identifier, "category_id": _whole})
    if any(isinstance(image["id"], str) for image in images):  # pycocotools sorts them
        for records, key in ((images, "id"), (annotations, "image_id")):
            for record in records:
                record[key] = str(record[key])
    known = {
        "image_id": _unique_ids(path, images, "images"),
        "category_id": _unique_ids(path, categories, "categories"),
    }
    for image in images:  # it decides the held-out fifth
        image.pop("header", None)
        image["base_name"] = PureWindowsPath(image["file_name"]).name
    if with_images:
        _locate(split, images)
    for image in images:
        _set_size(split, image)

    by_id = {image["id"]: image for image in images}
    kept = []
    changes = dict[str, list[str]]()
    for index, annotation in enumerate(annotations):
        try:
            unknown = [key for key, ids in known.items() if annotation[key] not in ids]
            if unknown:
                raise ValueError(f"the {unknown[0]} {annotation[unknown[0]]!r}, which the file does not list")
            image = by_id[annotation["image_id"]]
            if not tidy(annotation, image, changes):
                continue
        except ValueError as error:
            raise UserError(f"{path}: annotations[{index}] has {error}.") from error
        if isinstance(annotation.get("id"), int | str):
            annotation["id_in_file"] = annotation["id"]  # by which the report names it
        annotation["id"] = index + 1  # pycocotools scores a match with id 0 as a miss
        kept.append(annotation)
    categories.sort(key=lambda category: category["id"])
    return {
        "info": {},
        "images": images,
        "categories": categories,
        "annotations": kept,
        "notes": notes_of(changes),
    }


def notes_of(changes: dict[str, list[str]]) -> list[str]:
    return [note for what, names in changes.items() for note in counted(what, names)]


def tidy(annotation: Record, image: Record, changes: dict[str, list[str]]) -> bool:
    """Put one annotation in order, and say whether it stays. A ValueError names what it wrongly has."""
    attributes = annotation.get("attributes")
    angle = isinstance(attributes, dict) and attributes.get("rotation")
    if angle:
        _turn(annotation, angle)
        changes.setdefault(
            "Read {} rotated [rectangle as the box around it|rectangles as the boxes around them], in", []
        ).append(image["base_name"])
    reason = _clean(annotation, image)
    if reason:
        changes.setdefault(f"Dropped {{}} annotation[|s] that {reason}, in", []).append(image["base_name"])
    return not reason


def _turn(annotation: Record, degrees: Any) -> None:
    """Turn a rectangle clockwise about its centre. CVAT states it before that turn."""
    try:
        x, y, w, h = map(float, annotation["bbox"])
        angle = math.radians(float(degrees))
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"the rotation {degrees!r} without a valid box") from None
    cos = math.cos(angle)
    sin = math.sin(angle)
    corners = []
    for across, down in ((-w / 2, -h / 2), (w / 2, -h / 2), (w / 2, h / 2), (-w / 2, h / 2)):
        corners += [x + w / 2 + across * cos - down * sin, y + h / 2 + across * sin + down * cos]
    annotation["bbox"] = measure([corners])[0]


def _whole(value: Any) -> int:
    if isinstance(value, int):
        return int(value)
    if not float(value).is_integer():
        raise ValueError
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    return int(float(value))


def _identifier(value: Any) -> int | str:
    if isinstance(value, str) and not value.isdecimal():
        return value
    return _whole(value)


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or b"\0" in value.encode():
        raise ValueError
    return value


def _name(value: Any) -> str:
    return clean_name(_text(str(value) if isinstance(value, int) else value))


def _records(path: Path, coco: Coco, section: str, fields: dict[str, Callable[[Any], Any]]) -> list[Record]:
    if not isinstance(coco.get(section), list):
        raise UserError(f"{path} is not COCO JSON: it has no list of {section}. Export as COCO.")
    for index, record in enumerate(coco[section]):
        for field, convert in fields.items():
            value = record.get(field) if isinstance(record, dict) else None
            try:
                record[field] = convert(value)
            except (TypeError, ValueError) as error:
                raise UserError(
                    f"{path}: {section}[{index}] has no valid {field} (found {value!r})."
                ) from error
    return coco[section]


def _unique_ids(path: Path, records: list[Record], section: str) -> set[int | str]:
    counts = Counter(record["id"] for record in records)
    repeated = [identifier for identifier, count in counts.items() if count > 1]
    if repeated:
        raise UserError(f"{path}: several {section} share the id {first_few(repeated)}.")
    return set(counts)


def _locate(split: Split, images: list[Record]) -> None:
    missing = []
    owners = dict[str, str]()
    for image in images:
        name = image["file_name"].replace("\\", "/")
        located = _find(split.images, name) or _beside_the_labels(split, name)
        if located is None:
            missing.append(name)
        elif owners.setdefault(located, name) != name:
            raise UserError(
                f"{split.labels} lists {owners[located]} and {name}, but {split.images} has only {located}."
            )
        image["file_name"] = located
    if missing:
        raise UserError(f"{split.images} lacks images that {split.labels} lists: {first_few(missing)}.")


def _find(folder: Path, name: str) -> str | None:
    """Find an image by a path from the export's root, the tool's storage, or the labeller's machine."""
    if os.path.isfile(os.path.join(folder, name)) and not os.path.isabs(name):
        return name
    forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name), unquote(name))
    for form in dict.fromkeys(forms):
        parts = [part for part in form.split("/") if part]
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        for candidate in (*tails[:1], f"../{form}" if len(parts) > 1 else "", *tails[1:], form):
            if candidate and os.path.isfile(os.path.join(folder, candidate)):
                return candidate
    return None


def _beside_the_labels(split: Split, name: str) -> str | None:
    """Find an image beside the split's file, or in the `images` there."""
    for folder in (split.labels.parent, split.labels.parent / "images"):
        path = folder / name.rpartition("/")[2]
        if path.is_file():
            return os.path.relpath(path, split.images)
    return None


def _set_size(split: Split, image: Record) -> None:
    if not (image.get("width") and image.get("height")):
        image["header"] = image_header = header(split.images / image["file_name"])
        image["width"], image["height"] = image_header.turned or image_header.size
    try:
        image["width"], image["height"] = _whole(image["width"]), _whole(image["height"])
    except (TypeError, ValueError) as error:
        raise UserError(f"{split.labels}: {image['file_name']} has no valid width and height.") from error


def _clean(annotation: Record, image: Record) -> str | None:
    """Tidy the annotation, and return the reason for dropping it if there is one."""
    mask = annotation["segmentation"] = _mask(annotation.get("segmentation"), image)
    if not annotation.get("bbox") and not mask:
        return "[has|have] neither a box nor a mask"
    box = annotation.get("bbox") or measure(mask)[0]
    try:
        x, y, w, h = map(float, box if isinstance(box, list) else ())
        if not math.isfinite(x + y + w * h):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"the bbox {box}; expected [x, y, w, h]") from None
    x, y, w, h = min(x, x + w), min(y, y + h), abs(w), abs(h)  # a box dragged backwards
    if (w == 0 or h == 0) and mask:
        x, y, w, h = measure(mask)[0]
    if w == 0 or h == 0:
        return "[has|have] a box of no size"
    if x >= image["width"] or y >= image["height"] or x + w <= 0 or y + h <= 0:
        return "[lies outside its|lie outside their] image"
    annotation["bbox"] = [x, y, w, h]
    annotation["iscrowd"] = int(annotation.get("iscrowd") in (1, "1", "true", "True"))
    area = annotation.get("area")
    if not isinstance(area, int | float) or not 0 < area < math.inf:
        annotation["area"] = (mask and measure(mask)[1]) or w * h
    return None


def _mask(mask: Any, image: Record) -> Any:
    """Return polygons of three points or more, or a run-length code of the image's size, or an empty list."""
    size = [image["height"], image["width"]]
    try:
        if isinstance(mask, dict) and mask:
            counts = mask["counts"]
            if mask["size"] == size and (
                isinstance(counts, str) or (min(counts) >= 0 and sum(counts) == math.prod(size))
            ):
                return mask
            raise ValueError
        polygons = mask or []
        if polygons and not isinstance(polygons[0], list):  # one polygon, not in a list
            polygons = [polygons]
        if not all(len(polygon) % 2 == 0 and math.isfinite(sum(polygon)) for polygon in polygons):
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(f"a segmentation that is neither polygons nor RLE of the size {size}") from None
    return [polygon for polygon in polygons if len(polygon) >= 6]


def measure(mask: Any) -> tuple[list[float], float]:
    """Return a mask's box and area."""
    if isinstance(mask, dict):
        from pycocotools import mask as rle

        code = mask if isinstance(mask["counts"], str) else rle.frPyObjects(mask, *mask["size"])
        return rle.toBbox(code).tolist(), float(rle.area(code))
    xs = [x for polygon in mask for x in polygon[0::2]]
    ys = [y for polygon in mask for y in polygon[1::2]]
    area = sum(abs(sum(p[i - 2] * p[i + 1] - p[i] * p[i - 1] for i in range(0, len(p), 2))) / 2 for p in mask)
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)], area
