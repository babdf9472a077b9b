"""The `mmmeta` command. Each subcommand is a module with `add_arguments` and `run`.

`run` imports what it needs, so that `--help` waits for no torch.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from mmmeta.cli import (
    benchmark,
    compare,
    convert,
    doctor,
    export,
    flops,
    inspection,
    listing,
    predict,
    reproduce,
    run,
    sweep,
    test,
    train,
)
from mmmeta.cli.arguments import StoreOnce, add_flags
from mmmeta.cli.process import tune_process
from mmmeta.failures import explain, report_fault
from mmmeta.utils.errors import Stopped, UserError
from mmmeta.version import __version__

COMMANDS = {
    "train": train,
    "test": test,
    "reproduce": reproduce,
    "sweep": sweep,
    "compare": compare,
    "flops": flops,
    "predict": predict,
    "export": export,
    "inspect": inspection,
    "list": listing,
    "convert": convert,
    "benchmark": benchmark,
    "doctor": doctor,
    "run": run,
}
_RUN_MODELS = ("train", "test", "reproduce", "sweep", "predict", "export", "doctor")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mmmeta", description="Train, evaluate and ship MetaFormer models.")
    parser.add_argument("--version", action="version", version=f"mmmeta {__version__}")
    parser.add_argument("--debug", action="store_true", help=argparse.SUPPRESS)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        # No abbreviations: one that works today would break when a later flag shares its start.
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        subparser.register("action", None, StoreOnce)
        command.add_arguments(subparser)
        add_flags(subparser, name)
        subparser.add_argument(
            "--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks"
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console cannot spell must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    if args.command in _RUN_MODELS:
        tune_process()
    try:
        COMMANDS[args.command].run(args)
    except Stopped as stop:
        if os.environ.get("RANK", "0") == "0":
            print(stop, file=sys.stderr)
        return stop.exit_status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if args.debug or (args.command == "run" and not isinstance(error, UserError)):  # the script's own
            raise
        print(f"error: {explain(error, vars(args)) or report_fault(error)}", file=sys.stderr)
        return 1
    return 0
