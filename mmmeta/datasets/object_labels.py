"""Data sets of boxes and masks. Classes are matched by name, never by id or position."""

import gc
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter

from mmmeta.datasets import formats
from mmmeta.datasets.checks.object_checks import check_objects, has_stacked_labels
from mmmeta.datasets.formats.class_lists import known_as
from mmmeta.datasets.formats.records import Coco, Record
from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.info import (
    OBJECTS,
    Classes,
    DatasetInfo,
    Remarks,
    Split,
    Summary,
    counted,
    ids_for,
    unknown_class,
)
from mmmeta.utils.errors import UserError, first_few, suggestion
from mmmeta.utils.wording import amount

_PLACEHOLDERS = ("background", "ignore")


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Pause garbage collection. The records hold no circles, and looking for some among millions is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_garbage_collection_paused()
def describe_objects(
    splits: Sequence[Split],
    classes: Classes = (),
    left_out: Classes | None = None,
    needs_masks: Collection[str] = (),
) -> DatasetInfo:
    """Refuse what would fail part-way through a run, or score wrongly.

    With no `classes`, they are those of the first split. With `classes` alone, the user chose among the
    data's. With `left_out` too, they are a trained model's. `needs_masks` names splits.
    """
    remarks = Remarks()
    headers = ImageHeaders()
    summaries = []
    ids: dict[str, int] = {}
    placeholders: set[str] = set()
    is_stacked = False
    for split in splits:
        coco = list_objects(split)
        if left_out is not None:
            coco = _in_known_names(coco, (*classes, *left_out))
        remarks.notes += coco["notes"]
        remarks.questions += coco.get("questions", ())
        summaries.append(_summarise(split, coco, headers))
        check_objects(split, coco, split.name in needs_masks, remarks)
        is_stacked |= has_stacked_labels([item for item in coco["annotations"] if not item["iscrowd"]])
        if split.name == splits[0].name:
            ids = _category_ids(coco) | ids
            placeholders |= _placeholders(coco)
        else:  # with no list of classes, one may first occur here
            for name in coco.get("unlisted", ()):
                if name not in ids:
                    ids[name] = max(ids.values(), default=0) + 1

    used = sum((summary.counts for summary in summaries), Counter[str]())
    if classes and left_out is None:
        unknown = [name for name in classes if name not in ids]
        if unknown:
            raise UserError(f"{splits[0].labels} has no class {unknown[0]!r}.{suggestion(unknown[0], ids)}")
        left_out = tuple(name for name in used if name not in classes)
    in_file = [name for name in sorted(ids, key=ids.__getitem__) if used[name] or name not in placeholders]
    classes = classes or tuple(in_file)
    left_out = left_out or ()
    for summary in summaries:
        unknown = [name for name in summary.counts if name not in classes + left_out]
        if unknown:
            raise unknown_class(summary.split.labels, unknown[0], classes)

    if splits[0].name == "train":
        taught = sum((item.counts for item in summaries if item.split.name == "train"), Counter[str]())
        untaught = [name for name in classes if used[name] and not taught[name]]
        remarks.notes += counted("{} [class has|classes have] no object to train on", untaught)
    count = sum(used[name] for name in left_out)
    if count:
        remarks.notes.append(
            f"Dropped {amount(count, 'annotation')} of other classes: {first_few(left_out)}."
        )
    return DatasetInfo(
        classes,
        category_ids=tuple(ids.get(name, -1) for name in classes),
        left_out=left_out,
        has_stacked_labels=is_stacked,
        origin=coco.get("origin"),
        summaries=summaries,
        headers=headers,
        remarks=remarks,
    )


def list_objects(split: Split) -> Coco:
    if split.of_each_source:
        return _of_all_sources(split)
    coco = formats.read(split, OBJECTS)
    if split.part is None:
        return coco
    images = split.select(
        coco["images"], lambda image: split.images / image["file_name"], itemgetter("base_name")
    )
    chosen = {image["id"] for image in images}
    return coco | {
        "images": images,
        "annotations": [a for a in coco["annotations"] if a["image_id"] in chosen],
    }


