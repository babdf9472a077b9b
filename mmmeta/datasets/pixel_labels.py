"""Data sets with a class for each pixel."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmmeta.datasets import formats
from mmmeta.datasets.cache import cached
from mmmeta.datasets.formats.class_lists import ClassList
from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.images.image_files import Size, opened, unread_note
from mmmeta.datasets.info import (
    OBJECTS,
    PIXELS,
    Code,
    DatasetInfo,
    Remarks,
    Split,
    Summary,
    counted,
    unknown_class,
)
from mmmeta.datasets.outlines import Outlines, list_outlines
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.wording import amount

IGNORED = 255
_ADE20K_FOLDER = "ADEChallengeData2016"

_VISIBLE_GAP = 16
_HOW_TO_STATE = "State what they mean in classes.txt, with lines such as"


def is_ade20k(root: Path) -> bool:
    """Say whether it is the scene parsing set, by what its archive holds or is called."""
    return (root / "objectInfo150.txt").is_file() or root.absolute().name == _ADE20K_FOLDER


def refuse_ade20k_below(root: Path) -> None:
    """Refuse to read it from the folder above its own, where its label 0 would pass for a class."""
    if (root / _ADE20K_FOLDER).is_dir():
        raise UserError(f"{root} holds ADE20K. Give its own folder, {root / _ADE20K_FOLDER}, as the data.")


def ade20k_classes() -> ClassList:
    """Return ADE20K's classes. Its label 0 is none."""
    from mmseg.utils import get_classes

    return ClassList((name, value + 1) for value, name in enumerate(get_classes("ade")))


def has_outlines(split: Split) -> bool:
    return formats.format_of(split, PIXELS).labels == OBJECTS


def list_pairs(split: Split) -> list[tuple[Path, Any]]:
    """Return each image with its label map, or with its `Outlines`."""
    if has_outlines(split):
        return list_outlines(split)
    return split.select(formats.read(split, PIXELS), lambda pair: pair[0], lambda pair: pair[0].name)


def read_labels(source: Path | Outlines, codes: Sequence[Code | None]) -> np.ndarray:
    """Return the class of each pixel, by its place in `codes`. What is not among them is ignored."""
    if isinstance(source, Outlines):
        return source.draw(codes)
    values = _read_codes(source, _in_colour(codes))[0]
    labels = np.full(values.shape, IGNORED, np.uint8)
    for label, code in enumerate(codes):
        if code is not None:
            labels[values == _packed(code)] = label
    return labels


def describe_pixels(
    splits: Sequence[Split],
    listed: Mapping[str, Code] | None,
    known: DatasetInfo,
    is_decided: bool = False,
    ignored: int = IGNORED,
) -> DatasetInfo:
    """Read label maps, whose values mean what `listed` says, or what they meant for the `known` model.

    With `is_decided`, these are that model's own maps, so nothing about them is guessed again.
    """
    pairs = zip(known.classes, known.codes, strict=False)
    trained = {name: code for name, code in pairs if code is not None and not isinstance(code, str)}
    is_decided = is_decided and bool(trained)
    listed = trained if is_decided else listed or trained or None
    colour = _in_colour(list((listed or {}).values()))
    remarks = Remarks()
    headers = ImageHeaders()
    maps = {path: _counted(path, colour) for split in splits for _, path in list_pairs(split)}
    first_seen = {value: path for path, item in reversed(maps.items()) for value in item.pixels}
    _require_one_palette(maps)
    for split in splits:
        remarks.notes += unread_note(split.images)
        for image, path in list_pairs(split):
            headers.check(image, maps[path].size, path)

    if not colour:
        void = max(first_seen)
        if splits[0].format == "segnet" and (void == len(listed) if listed else void >= 2):
            ignored = void
            remarks.notes.append(
                f"The value {void} is void, as the highest is in SegNet's label maps, and is ignored."
            )
        seen = {value: path for value, path in first_seen.items() if value != ignored or value == IGNORED}
        # A part of the model's data may lack a shade, from which a plain list of names gets its values.
        if (
            trained
            and list(listed or ()) == list(trained)
            and _is_plain(listed)
            and seen.keys() <= {*trained.values()}
        ):
            listed = trained
        elif not is_decided:
            _require_one_foreground(maps, listed)
            if listed is None or len(listed) == 2:
                _refuse_soft_edges(sum((item.pixels for item in maps.values()), Counter()), first_seen)
            listed = _meaning(listed, seen, remarks)

    listed = listed or {}
    names = {_packed(code): name for name, code in listed.items()}
    for value, path in first_seen.items():
        if value not in names and (colour or value not in (IGNORED, ignored)):
            shown = f"colour {tuple(value.to_bytes(3, 'big'))}" if colour else f"value {value}"
            raise UserError(
                f"{path} has the {shown}, beyond the list of {len(names)} classes. Add it, or correct the "
                "file."
            )
        if known.classes and value in names and names[value] not in known.classes:
            raise unknown_class(path, names[value], known.classes)
    blank = [path.name for path, item in maps.items() if not item.pixels.keys() & names.keys()]
    remarks.notes += counted("Every pixel is ignored in {} label map[|s]", blank)
    classes = known.classes or tuple(listed)
    return DatasetInfo(
        classes,
        codes=tuple(listed.get(name) for name in classes),
        summaries=[_summarise(split, maps, names) for split in splits],
        headers=headers,
        remarks=remarks,
    )


