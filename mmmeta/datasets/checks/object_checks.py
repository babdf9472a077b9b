"""What is wrong, or suspect, in one split's objects."""

from collections.abc import Iterable

import numpy as np
from pycocotools import mask as rle

from mmmeta.datasets.formats.records import Coco, Record
from mmmeta.datasets.info import Remarks, Split, counted
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.wording import amount

SAME_OBJECT_IOU = 0.7  # above it, two detections are taken for one object

_SAMPLED_OBJECTS = 3000
_OFTEN_STACKED = 0.05
_MANY = 0.25  # the share of faulty objects beyond which a score means nothing


def check_objects(split: Split, coco: Coco, needs_masks: bool, remarks: Remarks) -> None:
    annotations = coco["annotations"]
    images = {image["id"]: image for image in coco["images"]}
    file = f"{split.labels} ({split.subset})" if split.subset else str(split.labels)
    objects = [item for item in annotations if not item["iscrowd"]]

    def report(what: str, items: Iterable[Record], refuse_from: float = 2, remedy: str = "") -> None:
        names = [images[item["image_id"]]["base_name"] for item in items]
        is_fault = bool(names) and len(names) >= refuse_from * len(objects)
        (remarks.faults if is_fault else remarks.notes).extend(
            f"{file}: {line}{remedy}" for line in counted(f"{what}, in", names)
        )

    bare = [item for item in annotations if not item["segmentation"]]
    if needs_masks and bare:
        which = first_few(
            [f"object {item['id']} in {images[item['image_id']]['base_name']}" for item in bare]
        )
        raise UserError(
            f"{file} has no masks for {len(bare)} of its {amount(len(annotations), 'object')}, and this "
            f"model needs them: {which}. A polygon needs three points. For boxes alone, use --task detection "
            "with no CONFIG, or retinanet_poolformer_s12."
        )
    # One of several sources may be all background, as are photos that gave false alarms.
    if not objects and (annotations or (split.name == "train" and not split.source)):
        if annotations:
            cause = "marks every object as iscrowd or difficult, which means: ignore it"
        else:
            cause = "has no objects"
        raise UserError(f"{file} {cause}. There is nothing to learn from or to score.")
    if not objects and split.name != "train":
        (remarks.faults if split.name == "val" else remarks.notes).append(
            f"{file} has no objects, so there is nothing to score."
        )
    if objects and all(max(item["bbox"]) <= 1 for item in objects):
        raise UserError(
            f"{file} gives boxes as fractions, such as {objects[0]['bbox']}; COCO's are in pixels."
        )
    if split.name == "train":
        report(
            "training ignores {} [crowd region or difficult object|crowd regions and difficult objects]",
            (a for a in annotations if a["iscrowd"]),
        )
        report(
            "training ignores {} box[|es] thinner than a pixel",
            (a for a in objects if min(a["bbox"][2:]) < 1),
        )
        report(
            'training skips {} object[|s] marked "ignore"',
            (a for a in objects if a.get("ignore")),
            1,
            " Remove that key.",
        )
    report(
        "{} [polygon is|polygons are] given as fractions, not in pixels",
        filter(_has_fractions, objects),
        _MANY if needs_masks else 2,
    )
    beyond = [item for item in objects if _passes_the_edge(item["bbox"], images[item["image_id"]])]
    if beyond and all(_could_be_corners(item["bbox"], images[item["image_id"]]) for item in objects):
        report(
            "{} [box passes its|boxes pass their] image's edge",
            beyond,
            _MANY,
            " All would fit as corners x1, y1, x2, y2, but COCO's are x, y, width, height.",
        )
    else:
        report("{} [box passes its|boxes pass their] image's edge", beyond)
    report(
        "{} [object is an exact duplicate|objects are exact duplicates] of another",
        _doubles(objects),
        _MANY,
        " Remove them.",
    )


def _has_fractions(item: Record) -> bool:
    mask = item["segmentation"]
    return bool(mask) and isinstance(mask, list) and max(map(max, mask)) <= 1 and max(item["bbox"][2:]) > 2


def _passes_the_edge(box: list[float], image: Record) -> bool:
    return box[0] + box[2] > image["width"] + 2 or box[1] + box[3] > image["height"] + 2


def _could_be_corners(box: list[float], image: Record) -> bool:
    return box[0] < box[2] <= image["width"] + 1 and box[1] < box[3] <= image["height"] + 1


def _doubles(objects: list[Record]) -> list[Record]:
    first: dict[int, Record] = {}  # by hash, since the keys themselves would double the memory
    same = ("image_id", "category_id", "bbox", "segmentation")
    pairs = (
        (item, first.setdefault(hash((item["image_id"], item["category_id"], *item["bbox"])), item))
        for item in objects
    )
    return [
        item for item, other in pairs if other is not item and all(item[key] == other[key] for key in same)
    ]


def has_stacked_labels(objects: list[Record]) -> bool:
    """Say whether the data often gives one object two classes, as with "person" and "wears a helmet"."""
    sample = objects[:_SAMPLED_OBJECTS]
    by_image: dict[object, list[Record]] = {}
    for item in sample:
        by_image.setdefault(item["image_id"], []).append(item)
    stacked = 0
    for items in by_image.values():
        boxes = np.array([item["bbox"] for item in items], float)
        labels = np.array([item["category_id"] for item in items])
        overlaps = rle.iou(boxes, boxes, [0] * len(items))
        stacked += ((overlaps > SAME_OBJECT_IOU) & (labels != labels[:, None])).any(1).sum()
    return bool(stacked > _OFTEN_STACKED * len(sample))
