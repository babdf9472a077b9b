"""Evaluate a checkpoint, and write its scores and report.html."""

from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import add_run_arguments, given_flags
from mmmeta.utils.console import say
from mmmeta.utils.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("file", nargs="?", metavar="CHECKPOINT", help="the same as --checkpoint")


def run(args: Namespace) -> None:
    from mmengine.dist import is_main_process

    from mmmeta import api
    from mmmeta.cli.scores import show_outcome

    if args.file and args.checkpoint:
        raise UserError(f"two checkpoints were given, {args.file} and {args.checkpoint}; keep one.")
    outcome = api.evaluate(args.run, args.file or args.checkpoint, **given_flags(args))
    if outcome.metrics:
        show_outcome(outcome, "test")
    elif is_main_process():
        say("Nothing was scored.")
    for name, path in (("predictions", args.out), ("pictures", args.show_dir)):
        if path and is_main_process():
            say(f"The {name} are in {path}")
