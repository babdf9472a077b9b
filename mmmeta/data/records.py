"""Labelled objects, in the one form of COCO's records that mmdet and pycocotools both read rightly."""

import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from mmmeta.data.description import Split, clean_name, counted
from mmmeta.data.images import header
from mmmeta.errors import UserError, first_few

Coco = dict[str, Any]
Record = dict[str, Any]


def checked_records(split: Split, coco: Coco, with_images: bool = True) -> Coco:
    """`coco` in order, however it was saved. Its `notes` say what was left out or changed.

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
        image["own_name"] = PureWindowsPath(image["file_name"]).name
    if with_images:
        _locate(split, images)
    for image in images:
        _set_size(split, image)

    by_id, kept, changes = {image["id"]: image for image in images}, [], dict[str, list[str]]()
    for index, annotation in enumerate(annotations):
        try:
            if unknown := [key for key, ids in known.items() if annotation[key] not in ids]:
                raise ValueError(f"the {unknown[0]} {annotation[unknown[0]]!r}, which the file does not list")
            image = by_id[annotation["image_id"]]
            if not tidy(annotation, image, changes):
                continue
        except ValueError as error:
            raise UserError(f"{path}: annotations[{index}] has {error}.") from error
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
    if angle := isinstance(attributes, dict) and attributes.get("rotation"):
        _turn(annotation, angle)
        changes.setdefault("Read {} rotated rectangles as the boxes around them, in", []).append(
            image["own_name"]
        )
    if reason := _clean(annotation, image):
        changes.setdefault(f"Dropped {{}} annotations that {reason}, in", []).append(image["own_name"])
    return not reason


def _turn(annotation: Record, degrees: Any) -> None:
    """CVAT states the rectangle before its turn, which is clockwise about its centre."""
    try:
        (x, y, w, h), angle = map(float, annotation["bbox"]), math.radians(float(degrees))
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"the rotation {degrees!r} without a valid box") from None
    cos, sin, corners = math.cos(angle), math.sin(angle), []
    for across, down in ((-w / 2, -h / 2), (w / 2, -h / 2), (w / 2, h / 2), (-w / 2, h / 2)):
        corners += [x + w / 2 + across * cos - down * sin, y + h / 2 + across * sin + down * cos]
    annotation["bbox"] = measure([corners])[0]


def _whole(value: Any) -> int:
    if isinstance(value, int):
        return int(value)
    if not float(value).is_integer():
        raise ValueError
    return int(value) if isinstance(value, str) and value.isdecimal() else int(float(value))


def _identifier(value: Any) -> int | str:
    return value if isinstance(value, str) and not value.isdecimal() else _whole(value)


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
    if repeated := [identifier for identifier, count in counts.items() if count > 1]:
        raise UserError(f"{path}: several {section} share the id {first_few(repeated)}.")
    return set(counts)


def _locate(split: Split, images: list[Record]) -> None:
    missing, owners = [], dict[str, str]()
    for image in images:
        name = image["file_name"].replace("\\", "/")
        if (found := _find(split.images, name) or _beside_the_labels(split, name)) is None:
            missing.append(name)
        elif owners.setdefault(found, name) != name:
            raise UserError(
                f"{split.labels} lists {owners[found]} and {name}, but {split.images} has only {found}."
            )
        image["file_name"] = found
    if missing:
        raise UserError(f"{split.images} lacks images that {split.labels} lists: {first_few(missing)}.")


def _find(folder: Path, name: str) -> str | None:
    """Tools record paths from the export's root, from their own storage, or from the labeller's machine."""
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
    """Some of a split's images may lie beside its file, and some in the `images` there."""
    for folder in (split.labels.parent, split.labels.parent / "images"):
        if (path := folder / name.rpartition("/")[2]).is_file():
            return os.path.relpath(path, split.images)
    return None


def _set_size(split: Split, image: Record) -> None:
    if not (image.get("width") and image.get("height")):
        image["header"] = found = header(split.images / image["file_name"])
        image["width"], image["height"] = found.turned or found.size
    try:
        image["width"], image["height"] = _whole(image["width"]), _whole(image["height"])
    except (TypeError, ValueError) as error:
        raise UserError(f"{split.labels}: {image['file_name']} has no valid width and height.") from error


def _clean(annotation: Record, image: Record) -> str | None:
    """Why it is dropped, if it is."""
    mask = annotation["segmentation"] = _mask(annotation.get("segmentation"), image)
    if not annotation.get("bbox") and not mask:
        return "have neither a box nor a mask"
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
        return "have a box of no size"
    if x >= image["width"] or y >= image["height"] or x + w <= 0 or y + h <= 0:
        return "lie outside their image"
    annotation["bbox"] = [x, y, w, h]
    annotation["iscrowd"] = int(annotation.get("iscrowd") in (1, "1", "true", "True"))
    if not isinstance(area := annotation.get("area"), int | float) or not 0 < area < math.inf:
        annotation["area"] = (mask and measure(mask)[1]) or w * h
    return None


def _mask(mask: Any, image: Record) -> Any:
    """Polygons of three points or more, or a run-length code of the image's size, or an empty list."""
    size = [image["height"], image["width"]]
    try:
        if isinstance(mask, dict) and mask:
            counts = mask["counts"]
            if mask["size"] == size and (
                isinstance(counts, str) or (min(counts) >= 0 and sum(counts) == math.prod(size))
            ):
                return mask
            raise ValueError
        polygons = [] if not mask else mask if isinstance(mask[0], list) else [mask]
        if not all(len(polygon) % 2 == 0 and math.isfinite(sum(polygon)) for polygon in polygons):
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(f"a segmentation that is neither polygons nor RLE of the size {size}") from None
    return [polygon for polygon in polygons if len(polygon) >= 6]


def measure(mask: Any) -> tuple[list[float], float]:
    """A mask's box and area."""
    if isinstance(mask, dict):
        from pycocotools import mask as rle

        code = mask if isinstance(mask["counts"], str) else rle.frPyObjects(mask, *mask["size"])
        return rle.toBbox(code).tolist(), float(rle.area(code))
    xs, ys = ([value for polygon in mask for value in polygon[axis::2]] for axis in (0, 1))
    area = sum(abs(sum(p[i - 2] * p[i + 1] - p[i] * p[i - 1] for i in range(0, len(p), 2))) / 2 for p in mask)
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)], area
