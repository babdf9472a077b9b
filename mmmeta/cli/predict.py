"""Draw what a trained model finds in images, and write it as JSON or label maps."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import closing
from pathlib import Path

from mmmeta.cli.arguments import add_range_flag, add_run_arguments, flags_from
from mmmeta.cli.console import new_console, say, speaker
from mmmeta.errors import UserError
from mmmeta.results import SCORE_THRESHOLD


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    add_range_flag(parser)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders to search")
    add("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    add("--score-threshold", type=_share, default=SCORE_THRESHOLD, metavar="X", help="default: %(default)s")


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return float(text)


def run(args: Namespace) -> None:
    from mmmeta.cli.progress import Progress
    from mmmeta.data.images import unread_note
    from mmmeta.inference.predictor import Predictor, trained_config
    from mmmeta.inference.result_files import claim, plan, write_predictions
    from mmmeta.runtime.host_output import capture_host_output
    from mmmeta.saving import Folder
    from mmmeta.tasks import task_of

    out = Folder(args.out, overwrite=args.overwrite)
    console, names = new_console(), plan(args.inputs, out)
    outcomes: list[bool] = []
    with capture_host_output(speaker()):
        cfg = trained_config(args.run, args.checkpoint, flags := flags_from(args))
        claim(out, task_of(cfg), names)
        predictor = Predictor(cfg, flags=flags)
        progress = Progress(console, "predict", len(names))

        def done(error: UserError | None) -> None:
            outcomes.append(error is None)
            if error:
                print(f"skipped: {error}", file=sys.stderr)
            progress.update(len(outcomes))

        with closing(progress):
            write_predictions(predictor, names, out, args.score_threshold, done)
    for line in (line for source in args.inputs for line in unread_note(source)):
        say(line)
    say(f"Wrote the results for {sum(outcomes):,} images to {args.out}")
    if not all(outcomes):
        raise UserError(
            f"{outcomes.count(False)} of {len(outcomes)} images could not be read; they are named above."
        )
