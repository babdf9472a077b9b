"""Objects' masks as a label map, so that polygons train a segmentor."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.datasets.images.image_files import Size
from mmmeta.datasets.info import Classes, Code, DatasetInfo, Split, Summary
from mmmeta.datasets.object_labels import describe_objects, list_objects
from mmmeta.utils.errors import UserError

BACKGROUND = "background"


@dataclass(frozen=True)
class Outlines:
    size: Size
    masks: list[tuple[str, Any]]  # a class and COCO's segmentation, the largest first

    def draw(self, codes: Sequence[Code | None]) -> np.ndarray:
        """Return each pixel's place in `codes`. Small objects lie on top, whatever the order in the file."""
        labels = np.full(self.size[::-1], codes.index(BACKGROUND), np.uint8)
        for name, mask in self.masks:
            if name in codes:
                window, pixels = patch_of(mask, self.size)
                labels[window][pixels] = codes.index(name)
        return labels


def patch_of(mask: Any, size: Size) -> tuple[tuple[slice, slice], np.ndarray]:
    """Return the pixels that pycocotools gives a mask, in a window outside which it has none."""
    from pycocotools import mask as rle

    if isinstance(mask, dict):
        code = mask if isinstance(mask["counts"], str) else rle.frPyObjects(mask, *mask["size"])
        return (slice(None), slice(None)), rle.decode(code).view(bool)
    left, right = _extent([x for polygon in mask for x in polygon[0::2]], size[0])
    top, bottom = _extent([y for polygon in mask for y in polygon[1::2]], size[1])
    right = max(right, left + 1)
    bottom = max(bottom, top + 1)
    moved = [(np.reshape(polygon, (-1, 2)) - (left, top)).ravel().tolist() for polygon in mask]
    pixels = rle.decode(rle.merge(rle.frPyObjects(moved, bottom - top, right - left)))
    return (slice(top, bottom), slice(left, right)), pixels.view(bool)


def _extent(values: list[float], side: int) -> list[int]:
    """Return the pixels from just before the lowest value to just past the highest, within the image."""
    return np.clip([math.floor(min(values)) - 1, math.ceil(max(values)) + 1], 0, [side - 1, side]).tolist()


def list_outlines(split: Split) -> list[tuple[Path, Outlines]]:
    coco = list_objects(split)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    outlines = {image["id"]: Outlines((image["width"], image["height"]), []) for image in coco["images"]}
    for item in sorted(coco["annotations"], key=lambda item: -item["area"]):
        outlines[item["image_id"]].masks.append((names[item["category_id"]], item["segmentation"]))
    return [(split.images / image["file_name"], outlines[image["id"]]) for image in coco["images"]]


def describe_outlines(
    splits: Sequence[Split], chosen: Classes, trained: Classes, left_out: Classes
) -> DatasetInfo:
    """Read outlines as pixels, counted from their areas. What lies outside them all is `background`."""
    names = [split.name for split in splits]
    if trained:
        info = describe_objects(splits, trained, left_out, names)
    else:
        info = describe_objects(splits, chosen, None, names)
    classes = trained or (BACKGROUND, *(name for name in info.classes if name != BACKGROUND))
    if BACKGROUND not in classes or len(classes) > 255:
        raise UserError(
            f"{splits[0].labels} holds objects. To serve a segmentor, they need a model with a class called "
            f"{BACKGROUND}, and at most 255 classes in all."
        )
    summaries = [_in_pixels(summary, classes) for summary in info.summaries]
    return replace(
        info, classes=classes, codes=classes, category_ids=(), has_stacked_labels=False, summaries=summaries
    )


def _in_pixels(summary: Summary, classes: Classes) -> Summary:
    coco = list_objects(summary.split)
    counts = Counter[str]()
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for item in coco["annotations"]:
        name = names[item["category_id"]]
        if name in classes:
            counts[name] += round(item["area"])
    counts[BACKGROUND] += max(0, sum(map(math.prod, summary.sizes)) - counts.total())
    return Summary(
        summary.split, summary.files, counts, summary.sizes, classes_an_image=summary.classes_an_image
    )
