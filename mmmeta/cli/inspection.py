"""Show what is understood of a data set: splits, classes, counts, problems and a sheet of labelled images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmmeta.cli.arguments import add_classes_flag
from mmmeta.cli.console import new_console, say, table
from mmmeta.errors import UserError

_PICTURES_A_SPLIT = 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DIR", help="the data set's root")
    parser.add_argument(
        "--out", type=Path, metavar="FILE|DIR", help="the sheet (default: in work_dirs/inspect)"
    )
    add_classes_flag(parser)


def run(args: Namespace) -> None:
    from mmmeta.data import formats
    from mmmeta.data.class_lists import names_from
    from mmmeta.data.images import SUFFIXES, find_images
    from mmmeta.results import is_sheet, sheet
    from mmmeta.runtime.host_output import capture_host_output
    from mmmeta.saving import NamedFile
    from mmmeta.tasks import TASKS
    from mmmeta.tasks.task import Request

    root, console = args.data.expanduser(), new_console()
    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    if not (layout := formats.find(root)):
        forms = "; ".join(f"{form.title}, as in {form.example}" for form in formats.FORMATS.values())
        raise UserError(f"{root} holds none of these: {forms}.")
    form, splits = layout
    out = args.out or Path("work_dirs", "inspect")
    out = out if out.suffix.lower() in SUFFIXES else out / f"{root.resolve().name}.png"
    places = (place for split in splits for place in (split.images, split.labels))
    inputs = (path for place in places for path in find_images(place))
    target = NamedFile(out, is_sheet, () if is_sheet(out) else inputs, args.overwrite)
    task = next(task for task in TASKS if task.labels == form.labels)
    with capture_host_output(say), formats.reading_once():
        found = task.describe(Request(root, splits, names_from(args.classes or ())))
        shown = [
            (split.name, *item) for split in splits for item in task.examples(split, found, _PICTURES_A_SPLIT)
        ]

    say(f"{root}: {form.title}, {len(found.classes)} classes")
    rows = [
        (item.split.name, f"{len(item.files):,}", str(item.split.images), str(item.split.labels))
        for item in found.summaries
    ]
    console.print(table(("split", "images", "in", "labels"), rows))
    counts = [(name, *(f"{item.counts[name]:,}" for item in found.summaries)) for name in found.classes]
    console.print(table(("class", *(f"{split.name} {form.labels}" for split in splits)), counts))
    for line in found.all_notes() or ["No problems found."]:
        say(line)

    pictures = [labels.draw(pixels[..., ::-1], with_scores=False) for _, _, pixels, labels in shown]
    target.save(sheet(pictures, [f"{name}: {path.name}" for name, path, _, _ in shown], columns=3))
    say(f"Wrote {out}")