class _LabelMap(NamedTuple):
    size: Size
    pixels: Counter[int]  # of each value
    colours: dict[int, list[int]]  # of those values, if it has a palette


def _counted(path: Path, colour: bool) -> _LabelMap:
    def read() -> _LabelMap:
        values, palette = _read_codes(path, colour)
        present, counts = (array.tolist() for array in np.unique(values, return_counts=True))
        colours = {value: palette[3 * value : 3 * value + 3] for value in present if palette}
        return _LabelMap(values.shape[::-1], Counter(dict(zip(present, counts, strict=True))), colours)

    return cached(("label map", path, colour), read)


def _summarise(split: Split, maps: Mapping[Path, _LabelMap], names: Mapping[int, str]) -> Summary:
    summary = Summary(split, [], Counter())
    for image, path in list_pairs(split):
        counts = {names[value]: count for value, count in maps[path].pixels.items() if value in names}
        summary.files.append(image)
        summary.sizes.append(maps[path].size)
        summary.counts.update(counts)
        summary.classes_an_image.append(tuple(counts))
    if not summary.counts:
        raise UserError(f"every pixel in {split.labels} is {IGNORED}, which means: ignore it.")
    return summary


def _is_plain(listed: Mapping[str, Code] | None) -> bool:
    """Say whether a list gives only names, and so the values 0, 1, 2 and so on."""
    return list((listed or {}).values()) == list(range(len(listed or ())))


def _require_one_palette(maps: Mapping[Path, _LabelMap]) -> None:
    first_seen: dict[int, tuple[list[int], Path]] = {}
    for path, item in maps.items():
        for value, colour in item.colours.items():
            earlier, earlier_path = first_seen.setdefault(value, (colour, path))
            if colour and earlier and colour != earlier:
                raise UserError(
                    f"the palettes differ: the value {value} is the colour {tuple(earlier)} "
                    f"in {earlier_path}, "
                    f"and {tuple(colour)} in {path}. If the colours are the classes: {_HOW_TO_STATE.lower()} "
                    f"road:{','.join(map(str, colour))}. If the values are, save the maps as grey."
                )


def _require_one_foreground(maps: Mapping[Path, _LabelMap], listed: Mapping[str, Code] | None) -> None:
    in_each = {path: set(item.pixels) for path, item in maps.items()}
    if set().union(*in_each.values()) - {0} != {1, IGNORED} or IGNORED in (listed or {}).values():
        return
    ones = [path.name for path, values in in_each.items() if 1 in values]
    whites = [path.name for path, values in in_each.items() if IGNORED in values]
    if not any({1, IGNORED} <= values for values in in_each.values()) and any(
        values == {0, IGNORED} for values in in_each.values()
    ):
        raise UserError(
            f"the foreground is 1 in {amount(len(ones), 'label map')} ({first_few(ones)}), and 255, which "
            f"then means ignore, in {len(whites)} ({first_few(whites)}). Save them all in one way."
        )


