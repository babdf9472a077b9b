"""Several sources as one data set: their splits as a config states them, and their readings joined."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.info import (
    IMAGES,
    OBJECTS,
    PIXELS,
    Classes,
    DatasetInfo,
    Remarks,
    Request,
    Split,
    Summary,
    counted,
    ids_for,
)
from mmmeta.datasets.outlines import BACKGROUND
from mmmeta.utils.errors import UserError, first_few, suggestion

Readings = Mapping[Path, DatasetInfo]  # of each source

_MOST_PIXEL_CLASSES = 255


def as_settings(split: Split) -> list[dict[str, Any]]:
    """Return the `sources` of a data set's or a metric's config."""
    sources = []
    for member in split.members:
        paths = {"source": str(member.source), "images": str(member.images), "labels": str(member.labels)}
        facts = {
            "format": member.format,
            "part": member.part,
            "origin": member.origin,
            "codes": member.codes or None,
        }
        sources.append(paths | {name: value for name, value in facts.items() if value is not None})
    return sources


def with_sources(split: Split, sources: Sequence[Mapping[str, Any]] | None) -> Split:
    """Return the split that a config's `sources` state, or `split` if it has none."""
    members = [
        Split(
            split.name,
            Path(item["images"]),
            Path(item["labels"]),
            item.get("part"),
            item.get("format"),
            origin=item.get("origin"),
            source=Path(item["source"]),
            codes=tuple(item.get("codes", ())),
        )
        for item in sources or ()
    ]
    return Split.joining(members) if members else split


def join_readings(readings: Readings, request: Request, kind: str) -> DatasetInfo:
    """Join the sources by their classes' names. `kind` is that of the labels that the model learns from."""
    infos = list(readings.values())
    classes = _joined_classes(readings, request)
    if kind == PIXELS and len(classes) > _MOST_PIXEL_CLASSES:
        raise UserError(f"the sources have {len(classes)} classes, and a segmentor takes 255 at most.")
    members = [_member(summary, info, classes) for info in infos for summary in info.summaries]
    summaries = []
    for name in dict.fromkeys(split.name for split in request.splits):
        of_this_split = [member for member in members if member.split.name == name]
        if of_this_split:
            summaries.append(_joined_summary(of_this_split))

    remarks = _joined_remarks(readings)
    dropped = [name for member in members for name in member.counts if name not in classes]
    left_out = tuple(dict.fromkeys([*infos[0].left_out, *dropped]))
    if request.names:
        remarks.notes += counted("Dropped the annotations of {} other class[|es]", left_out)
    if summaries[0].split.name == "train":
        if not summaries[0].counts:
            raise UserError("no source has an object to train on.")
        if kind != IMAGES:
            remarks.notes += _lacking_classes(summaries[0], classes)

    category_ids: tuple[int, ...] = ()
    if kind == OBJECTS:
        category_ids = ids_for(classes, *(dict(zip(i.classes, i.category_ids, strict=True)) for i in infos))
    return DatasetInfo(
        classes,
        category_ids=category_ids,
        left_out=left_out,
        has_stacked_labels=any(info.has_stacked_labels for info in infos),
        codes=members[0].split.codes,
        as_stored=_is_labelled_as_stored(readings),
        summaries=summaries,
        headers=ImageHeaders.joining([info.headers for info in infos]),
        remarks=remarks,
    )


def _joined_classes(readings: Readings, request: Request) -> Classes:
    if request.known.classes and not request.names:
        return request.known.classes
    _require_alike_names(readings)
    found = dict.fromkeys(name for info in readings.values() for name in info.classes)
    if not request.names:
        return tuple(found)
    # Label maps were read with the chosen names. Objects were read whole, since each source may lack some.
    of_maps = [name for info in readings.values() if _has_label_maps(info) for name in info.classes]
    unknown = [] if of_maps else [name for name in request.names if name not in found]
    if unknown:
        raise UserError(f"no source has the class {unknown[0]!r}.{suggestion(unknown[0], found)}")
    background = [BACKGROUND] if any(BACKGROUND in info.codes for info in readings.values()) else []
    return tuple(dict.fromkeys([*(of_maps or [*background, *request.names]), *background]))


def _has_label_maps(info: DatasetInfo) -> bool:
    return bool(info.codes) and BACKGROUND not in info.codes


def _require_alike_names(readings: Readings) -> None:
    """Refuse names that may or may not stand for one class."""
    for (first, one), (second, other) in combinations(readings.items(), 2):
        are_numbered = [all(map(str.isdecimal, info.classes)) for info in (one, other)]
        if one.classes and other.classes and are_numbered[0] != are_numbered[1]:
            numbered, named = (first, second) if are_numbered[0] else (second, first)
            raise UserError(
                f"{numbered} has only numbers for its classes, and {named} has names. Classes are joined "
                f"by name, so name them in {numbered} too, as with a classes.txt."
            )
        spellings = {_letters(name): name for name in one.classes if name not in other.classes}
        for name in other.classes:
            if name not in one.classes and _letters(name) in spellings:
                raise UserError(
                    f"{first} has the class {spellings[_letters(name)]!r}, and {second} has {name!r}. "
                    "Classes are joined by name: spell them alike, or rename one if they are two classes."
                )


def _letters(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _member(summary: Summary, info: DatasetInfo, classes: Classes) -> Summary:
    """Return a source's summary, whose split then holds what was decided of its files."""
    by_name = dict(zip(info.classes, info.codes, strict=False))
    codes = tuple(by_name.get(name) for name in classes) if by_name else ()
    return replace(summary, split=replace(summary.split, origin=info.origin, codes=codes))


def _joined_summary(members: list[Summary]) -> Summary:
    joined = Summary(
        Split.joining([member.split for member in members]), [], Counter(), of_each_source=members
    )
    for member in members:
        joined.files += member.files
        joined.counts += member.counts
        joined.sizes += member.sizes
        joined.object_shares += member.object_shares
        joined.objects_an_image += member.objects_an_image
        joined.object_sides += member.object_sides
        joined.has_run_length_masks |= member.has_run_length_masks
        joined.classes_an_image += member.classes_an_image
    return joined


def _joined_remarks(readings: Readings) -> Remarks:
    joined = Remarks()
    for source, info in readings.items():
        remarks = info.remarks
        joined.notes += [line if str(source) in line else f"{source}: {line}" for line in remarks.notes]
        joined.faults += remarks.faults
        joined.questions += remarks.questions
        joined.caveats += remarks.caveats
    return joined


def _lacking_classes(training: Summary, classes: Classes) -> list[str]:
    notes = []
    for member in training.members:
        lacking = [name for name in classes if training.counts[name] and not member.counts[name]]
        if lacking:
            notes.append(
                f"{member.split.source} has no label of {first_few(lacking, 8)}, which another source has. "
                "If its images show any, the model learns to overlook them."
            )
    return notes


def _is_labelled_as_stored(readings: Readings) -> bool:
    """Say how to turn the photos whose own size cannot tell. A model's data has one way."""
    ways = {info.as_stored: source for source, info in readings.items() if info.headers.unclear}
    if len(ways) > 1:
        raise UserError(
            f"the photos in {ways[True]} were labelled without their EXIF rotation, and those in "
            f"{ways[False]} with it. Remove the tag from those in {ways[True]}."
        )
    return any(ways)
