"""Find the pre-labels that nobody changed. A score on them would compare a model with a model."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

import numpy as np

from mmmeta.datasets import formats
from mmmeta.datasets.formats.records import Record, measure
from mmmeta.datasets.info import OBJECTS, PIXELS, DatasetInfo, Split, clean_name, counted
from mmmeta.utils.saving import RECORD, Folder
from mmmeta.utils.wording import amount

RECORDS = "predictions.json"  # of all that `predict` found

_FOLDERS_UP = 3  # from an image to the folder that `predict` wrote
_SAME_BOX = 1.5  # pixels, by which a labelling tool may round a box that it saves again


def unchanged_prelabels(split: Split, kind: str) -> set[Path]:
    """Return the images whose labels are still as `predict` wrote them, in the folder that it wrote."""
    whole = replace(split, part=None)
    labels = formats.format_of(whole, kind).labels
    if labels == OBJECTS:
        return _with_predicted_objects(whole)
    if labels == PIXELS:
        return _with_predicted_maps(whole)
    return set()


def check_prelabels(info: DatasetInfo, kind: str, is_new_run: bool) -> None:
    for summary in info.summaries:
        name = summary.split.name
        unchanged = set() if name == "train" else unchanged_prelabels(summary.split, kind)
        names = [path.name for path in summary.files if path in unchanged]
        of_all = amount(len(summary.files), info.image_of(summary))
        what = f"{{}} of the {of_all} [has|have] pre-labels that nobody changed"
        if names and name == "val" and is_new_run:
            evidence = RECORDS if formats.format_of(summary.split, kind).labels == OBJECTS else RECORD
            info.remarks.faults.append(
                f"{summary.split.labels}: {counted(what, names)[0]} A model's own labels cannot score it. "
                "Add the data that you labelled with another --data, and these are only trained on. If "
                f"somebody has checked them all, delete {evidence} from the "
                "folder that `predict` wrote."
            )
        else:
            info.remarks.caveats += counted(f"{what}, so the score only compares two models there", names)


def _output_folder(start: Path) -> Folder | None:
    folders = [start, *start.parents][:_FOLDERS_UP]
    return next((Folder(folder) for folder in folders if (folder / RECORD).is_file()), None)


def _with_predicted_maps(split: Split) -> set[Path]:
    pairs = formats.read(split, PIXELS)
    out = _output_folder(split.labels)
    return {image for image, label_map in pairs if out and out.owns(os.path.relpath(label_map, out.path))}


def _with_predicted_objects(split: Split) -> set[Path]:
    coco = formats.read(split, OBJECTS)
    files = {image["id"]: split.images / image["file_name"] for image in coco["images"]}
    out = _output_folder(Path(os.path.abspath(next(iter(files.values())))).parent) if files else None
    predicted = _predictions_in(out.path) if out else None
    if out is None or predicted is None:
        return set()
    names = {category["id"]: category["name"] for category in coco["categories"]}
    labelled = defaultdict(list)
    for item in coco["annotations"]:
        labelled[item["image_id"]].append((names[item["category_id"]], item["bbox"]))
    written = set(out.written_names())
    return {
        path
        for image_id, path in files.items()
        if Path(os.path.relpath(path, out.path)).as_posix() in written
        and _are_the_same(labelled[image_id], predicted[path.stem])
    }


def _predictions_in(folder: Path) -> dict[str, list[Record]] | None:
    """Return the detections by the stem of their image's copy."""
    by_stem = defaultdict(list)
    with suppress(OSError, ValueError, KeyError, TypeError):
        for record in json.loads((folder / RECORDS).read_bytes()):
            stem = copy_stem(PurePosixPath(record["file_name"]), record.get("frame"))
            by_stem[stem].append(record)
        return by_stem
    return None


def copy_stem(name: PurePath, frame: int | None = None) -> str:
    """Name the copy of an image, or of a video's frame, among the pre-labels. All lie in one folder."""
    stem = "__".join(name.with_suffix("").parts)
    return stem if frame is None else f"{stem}.frame{frame:06}"


def _are_the_same(labelled: Sequence[tuple[str, list[float]]], predicted: Sequence[Record]) -> bool:
    # A detection with no area is written as no label.
    predicted = [record for record in predicted if min(record["bbox"][2:]) >= 0.5]
    if len(labelled) != len(predicted):
        return False
    boxes = defaultdict(list)
    for record in predicted:
        boxes[clean_name(record["class_name"])].append(record["bbox"])
        if record.get("segmentation"):  # a polygon's box is that of its mask
            boxes[clean_name(record["class_name"])].append(measure(record["segmentation"])[0])
    return all(
        name in boxes and np.abs(np.subtract(boxes[name], box)).max(1).min() <= _SAME_BOX
        for name, box in labelled
    )
