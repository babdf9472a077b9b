"""Check a data set, and show its splits, classes, counts, problems and a sheet of labelled images."""

import json
import os
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from mmmeta.flags import LARGEST_SIZE, whole_number
from mmmeta.utils.console import new_console, say, speaker, table
from mmmeta.utils.errors import SetupWarning, UserError, first_few
from mmmeta.utils.wording import amount

if TYPE_CHECKING:
    from mmmeta.datasets.info import DatasetInfo
    from mmmeta.utils.saving import NamedFile

_PICTURES_A_SPLIT = 6
_USUAL_MAX_SIZE = 512
_ANY_RANGE = (0, 1)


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


def run(args: Namespace) -> None:
    from mmmeta.datasets.cache import caching

    with caching():
        _inspect(args)


def _inspect(args: Namespace) -> None:
    from mmmeta.datasets import formats
    from mmmeta.datasets.checks.accounting import account_for_images
    from mmmeta.datasets.checks.object_sizes import shrinking_note
    from mmmeta.datasets.formats.class_lists import names_from
    from mmmeta.datasets.images.decoding import Decoding
    from mmmeta.datasets.info import Request
    from mmmeta.engine.framework_output import capture_framework_output
    from mmmeta.tasks import task_reading
    from mmmeta.utils.drawing import sheet

    path = args.data.expanduser()
    if not path.exists():
        raise UserError(f"{path} is not a folder, a data.yaml or a COCO file.")
    fits = formats.find_all(path, args.format)
    if not fits:
        raise UserError(formats.fits_none(path))
    format_name, splits = fits[0]
    label_format = formats.FORMATS[format_name]
    task = task_reading(label_format.labels)
    root = path if path.is_dir() else path.parent
    sheet_file, json_file = _outputs(args, root, splits)

    console = new_console()
    with capture_framework_output(speaker()):
        decoding = Decoding(range=args.range)
        info = _read(
            task,
            Request(root, splits, names=names_from(args.classes or ()), decoding=decoding, is_thorough=True),
        )
        if path.is_dir():
            account_for_images(info, splits, label_format.labels, is_a_guess=not args.format)
        info.remarks.faults += dict.fromkeys(info.remarks.questions)
        _decode_every_image(info, console)
        size = args.size or _usual_size(info)
        info.remarks.notes += shrinking_note(info.summaries[0], size)
        for other_name, _ in fits[1:]:
            title = formats.FORMATS[other_name].title
            info.remarks.notes.append(f"It also holds {title}, which a segmentor reads.")
        shown = _pictures(task, info)

    say(f"{path}: {label_format.title}, {amount(len(info.classes), 'class')}")
    _show_tables(info, label_format.labels, size)
    for line in _notes_on(info):
        say(line)
    if not _notes_on(info) and not info.remarks.faults:
        say("No problems found.")
    if json_file:
        json_file.save(_as_json(format_name, info))
    if shown:
        pictures, captions = zip(*shown, strict=True)
        sheet_file.save(sheet(pictures, captions, columns=3))
        say(f"Wrote {sheet_file.file}")
    if info.remarks.faults:
        raise UserError("this data cannot be trained on as it is.\n" + "\n".join(info.remarks.faults))


def _read(task: Any, request: Any) -> "DatasetInfo":
    from mmmeta.tasks.dataset_reading import read_dataset

    try:
        return read_dataset(task.data, request)
    except UserError as error:  # training does not read the test split
        info = read_dataset(task.data, replace(request, splits=request.splits[:2]))
        info.remarks.notes.append(f"The test split cannot be scored: {error}")
        return info


def _notes_on(info: "DatasetInfo") -> list[str]:
    return [*info.all_notes(), *info.remarks.caveats]


def _usual_size(info: "DatasetInfo") -> int:
    """Return the longer side at which the quick recipe would train a detector."""
    from mmmeta.auto.input_size import usual_size

    sizes = info.summaries[0].sizes
    if sizes:
        return usual_size(median(map(max, sizes)), _USUAL_MAX_SIZE)
    return _USUAL_MAX_SIZE


def _as_json(format_name: str, info: "DatasetInfo") -> str:
    splits = {}
    for summary in info.summaries:
        counts = {name: summary.counts[name] for name in info.classes}
        splits[summary.split.name] = {"images": len(summary.files), "counts": counts}
    notes = [*_notes_on(info), *info.remarks.faults]
    content = {"format": format_name, "classes": info.classes, "splits": splits, "notes": notes}
    return json.dumps(content, indent=2) + "\n"


def _outputs(args: Namespace, root: Path, splits: list[Any]) -> tuple["NamedFile", "NamedFile | None"]:
    from mmmeta.datasets.images.image_files import SUFFIXES
    from mmmeta.utils.saving import Folder, NamedFile

    paths = [path.resolve() for split in splits for path in (split.images, split.labels)]

    def claimed(file: Path) -> NamedFile:
        """Claim a file. One among the data is an input, unless mmmeta wrote it there."""
        is_in_the_data = any(file.resolve().is_relative_to(path) for path in paths)
        is_input = is_in_the_data and not Folder(file.parent).has_written(file.name)
        return NamedFile(file, [file] if is_input else (), args.overwrite)

    out = args.out or Path("work_dirs", "inspect")
    if out.suffix.lower() not in SUFFIXES:
        out /= f"{root.resolve().name}.png"
    return claimed(out), claimed(args.json) if args.json else None


def _decode_every_image(info: "DatasetInfo", console: Any) -> None:
    from mmmeta.datasets.checks.image_check import decode_all
    from mmmeta.datasets.images.decoding import Decoding
    from mmmeta.utils.progress import Progress

    files = [path for summary in info.summaries for path in summary.files]
    damaged = []
    with closing(Progress(console, "check", len(files))) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", SetupWarning)  # about that range, since the real one is not yet known
        for index, fault in enumerate(decode_all(files, Decoding(range=_ANY_RANGE))):
            if fault:
                damaged.append(files[index])
            progress.update(index + 1)
    if damaged:
        info.remarks.faults.append(
            f"Replace or remove {amount(len(damaged), 'damaged or cut-off image')}: {first_few(damaged, 10)}."
        )


def _pictures(task: Any, info: "DatasetInfo") -> list[tuple[Any, str]]:
    from PIL import ImageOps

    from mmmeta.tasks.task_data import evenly_spaced

    pictures = []
    for summary in info.summaries:
        split = summary.split
        try:
            for path, pixels, labels in task.data.examples(
                split, info, evenly_spaced(summary.files, _PICTURES_A_SPLIT)
            ):
                picture = labels.draw(pixels[..., ::-1], with_scores=False)
                pictures.append((ImageOps.contain(picture, (480, 480)), f"{split.name}: {path.name}"))
        except UserError:
            if not info.remarks.faults:  # else it is among the damaged ones
                raise
    return pictures


def _show_tables(info: "DatasetInfo", unit: str, size: int) -> None:
    from mmmeta.datasets.checks.object_sizes import sides_at

    def span(values: Any) -> str:
        if values:
            return f"{min(values):,.0f} / {median(values):,.0f} / {max(values):,.0f}"
        return ""

    console = new_console()
    summaries = info.summaries
    rows = [
        (item.split.name, f"{len(item.files):,}", _folder_of(item.files), str(item.split.labels))
        for item in summaries
    ]
    console.print(table(("split", "images", "in", "labels"), rows))
    counts = [(name, *(f"{item.counts[name]:,}" for item in summaries)) for name in info.classes]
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
    if len(folders) == 1:
        return folders.pop()
    return os.path.commonpath(list(map(os.path.abspath, folders)))
