"""Train a model, validate it, and write the work directory."""

import time
from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import given_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        metavar="CONFIG",
        help="a file, a work directory, a name from `mmmeta list`, or that of a stock config "
        "(default: chosen from --data)",
    )


def run(args: Namespace) -> None:
    began = time.monotonic()
    from mmmeta import api
    from mmmeta.cli.scores import show_outcome

    show_outcome(api.train_since(began, args.config, given_flags(args)), "train")
