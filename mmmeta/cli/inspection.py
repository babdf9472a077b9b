"""Check a data set, and show its splits, classes, counts, problems and a sheet of labelled images."""

import json
import os
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from mmmeta.cli.arguments import LARGEST_SIZE, add_classes_flag, add_range_flag, whole_number
from mmmeta.cli.console import new_console, say, speaker, table
from mmmeta.errors import UserError, first_few

if TYPE_CHECKING:
    from mmmeta.data.description import Description
    from mmmeta.saving import NamedFile

_PICTURES_A_SPLIT = 6


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="PATH", help="the data set's folder, its data.yaml, or a COCO file")
    add("--out", type=Path, metavar="FILE|DIR", help="the sheet (default: in work_dirs/inspect)")
    add("--json", type=Path, metavar="FILE", help="also write the classes, counts and notes there")
    add(
        "--size",
        type=whole_number(32, LARGEST_SIZE),
        metavar="N",
        help="the longer side that you will train at (default: the quick recipe's)",
    )
    add_classes_flag(parser)
    add_range_flag(parser)


def run(args: Namespace) -> None:
    from mmmeta.config.quick import usual_size
    from mmmeta.data import formats
    from mmmeta.data.class_lists import names_from
    from mmmeta.data.decoding import Reading, range_note, range_of
    from mmmeta.data.identity import check_leaks
    from mmmeta.data.object_sizes import shrinking_note
    from mmmeta.runtime.host_output import capture_host_output
    from mmmeta.tasks import TASKS
    from mmmeta.tasks.task import Request

    place, console = args.data.expanduser(), new_console()
    if not place.exists():
        raise UserError(f"{place} is not a folder, a data.yaml or a COCO file.")
    if not (fits := formats.find_all(place)):
        raise UserError(formats.fits_none(place))
    (name, splits), *others = fits
    form, root = formats.FORMATS[name], place if place.is_dir() else place.parent
    task = next(task for task in TASKS if task.labels == form.labels)
    sheet_file, json_file = _outputs(
        args, root, [path for split in splits for path in (split.images, split.labels)]
    )
    with capture_host_output(speaker()), formats.reading_once():
        request = Request(root, splits, names_from(args.classes or ()))
        try:
            found = task.describe(request)
        except UserError as error:  # training does not read the test split
            found = task.describe(replace(request, splits=splits[:2]))
            found.notes.append(f"The test split cannot be scored: {error}")
        check_leaks(found)
        _decode_every_image(found, console)
        found.reading = Reading(range=args.range or range_of(found.survey.deep))
        size = args.size or usual_size(task.crops, found.summaries[0])
        found.notes += shrinking_note(found.summaries[0], size)
        found.notes += [range_note(found.reading.range)] if found.reading.range and found.survey.deep else []
        found.notes += [
            f"It also holds {formats.FORMATS[other].title}, which a segmentor reads." for other, _ in others
        ]
        pictures = _pictures(task, found)

    say(f"{place}: {form.title}, {len(found.classes)} classes")
    _show_tables(found, form.labels, size)
    lines = [*found.all_notes(), *found.faults]
    for line in found.all_notes() or ["No problems found."] * (not lines):
        say(line)
    if json_file:
        counts = {
            item.split.name: {
                "images": len(item.files),
                "counts": {name: item.counts[name] for name in found.classes},
            }
            for item in found.summaries
        }
        json_file.save(
            json.dumps({"format": name, "classes": found.classes, "splits": counts, "notes": lines}, indent=2)
            + "\n"
        )
    if pictures:
        from mmmeta.drawing import sheet

        sheet_file.save(
            sheet([picture for picture, _ in pictures], [caption for _, caption in pictures], columns=3)
        )
        say(f"Wrote {sheet_file.file}")
    if found.faults:
        raise UserError("this data cannot be trained on as it is.\n" + "\n".join(found.faults))


def _outputs(args: Namespace, root: Path, places: list[Path]) -> tuple["NamedFile", "NamedFile | None"]:
    from mmmeta.data.images import SUFFIXES, find_images
    from mmmeta.drawing import is_sheet
    from mmmeta.saving import NamedFile

    def is_report(path: Path) -> bool:
        return json.loads(path.read_bytes()).keys() == {"format", "classes", "splits", "notes"}

    out = args.out or Path("work_dirs", "inspect")
    out = out if out.suffix.lower() in SUFFIXES else out / f"{root.resolve().name}.png"
    images = (path for place in set(places) for path in find_images(place))
    sheet_file = NamedFile(out, is_sheet, () if is_sheet(out) else images, args.overwrite)
    if args.json is None:
        return sheet_file, None
    is_input = args.json.is_file() and any(
        args.json.resolve().is_relative_to(place.resolve()) for place in places
    )
    is_input = is_input and b'"splits"' not in args.json.read_bytes()
    return sheet_file, NamedFile(args.json, is_report, [args.json] if is_input else (), args.overwrite)


def _decode_every_image(found: "Description", console: Any) -> None:
    from mmmeta.cli.progress import Progress
    from mmmeta.data.decoding import Reading
    from mmmeta.data.soundness import decode_all

    files, damaged = [path for summary in found.summaries for path in summary.files], []
    with closing(Progress(console, "check", len(files))) as progress:
        for done, (path, fault) in enumerate(
            zip(files, decode_all(files, Reading(range=(0, 1))), strict=True), 1
        ):
            damaged += [path] if fault else []
            progress.update(done)
    if damaged:
        found.survey.deep = [path for path in found.survey.deep if path not in damaged]
        found.faults.append(
            f"{len(damaged):,} images are cut off or damaged: {first_few(damaged, 10)}. Replace or "
            "remove them."
        )


def _pictures(task: Any, found: "Description") -> list[tuple[Any, str]]:
    from PIL import ImageOps

    pictures = []
    for split in (summary.split for summary in found.summaries):
        try:
            for path, pixels, labels in task.examples(split, found, _PICTURES_A_SPLIT):
                picture = labels.draw(pixels[..., ::-1], with_scores=False)
                pictures.append((ImageOps.contain(picture, (480, 480)), f"{split.name}: {path.name}"))
        except UserError:
            if not found.faults:  # else it is among the damaged ones
                raise
    return pictures


def _show_tables(found: "Description", unit: str, size: int) -> None:
    from mmmeta.data.object_sizes import sides_at

    def span(values: Any) -> str:
        return f"{min(values):,.0f} / {median(values):,.0f} / {max(values):,.0f}" if values else ""

    console, summaries = new_console(), found.summaries
    rows = [
        (item.split.name, f"{len(item.files):,}", _folder_of(item.files), str(item.split.labels))
        for item in summaries
    ]
    console.print(table(("split", "images", "in", "labels"), rows))
    counts = [(name, *(f"{item.counts[name]:,}" for item in summaries)) for name in found.classes]
    console.print(table(("class", *(f"{item.split.name} {unit}" for item in summaries)), counts))
    if summaries[0].objects_an_image:
        spans = [
            (item.split.name, span(item.objects_an_image), span(sides_at(item, size))) for item in summaries
        ]
        console.print(
            table(
                ("least / median / most", "objects an image", f"their side in pixels, at size {size}"), spans
            )
        )


def _folder_of(files: list[Path]) -> str:
    folders = {os.path.normpath(path.parent) for path in files}
    return folders.pop() if len(folders) == 1 else os.path.commonpath(list(map(os.path.abspath, folders)))
