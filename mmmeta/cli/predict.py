"""Find objects, regions or classes in images and videos, and write them as pictures and as data."""

import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from mmmeta.cli.arguments import add_range_flag, add_run_arguments, flags_from, number
from mmmeta.cli.console import new_console, say, speaker, table
from mmmeta.cli.failures import explain, own_up
from mmmeta.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    add_range_flag(parser)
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
        choices=["coco", "yolo"],
        help="also make --out a data set, to correct in a labelling tool",
    )
    add("--no-draw", action="store_true", help="write no drawn pictures or videos")


def run(args: Namespace) -> None:
    from mmmeta.cli.progress import Progress
    from mmmeta.data.images import unread_note
    from mmmeta.inference import naming, video
    from mmmeta.inference.predictor import Predictor, trained_config
    from mmmeta.inference.released_output import COUNTS
    from mmmeta.inference.result_files import Wanted, Writer
    from mmmeta.inference.streaming import predict_files
    from mmmeta.runtime.host_output import capture_host_output
    from mmmeta.saving import Folder
    from mmmeta.tasks import task_of

    out, wanted = Folder(args.out, overwrite=args.overwrite), Wanted(not args.no_draw, args.format)
    console, names, speak = new_console(), naming.plan(args.inputs, out), speaker()
    written: list[Path] = []
    failed: list[Path] = []
    with capture_host_output(speak), ExitStack() as job:
        cfg = trained_config(args.run, args.checkpoint, flags := flags_from(args))
        wanted.claim(out, task := task_of(cfg), names)
        predictor = Predictor(cfg, flags=flags)
        threshold = predictor._threshold(args.score_threshold)
        if threading.current_thread() is threading.main_thread():  # a scheduler's stop saves, as Ctrl-C does
            job.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
            )
        progress = job.enter_context(closing(Progress(console, "predict", len(names))))
        writer = job.enter_context(Writer(out, predictor, wanted, any(map(video.is_video, names))))

        def done(path: Path, error: Exception | None) -> None:
            (failed if error else written).append(path)
            if error:
                cause = explain(error, vars(args)) or own_up(error)
                print(f"skipped: {cause if str(path) in cause else f'{path}: {cause}'}", file=sys.stderr)
            tick("")

        def tick(detail: str) -> None:
            progress.update(len(written) + len(failed), detail)

        predict_files(predictor, names, threshold, writer, done, tick)
    for line in (line for source in args.inputs for line in unread_note(source)):
        say(line)
    heading = (
        f"{task.counted}, with a score of {threshold:g} or more"
        if task.counted == "objects"
        else task.counted
    )
    if writer.totals:
        console.print(
            table(("class", heading), [(name, f"{count:,}") for name, count in writer.totals.most_common()])
        )
    elif written:
        say(f"Found no {heading}.")
    videos = sum(map(video.is_video, written))
    amount = f"{len(written) - videos:,} images" + (f" and {videos:,} videos" if videos else "")
    say(f"Wrote the results for {amount} to {args.out}. {COUNTS} has the counts for each.")
    if failed:
        raise UserError(f"{len(failed)} of {len(names)} files were skipped; they are named above.")
