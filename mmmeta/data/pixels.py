"""Data sets with a class for each pixel."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmmeta.data import formats
from mmmeta.data.class_lists import ClassList
from mmmeta.data.description import (
    PIXELS,
    Classes,
    Code,
    Description,
    Split,
    Summary,
    unknown_class,
)
from mmmeta.data.images import opened
from mmmeta.errors import UserError

IGNORED = 255

_HOW_TO_STATE = "State what they mean in classes.txt, with lines such as"


def is_ade20k(root: Path, images: Path) -> bool:
    return (root / "objectInfo150.txt").is_file() or any(images.glob("ADE_*.jpg"))


def ade20k_classes() -> ClassList:
    """Its label 0 is no class."""
    from mmseg.utils import get_classes

    return {name: value + 1 for value, name in enumerate(get_classes("ade"))}


def list_pairs(split: Split) -> list[tuple[Path, Path]]:
    """Each image with its label map."""
    return split.select(formats.read(split, PIXELS), lambda pair: pair[0].name)


def read_labels(path: Path, codes: Sequence[Code | None]) -> np.ndarray:
    """The class of each pixel, by its place in `codes`. What is not among them is ignored."""
    found = _read_codes(path, _in_colour(codes))
    labels = np.full(found.shape, IGNORED, np.uint8)
    for label, code in enumerate(codes):
        if code is not None:
            labels[found == _packed(code)] = label
    return labels


def describe_pixels(
    splits: Sequence[Split], listed: ClassList | None, classes: Classes = (), ignored: int = IGNORED
) -> Description:
    """`listed` says what the maps' values mean. `classes`, if given, are a trained model's."""
    found, colour = Description(), _in_colour(list((listed or {}).values()))
    first_seen: dict[int, Path] = {}
    pixels: list[Counter[int]] = []
    for split in splits:
        pairs, sizes = list_pairs(split), []
        pixels.append(Counter())
        for image, label_map in pairs:
            values = _read_codes(label_map, colour)
            sizes.append((values.shape[1], values.shape[0]))
            found.orientations.check(image, sizes[-1], label_map)
            for value, count in zip(
                *(array.tolist() for array in np.unique(values, return_counts=True)), strict=True
            ):
                pixels[-1][value] += count
                first_seen.setdefault(value, label_map)
        found.summaries.append(Summary(split, [image for image, _ in pairs], Counter(), sizes))

    listed = _meaning(listed, first_seen, found) if not colour else listed or {}
    names = {_packed(code): name for name, code in listed.items()}
    for value, path in first_seen.items():
        if value not in names and (colour or value not in (IGNORED, ignored)):
            shown = f"colour {tuple(value.to_bytes(3, 'big'))}" if colour else f"value {value}"
            raise UserError(
                f"{path} has the {shown}, beyond the list of {len(names)} classes. Add it, or correct the "
                "file."
            )
        if classes and value in names and names[value] not in classes:
            raise unknown_class(path, names[value], classes)
    for summary, counts in zip(found.summaries, pixels, strict=True):
        summary.counts.update({names[value]: count for value, count in counts.items() if value in names})
    found.classes = classes or tuple(listed)
    found.codes = tuple(listed.get(name) for name in found.classes)
    return found


def _meaning(listed: ClassList | None, seen: dict[int, Path], found: Description) -> ClassList:
    if seen.keys() == {0, IGNORED} and IGNORED not in (listed or {}).values():
        if listed is None or list(listed.values()) != [0, 1]:
            raise UserError(
                f"{seen[IGNORED]} and the other label maps hold only 0 and 255, and 255 means: ignore. If "
                "it is the foreground, name the two classes, as in --classes background,road."
            )
        found.notes.append(f"The label maps hold only 0 and 255; reading 255 as {list(listed)[1]!r}.")
        return dict(zip(listed, (0, IGNORED), strict=True))
    if listed is not None:
        return listed
    highest = max(seen.keys() - {IGNORED}, default=0)
    if not 0 < highest < IGNORED:
        path = seen.get(highest, seen.get(IGNORED))
        raise UserError(
            f"the highest value in the label maps is {highest}, in {path}. {_HOW_TO_STATE} road:{highest}."
        )
    found.notes.append(f"With no classes.txt or --classes, the values 0 to {highest} are the class names.")
    return {str(value): value for value in range(highest + 1)}


def _read_codes(path: Path, colour: bool) -> np.ndarray:
    with opened(path) as image:
        if not colour and len(image.getbands()) == 1:
            return np.asarray(image.convert("L") if image.mode == "1" else image)
        rgb = np.asarray(image.convert("RGB")).astype(np.int32)
    if colour:
        return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
    if len(coloured := rgb[(rgb != rgb[..., :1]).any(2)]):
        example = ",".join(map(str, coloured[0]))
        raise UserError(
            f"{path} is a colour (RGB) image, not a map of values. {_HOW_TO_STATE} road:{example}."
        )
    return rgb[..., 0]


def _in_colour(codes: Sequence[Code | None]) -> bool:
    return any(isinstance(code, tuple | list) for code in codes)


def _packed(code: Code) -> int:
    return code if isinstance(code, int) else code[0] << 16 | code[1] << 8 | code[2]
