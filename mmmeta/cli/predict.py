"""Find objects, regions or classes in images and videos, and write them as pictures and as data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mmmeta.cli.arguments import add_run_arguments, given_flags
from mmmeta.utils.console import new_console, say, table
from mmmeta.utils.errors import UserError
from mmmeta.utils.wording import amount

if TYPE_CHECKING:
    from mmmeta.pipeline.predicting import Predictions


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="images, videos, or folders to search"
    )


def run(args: Namespace) -> None:
    from mmmeta import api
    from mmmeta.inference.result_files import COUNTS
    from mmmeta.inference.video import is_video

    result = api.predict(args.run, args.inputs, checkpoint=args.checkpoint, **given_flags(args))
    if result.done:
        _show_counts(result)
        videos = sum(map(is_video, result.done))
        inputs = amount(len(result.done) - videos, "image")
        if videos:
            inputs += f" and {amount(videos, 'video')}"
        say(f"Wrote the results for {inputs} to {result.out}. {COUNTS} has the counts for each.")
    if result.skipped:
        files = amount(len(result.done) + len(result.skipped), "file")
        raise UserError(f"skipped {len(result.skipped)} of {files}, as said above.")


def _show_counts(result: "Predictions") -> None:
    heading = result.counted
    if result.score_threshold is not None:
        heading += f", with a score of {result.score_threshold:g} or more"
    if result.counts:
        rows = [(name, f"{count:,}") for name, count in result.counts.items()]
        new_console().print(table(("class", heading), rows))
    else:
        say(f"Found no {heading}.")
