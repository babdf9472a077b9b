"""Plain, predictable printing."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table


def new_console(file: TextIO | None = None) -> Console:
    """Return a console on `file` or stdout. It has no markup, so brackets in users' names stay text."""
    file = file or sys.stdout
    width = None if file.isatty() else 160
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    result = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD)
    for row in rows:
        result.add_row(*row)
    return result


def say(line: str) -> None:
    """Print a line unwrapped, so that a path stays whole."""
    new_console().print(line, soft_wrap=True)


def speaker() -> Callable[[str], None]:
    """Return a `say` that still reaches the console while the frameworks' output is captured."""
    return partial(new_console().print, soft_wrap=True)