def _of_all_sources(split: Split) -> Coco:
    """Join the sources' records, with new ids for images and objects, and with whole paths as file names."""
    parts = list(map(list_objects, split.members))
    if len(parts) == 1:
        return parts[0]
    names = list(dict.fromkeys(item["name"] for coco in parts for item in coco["categories"]))
    ids = dict(zip(names, ids_for(names, *map(_category_ids, parts)), strict=True))
    images: list[Record] = []
    annotations: list[Record] = []
    for member, coco in zip(split.members, parts, strict=True):
        category_ids = {item["id"]: ids[item["name"]] for item in coco["categories"]}
        image_ids = {}
        for image in coco["images"]:
            image_ids[image["id"]] = len(images) + 1
            images.append(
                image | {"id": len(images) + 1, "file_name": str(member.images / image["file_name"])}
            )
        for item in coco["annotations"]:
            new_ids = {
                "id": len(annotations) + 1,
                "image_id": image_ids[item["image_id"]],
                "category_id": category_ids[item["category_id"]],
            }
            annotations.append(item | new_ids)
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories, "notes": []}


def renumbered(coco: Coco, classes: Sequence[str]) -> Coco:
    """Copy it, with categories numbered from 1 in the order of `classes`. `original_id` is the file's."""
    coco = _in_known_names(coco, classes)
    ids_in_file = _category_ids(coco)
    new = {name: index + 1 for index, name in enumerate(classes)}
    ids = {item["id"]: new[item["name"]] for item in coco["categories"] if item["name"] in new}
    kept = [item for item in coco["annotations"] if item["category_id"] in ids]
    annotations = [item | {"category_id": ids[item["category_id"]]} for item in kept]
    categories = [
        {"id": new[name], "name": name, "original_id": ids_in_file.get(name, -1)} for name in classes
    ]
    return coco | {"annotations": annotations, "categories": categories}


def _in_known_names(coco: Coco, classes: Sequence[str]) -> Coco:
    """Rename classes to the model's. A name that the data has as it is stays that class's alone."""
    in_the_data = {item["name"] for item in coco["categories"]}
    unmatched = [name for name in classes if name not in in_the_data]
    names = {name: name if name in classes else known_as(name, unmatched) for name in in_the_data}
    if len(set(names.values())) < len(names):
        return coco
    return coco | {"categories": [item | {"name": names[item["name"]]} for item in coco["categories"]]}


def _category_ids(coco: Coco) -> dict[str, int]:
    """Return each name's id. Categories of one name are one class, under the id with the most objects."""
    uses = Counter(annotation["category_id"] for annotation in coco["annotations"])
    return {
        item["name"]: item["id"] for item in sorted(coco["categories"], key=lambda item: uses[item["id"]])
    }


def _placeholders(coco: Coco) -> set[str]:
    """Return the categories that tools list though nothing is labelled with them, as Roboflow's parent."""
    names = [item["name"] for item in coco["categories"]]
    parents = {
        str(item.get("supercategory"))
        for item in coco["categories"]
        if item.get("supercategory") != item["name"]
    }
    return {name for name in names if name.strip("_").lower() in _PLACEHOLDERS} | (set(names[:1]) & parents)


def _summarise(split: Split, coco: Coco, headers: ImageHeaders) -> Summary:
    images = coco["images"]
    annotations = coco["annotations"]
    file = split.labels
    if not images or not (coco["categories"] or "unlisted" in coco):
        raise UserError(f"{file} lists no images or no categories.")
    sizes = {image["id"]: (image["width"], image["height"]) for image in images}
    files = [split.images / image["file_name"] for image in images]
    for path, image in zip(files, images, strict=True):
        headers.check(path, sizes[image["id"]], file, image.get("header"))
    objects = [item for item in annotations if not item["iscrowd"]]
    on_each = Counter(item["image_id"] for item in objects)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    sides = [(item["bbox"][2] * item["bbox"][3]) ** 0.5 for item in objects]
    classes_in: dict[object, set[str]] = {image["id"]: set() for image in images}
    for item in objects:
        classes_in[item["image_id"]].add(names[item["category_id"]])
    return Summary(
        split,
        files,
        Counter(names[item["category_id"]] for item in annotations),
        list(sizes.values()),
        object_shares=[
            side / max(sizes[item["image_id"]]) for side, item in zip(sides, objects, strict=True)
        ],
        objects_an_image=[on_each[image["id"]] for image in images],
        object_sides=sides,
        has_run_length_masks=any(isinstance(item["segmentation"], dict) for item in objects),
        classes_an_image=[tuple(classes) for classes in classes_in.values()],
    )
