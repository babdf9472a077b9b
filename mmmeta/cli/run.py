"""Run any Python script, such as mmdet's tools/test.py, with mmmeta imported first."""

import runpy
import sys
from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from mmmeta.utils.errors import UserError


class _ScriptFolder(str):
    """A spawned loader worker unpickles `sys.path` before it imports the script, and so imports mmmeta."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--local-rank", "--local_rank", help=SUPPRESS)  # torch.distributed.launch passes it
    parser.add_argument(
        "script", metavar="SCRIPT", help="a file, or a framework's own, such as mmdet::tools/test.py"
    )
    parser.add_argument("arguments", metavar="ARGS", nargs=REMAINDER, help="passed on as they are")


def run(args: Namespace) -> None:
    script = Path(args.script).expanduser()
    if "::" in args.script and not script.is_file():
        from mmmeta.config.files.stock import folder_of

        package, _, name = args.script.partition("::")
        folder = folder_of(package)
        if folder:
            script = folder / name
    if not script.is_file():
        raise UserError(f"the script {args.script} is not a file.")
    rank = [] if args.local_rank is None else [f"--local-rank={args.local_rank}"]
    argv = sys.argv
    path = sys.path[:]
    sys.argv = [str(script), *rank, *args.arguments]
    sys.path.insert(0, _ScriptFolder(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.argv = argv
        sys.path[:] = path