def _meaning(
    listed: Mapping[str, Code] | None, seen: dict[int, Path], remarks: Remarks
) -> Mapping[str, Code]:
    as_names = getattr(listed, "as_names", None)
    has_unlisted_values = listed and seen.keys() - {IGNORED, *listed.values()}
    if as_names and has_unlisted_values and seen.keys() <= {IGNORED, *as_names.values()}:
        listed = as_names
    if seen.keys() == {0, IGNORED} and IGNORED not in (listed or {}).values():
        if listed is None or list(listed.values()) != [0, 1]:
            raise UserError(
                f"{seen[IGNORED]} and the other label maps hold only 0 and 255, and 255 means: ignore. If "
                "it is the foreground, name the two classes, as in --classes background,road."
            )
        remarks.notes.append(f"The label maps hold only 0 and 255; reading 255 as {list(listed)[1]!r}.")
        return dict(zip(listed, (0, IGNORED), strict=True))
    if _are_shades(seen.keys()):
        if listed is None:
            remarks.notes.append(
                f"With no classes.txt or --classes, the shades {first_few(sorted(seen), 8)} are the classes."
            )
            return {str(value): value for value in sorted(seen)}
        if list(listed.values()) == list(range(len(seen))):
            remarks.notes.append(
                f"Reading the shades {first_few(sorted(seen), 8)} as the classes, in the list's order."
            )
            return dict(zip(listed, sorted(seen), strict=True))
    if listed is not None:
        return listed
    highest = max(seen.keys() - {IGNORED}, default=0)
    if not 0 < highest < IGNORED:
        path = seen.get(highest, seen.get(IGNORED))
        raise UserError(
            f"the highest value in the label maps is {highest}, in {path}. {_HOW_TO_STATE} road:{highest}."
        )
    remarks.notes.append(f"With no classes.txt or --classes, the values 0 to {highest} are the class names.")
    return {str(value): value for value in range(highest + 1)}


def _are_shades(values: Collection[int]) -> bool:
    """Say whether they are spread out to be told apart by eye, as 0, 128 and 255 are. Then 255 is a class."""
    gaps = np.diff(sorted(values))
    return (
        len(values) > 1
        and max(values) <= IGNORED
        and gaps.min() >= _VISIBLE_GAP
        and len({*values} - {IGNORED}) > 1
    )


def _refuse_soft_edges(pixels: Counter[int], first_seen: Mapping[int, Path]) -> None:
    """Refuse the thin fringe of many greys that smoothing or JPEG leaves between black and white."""
    greys = [value for value in pixels if 0 < value < IGNORED]
    if not greys or max(greys) < 160 or len(greys) < 3 or not (pixels[0] and pixels[IGNORED]):
        return
    if max(pixels[value] for value in greys) < 0.25 * min(pixels[0], pixels[IGNORED]):
        example = first_seen[max(greys)]
        raise UserError(
            f"{example} and other label maps are black and white with soft edges: {len(greys)} greys lie "
            "between 0 and 255, and would each be a class. Threshold them, and save them as PNG. If "
            "the greys "
            "are classes, list them all in classes.txt."
        )


def _read_codes(path: Path, colour: bool) -> tuple[np.ndarray, list[int]]:
    """Return a label map's values, and the palette that they index if there is one."""
    with opened(path) as image:
        if not colour and len(image.getbands()) == 1:
            return np.asarray(image.convert("L") if image.mode == "1" else image), image.getpalette() or []
        rgb = np.asarray(image.convert("RGB")).astype(np.int32)
        alpha = np.asarray(image.getchannel("A")) if "A" in image.getbands() else None
    if colour:
        return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2], []
    if alpha is not None and alpha.min() < 255 and (rgb == rgb[0, 0]).all():  # the mask is the transparency
        return alpha, []
    coloured = rgb[(rgb != rgb[..., :1]).any(2)]
    if len(coloured):
        example = ",".join(map(str, coloured[0]))
        raise UserError(
            f"{path} is a colour (RGB) image, not a map of values. {_HOW_TO_STATE} road:{example}."
        )
    return rgb[..., 0], []


def _in_colour(codes: Sequence[Code | None]) -> bool:
    return any(isinstance(code, tuple | list) for code in codes)


def _packed(code: Any) -> int:
    return code if isinstance(code, int) else code[0] << 16 | code[1] << 8 | code[2]
