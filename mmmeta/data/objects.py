"""Data sets of boxes and masks. Classes are matched by name, never by id or position."""

from collections import Counter
from collections.abc import Collection, Sequence

from mmmeta.data import formats
from mmmeta.data.description import (
    OBJECTS,
    Classes,
    Description,
    Split,
    Summary,
    unknown_class,
)
from mmmeta.data.records import Coco
from mmmeta.errors import UserError, first_few, suggestion

_PLACEHOLDERS = ("background", "ignore")


def describe_objects(
    splits: Sequence[Split],
    classes: Classes = (),
    left_out: Classes | None = None,
    needs_masks: Collection[str] = (),
) -> Description:
    """Refuse what would fail part-way through a run, or score wrongly.

    With no `classes`, they are those of the first split. With `classes` alone, the user chose among the
    data's. With `left_out` too, they are a trained model's. `needs_masks` names splits.
    """
    found = Description()
    ids: dict[str, int] = {}
    placeholders: set[str] = set()
    for split in splits:
        coco = list_objects(split)
        found.notes += [
            f"Dropped {count:,} annotations of {split.labels} that {why}."
            for why, count in coco["dropped"].items()
        ]
        found.summaries.append(_summarise(split, coco, split.name in needs_masks, found))
        if split.name == splits[0].name:
            ids = _category_ids(coco) | ids
            placeholders |= _placeholders(coco)
    used = sum((summary.counts for summary in found.summaries), Counter[str]())
    if classes and left_out is None:
        if unknown := [name for name in classes if name not in ids]:
            raise UserError(f"{splits[0].labels} has no class {unknown[0]!r}.{suggestion(unknown[0], ids)}")
        left_out = tuple(name for name in used if name not in classes)
    in_file = [name for name in sorted(ids, key=ids.__getitem__) if used[name] or name not in placeholders]
    found.classes, found.left_out = classes or tuple(in_file), left_out or ()
    found.category_ids = tuple(ids.get(name, -1) for name in found.classes)
    for summary in found.summaries:
        _require_known(summary, found)
    if count := sum(used[name] for name in found.left_out):
        found.notes.append(f"Dropped {count:,} annotations of other classes: {first_few(found.left_out)}.")
    return found


def list_objects(split: Split) -> Coco:
    coco = formats.read(split, OBJECTS)
    images = split.select(coco["images"], lambda image: image["own_name"])
    chosen = {image["id"] for image in images}
    return coco | {
        "images": images,
        "annotations": [a for a in coco["annotations"] if a["image_id"] in chosen],
    }


def renumbered(coco: Coco, classes: Sequence[str]) -> Coco:
    """A copy with categories numbered from 1 in the order of `classes`. `own_id` is the file's."""
    own, new = _category_ids(coco), {name: index + 1 for index, name in enumerate(classes)}
    ids = {item["id"]: new[item["name"]] for item in coco["categories"] if item["name"] in new}
    kept = [item for item in coco["annotations"] if item["category_id"] in ids]
    return coco | {
        "annotations": [item | {"category_id": ids[item["category_id"]]} for item in kept],
        "categories": [{"id": new[name], "name": name, "own_id": own.get(name, -1)} for name in classes],
    }


def _category_ids(coco: Coco) -> dict[str, int]:
    """Categories of one name are one class, under the id that has the most objects."""
    uses = Counter(annotation["category_id"] for annotation in coco["annotations"])
    return {
        item["name"]: item["id"] for item in sorted(coco["categories"], key=lambda item: uses[item["id"]])
    }


def _placeholders(coco: Coco) -> set[str]:
    """Names that tools list as categories, though nothing is labelled with them. Roboflow's is the parent."""
    names = [item["name"] for item in coco["categories"]]
    parents = {
        str(item.get("supercategory"))
        for item in coco["categories"]
        if item.get("supercategory") != item["name"]
    }
    return {name for name in names if name.strip("_").lower() in _PLACEHOLDERS} | (set(names[:1]) & parents)


def _summarise(split: Split, coco: Coco, needs_masks: bool, found: Description) -> Summary:
    images, annotations, file = coco["images"], coco["annotations"], split.labels
    if not images or not coco["categories"]:
        raise UserError(f"{file} lists no images or no categories.")
    sizes = {image["id"]: (image["width"], image["height"]) for image in images}
    files = [split.images / image["file_name"] for image in images]
    for path, size in zip(files, sizes.values(), strict=True):
        found.orientations.check(path, size, file)
    if needs_masks and (bare := sum(not item["segmentation"] for item in annotations)):
        raise UserError(
            f"{file} has no masks for {bare} of its {len(annotations)} objects, and this model needs them. "
            "For boxes alone, use a RetinaNet config."
        )
    objects = [item for item in annotations if not item["iscrowd"]]
    if not objects and (annotations or split.name == "train"):
        cause = "marks every object as iscrowd, which means: ignore it" if annotations else "has no objects"
        raise UserError(f"{file} {cause}. There is nothing to learn from or to score.")
    if objects and all(max(item["bbox"]) <= 1 for item in objects):
        raise UserError(
            f"{file} gives boxes as fractions, such as {objects[0]['bbox']}; COCO's are in pixels."
        )
    if split.name == "train":
        thin = sum(min(item["bbox"][2:]) < 1 for item in objects)
        ignored = {"crowd regions": len(annotations) - len(objects), "boxes thinner than a pixel": thin}
        found.notes += [
            f"Training ignores {count:,} {what} in {file}." for what, count in ignored.items() if count
        ]
    names = {category["id"]: category["name"] for category in coco["categories"]}
    shares = [(item["bbox"][2] * item["bbox"][3]) ** 0.5 / max(sizes[item["image_id"]]) for item in objects]
    return Summary(
        split,
        files,
        Counter(names[item["category_id"]] for item in annotations),
        list(sizes.values()),
        shares,
        any(isinstance(item["segmentation"], dict) for item in objects),
    )


def _require_known(summary: Summary, found: Description) -> None:
    if unknown := [name for name in summary.counts if name not in found.classes + found.left_out]:
        raise unknown_class(summary.split.labels, unknown[0], found.classes)
