"""Check a data set, and show its splits, classes, counts, problems and a sheet of labelled images."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from mmmeta.cli.arguments import given_flags
from mmmeta.utils.console import new_console, say, table
from mmmeta.utils.errors import UserError
from mmmeta.utils.wording import amount

if TYPE_CHECKING:
    from mmmeta.pipeline.inspecting import Inspection


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="the data set's folder, its data.yaml, or a COCO file; several are joined",
    )
    parser.add_argument("--data", action="append", default=[], type=Path, metavar="PATH", help="the same")


def run(args: Namespace) -> None:
    from mmmeta import api
    from mmmeta.datasets.formats import FORMATS

    paths = [*args.paths, *args.data]
    if not paths:
        raise UserError("inspect needs the PATH of a data set.")
    found = api.inspect(paths, **given_flags(args))
    titles = " and ".join(FORMATS[name].title for name in found.format.split("+"))
    say(f"{', '.join(map(str, paths))}: {titles}, {amount(len(found.classes), 'class')}")
    _show_tables(found)
    for line in found.notes:
        say(line)
    if not found.notes and not found.faults:
        say("No problems found.")
    if found.sheet:
        say(f"Wrote {found.sheet}")
    if found.faults:
        raise UserError("this data cannot be trained on as it is.\n" + "\n".join(found.faults))


def _show_tables(found: "Inspection") -> None:
    from mmmeta.datasets.checks.object_sizes import sides_at

    console = new_console()
    summaries = found.info.summaries
    rows = [
        (item.split.name, f"{len(item.files):,}", _folder_of(item.files), _shown(item.split.labels))
        for item in found.info.members()
    ]
    console.print(table(("split", "images", "in", "labels"), rows))
    counts = [(name, *(f"{item.counts[name]:,}" for item in summaries)) for name in found.classes]
    console.print(table(("class", *(f"{item.split.name} {found.counted}" for item in summaries)), counts))
    if summaries[0].objects_an_image:
        header = ("least / median / most", "objects an image", f"their side in pixels, at size {found.size}")
        spans = [
            (item.split.name, _span(item.objects_an_image), _span(sides_at(item, found.size)))
            for item in summaries
        ]
        console.print(table(header, spans))


def _span(values: Sequence[float]) -> str:
    return f"{min(values):,.0f} / {median(values):,.0f} / {max(values):,.0f}" if values else ""


def _folder_of(files: Sequence[Path]) -> str:
    return _shown(Path(os.path.commonpath([os.path.abspath(path.parent) for path in files])))


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
