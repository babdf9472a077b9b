"""Evaluate a checkpoint, and write its scores and report.html."""

from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import add_data_flags, add_run_arguments, flags_from
from mmmeta.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("file", nargs="?", metavar="CHECKPOINT", help="the same as --checkpoint")
    parser.add_argument(
        "--split", choices=["train", "val", "test"], help="default: the one that training validates on"
    )
    add_data_flags(parser)


def run(args: Namespace) -> None:
    from mmmeta.cli.run_display import RunDisplay
    from mmmeta.training.run import evaluate

    if args.file and args.checkpoint:
        raise UserError(f"two checkpoints were given, {args.file} and {args.checkpoint}; keep one.")
    with RunDisplay() as display:
        checkpoint = args.file or args.checkpoint
        display.show_result(evaluate(args.run, checkpoint, flags_from(args), [display], display.say))
