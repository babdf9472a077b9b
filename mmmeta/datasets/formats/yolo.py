"""One text file for each image, with a box or a polygon on each line, as fractions of the image."""

import math
import os
import re
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

from mmmeta.datasets.formats.collection import Collection
from mmmeta.datasets.formats.layouts import SplitPaths, glance, named_splits, read_text, start_of
from mmmeta.datasets.formats.records import Coco, Record
from mmmeta.datasets.formats.yolo_layouts import YAML_SUFFIXES, LabelFiles, Layout, layout_of, yaml_in
from mmmeta.datasets.formats.yolo_lines import has_keypoints, refuse_corners
from mmmeta.datasets.images.image_files import unread_note
from mmmeta.datasets.info import Split
from mmmeta.utils.errors import UserError

_DOTA_LINE = re.compile(r"(-?[\d.]+\s+){8}[^\d\s-]\S*.*|(imagesource|gsd):.*")
_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*(-?[\d.]+[ \t,]+-?[\d.]|imagesource:)")
_FILES_TRIED = 200


def find(root_or_file: Path) -> list[Split]:
    if root_or_file.is_file():
        settings = root_or_file if root_or_file.suffix.lower() in YAML_SUFFIXES else None
        may_fit = settings is not None
    else:
        settings = yaml_in(root_or_file)
        may_fit = settings is not None or any(map(_has_labels, islice(glance(root_or_file, ".txt", 3), 5000)))
    if not may_fit:
        return []
    layout = layout_of(settings or root_or_file)
    labels = LabelFiles()
    files = (path for split in layout.sources for path in map(labels.of, layout.images(split)) if path)
    has_labels = any(map(_has_labels, islice(files, _FILES_TRIED)))
    if not has_labels and not (settings and labels.listed):
        return []
    paths: dict[str | None, SplitPaths] = {}
    for split in layout.sources:
        paths[split] = (layout.root, settings or root_or_file, split or "")
    return named_splits(paths, layout.notes)


def read(split: Split) -> Coco:
    layout = layout_of(split.labels)
    labels = LabelFiles()
    collection = Collection(split, layout.names())
    only_boxes = _takes_only_boxes(layout, split)
    names_for = cache(lambda labels, images: layout.names_for(Path(labels), Path(images)))
    used = set()
    for path in dict.fromkeys(layout.images(split.subset or None)):
        image = collection.add_image(path)
        file = labels.of(path)
        if file is None:
            collection.note("{} [image has|images have] no label file, which means no objects", path)
            continue
        if file in used:
            raise UserError(f"{file} could belong to {path} or to another image of that stem; rename one.")
        used.add(file)
        names = names_for(os.path.dirname(file), os.path.dirname(path))
        for number, line in enumerate(read_text(file).splitlines(), 1):
            try:
                _add_line(collection, image, line, names, only_boxes)
            except ValueError as error:
                raise _refusal(file, number, line, error) from error
    folders = [source for source in layout.sources.get(split.subset or None, ()) if source.is_dir()]
    if folders:
        for listing in labels.listed:
            for file in listing.values():
                if file not in used and _has_labels(file):
                    collection.note("Left out {} label file[|s] with no image", file)
    collection.notes += [note for folder in folders for note in unread_note(folder)]
    if not collection.listed:
        collection.notes.append("With no data.yaml or classes.txt, the numbers are the class names.")
    _refuse_rotated_boxes(collection, layout)
    questions = []
    if 2 * len(used) < len(collection.images) and split.subset != "test":
        where = f"{split.labels} ({split.subset})" if split.subset else split.labels
        questions.append(
            f"{len(collection.images) - len(used):,} of {len(collection.images):,} images in {where} have no "
            "label file. If they are background, give each an empty .txt file. If they are not labelled yet, "
            "move them out of the folder."
        )
    return collection.records() | {"questions": questions}


def _takes_only_boxes(layout: Layout, split: Split) -> bool:
    """Say whether the lines go on with keypoints. All splits are judged together, by their first files."""
    labels = LabelFiles()
    lines = []
    for name in layout.sources:
        for file in islice(filter(None, map(labels.of, layout.images(name))), _FILES_TRIED):
            with suppress(ValueError):  # a line with other text is refused as it is read
                fields = [line.split()[1:] for line in read_text(file).splitlines()]
                lines += [list(map(float, values)) for values in fields if values]
    refuse_corners(lines, split.labels)
    if "kpt_shape" in layout.settings:
        return True
    return layout.settings.get("task") not in ("segment", "obb") and has_keypoints(lines, split.labels)


def _has_labels(file: Path | str) -> bool:
    return bool(_LABEL_LINE.match(start_of(file)))


def _add_line(collection: Collection, image: Record, line: str, names: list[str], only_boxes: bool) -> None:
    fields = line.split()
    if not fields:
        return
    try:
        label, *values = map(float, fields[:5] if only_boxes else fields)
    except ValueError:
        raise ValueError("something other than numbers with decimal points") from None
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{len(fields)} fields, where a box has 5 and a polygon 7, 9 and so on")
    if not -1 <= min(values) <= max(values) <= 2:
        raise ValueError("numbers that are not fractions of the image, from 0 to 1")
    if not label.is_integer() or label < 0:
        raise ValueError(f"the class {fields[0]}")
    if names and label >= len(names):
        raise ValueError(f"the class {fields[0]}, beyond the {len(names)} names")
    name = names[int(label)] if names else str(int(label))
    category = collection.ids[name] if name in collection.ids else collection.id_of(name)
    width = image["width"]
    height = image["height"]
    if len(values) == 4:
        x, y, w, h = values
        collection.add_box(image, category, (x - w / 2) * width, (y - h / 2) * height, w * width, h * height)
        return
    values[0::2] = [x * width for x in values[0::2]]
    values[1::2] = [y * height for y in values[1::2]]
    collection.add(image, category, None, [values])


def _refusal(file: str, number: int, line: str, error: ValueError) -> UserError:
    if _DOTA_LINE.fullmatch(line.strip()):
        return UserError(
            f"{file} holds rotated boxes, in DOTA's format, which mmmeta cannot train on. Export "
            "plain boxes or polygons."
        )
    return UserError(
        f"{file}, line {number}, has {error}: {line.strip()[:80]!r}. Expected YOLO's `class cx cy w h`."
    )


def _refuse_rotated_boxes(collection: Collection, layout: Layout) -> None:
    """Refuse rotated boxes. Four-point polygons have nine fields too, but not every corner square."""

    def slant(mask: list[list[float]]) -> float | None:
        if not mask or len(mask[0]) != 8:
            return None
        corners = [complex(x, y) for x, y in zip(mask[0][0::2], mask[0][1::2], strict=True)]
        sides = [corners[index] - corners[index - 1] for index in range(4)]
        is_square = all(abs((a * b.conjugate()).real) <= 0.01 * abs(a * b) for a, b in pairwise(sides))
        if is_square:
            return abs(math.sin(2 * math.atan2(sides[0].imag, sides[0].real)))
        return None

    task = layout.settings.get("task")
    masks = [item["segmentation"] for item in collection.annotations]
    are_rectangles = task != "segment" and all(slant(mask) is not None for mask in masks)
    if task == "obb" or (are_rectangles and any((slant(mask) or 0) > 0.02 for mask in masks)):
        raise UserError(
            f"{collection.split.labels} holds rotated boxes (YOLO OBB), which mmmeta cannot train on. "
            "Export plain "
            "boxes, or, to take them as polygons, put `task: segment` in data.yaml."
        )
