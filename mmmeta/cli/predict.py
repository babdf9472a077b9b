"""Find objects, regions or classes in images and videos, and write them as pictures and as data."""

import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from mmmeta.cli.arguments import add_run_arguments, flags_from
from mmmeta.cli.failures import explain, report_fault
from mmmeta.flags import number
from mmmeta.utils.console import new_console, say, speaker, table
from mmmeta.utils.errors import UserError
from mmmeta.utils.progress import Progress
from mmmeta.utils.wording import amount

if TYPE_CHECKING:
    from mmmeta.tasks import Task


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, videos, or folders to search")
    add("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    add(
        "--score-threshold",
        type=lambda text: text if text == "best" else number(0, 1)(text),
        metavar="X|best",
        help="best: that with the best F1 in validation (default: best after the best recipe, else 0.3)",
    )
    add(
        "--format",
        dest="prelabels",
        choices=["coco", "yolo"],
        help="also make --out a data set, to correct in a labelling tool",
    )
    add("--no-draw", action="store_true", help="write no drawn pictures or videos")


def run(args: Namespace) -> None:
    from mmmeta.config.for_evaluation import open_for_evaluation
    from mmmeta.datasets.images.image_files import unread_note
    from mmmeta.engine.framework_output import capture_framework_output
    from mmmeta.inference import naming, video
    from mmmeta.inference.predictor import Predictor
    from mmmeta.inference.result_files import COUNTS, Wanted, Writer
    from mmmeta.inference.streaming import predict_files
    from mmmeta.tasks import task_of
    from mmmeta.utils.saving import Folder

    flags = flags_from(args)
    out = Folder(args.out, overwrite=args.overwrite)
    wanted = Wanted(not args.no_draw, args.prelabels)
    names = naming.name_inputs(args.inputs, out)
    console = new_console()
    written: list[Path] = []
    failed: list[Path] = []
    with capture_framework_output(speaker()), ExitStack() as job:
        cfg = open_for_evaluation(args.run, args.checkpoint, flags)
        wanted.claim(out, task_of(cfg), names)
        predictor = Predictor(cfg, flags=flags)
        threshold = predictor.threshold_for(args.score_threshold)
        if threading.current_thread() is threading.main_thread():  # a scheduler's stop saves, as Ctrl-C does
            usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            job.callback(signal.signal, signal.SIGTERM, usual_handler)
        writer = job.enter_context(Writer(out, predictor, wanted, names))
        progress = job.enter_context(closing(Progress(console, "predict", len(names))))

        def show_progress(detail: str) -> None:
            progress.update(len(written) + len(failed), detail)

        def finish_input(path: Path, error: Exception | None) -> None:
            if error:
                failed.append(path)
                cause = explain(error, vars(args)) or report_fault(error)
                print(
                    f"skipped: {cause}" if str(path) in cause else f"skipped: {path}: {cause}",
                    file=sys.stderr,
                )
            else:
                written.append(path)
            show_progress("")

        predict_files(predictor, names, threshold, writer, finish_input, show_progress)
    for source in args.inputs:
        for line in unread_note(source):
            say(line)
    if written:
        _show_totals(writer.totals, predictor.task, threshold)
    videos = sum(map(video.is_video, written))
    inputs = amount(len(written) - videos, "image")
    if videos:
        inputs += f" and {amount(videos, 'video')}"
    if written:
        say(f"Wrote the results for {inputs} to {args.out}. {COUNTS} has the counts for each.")
    if failed:
        raise UserError(f"skipped {len(failed)} of {amount(len(names), 'file')}, as said above.")


def _show_totals(totals: Counter[str], task: "Task", threshold: float) -> None:
    heading = task.results.counted
    if task.results.has_score_threshold:
        heading += f", with a score of {threshold:g} or more"
    if totals:
        rows = [(name, f"{count:,}") for name, count in totals.most_common()]
        new_console().print(table(("class", heading), rows))
    else:
        say(f"Found no {heading}.")
