"""Paths as a report gives them. People pass it on, so it must not say where the data is kept."""

import os
from pathlib import Path

_ELSEWHERE = "/path/to"


def from_data(path: str | Path, data: Path) -> str:
    """Return the path of an image or a label file from the data's folder, or its name if it is elsewhere."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(data).as_posix() if data in whole.parents else whole.name


def for_a_command(path: str | Path, data: Path) -> str:
    """Return a path from the current folder, or a placeholder if that would name a private folder.

    Private are the home folder, and the folders that hold it or the data.
    """
    whole = Path(os.path.abspath(path))
    if Path.cwd() in whole.parents:
        relative = whole.relative_to(Path.cwd())
        first = Path.cwd() / relative.parts[0]
        if first not in data.parents and not Path.home().is_relative_to(first):
            return relative.as_posix()
    if whole.suffix in (".py", ".pth"):  # a run's file, which is known by its folder
        return f"{_ELSEWHERE}/{whole.parent.name}/{whole.name}"
    return f"{_ELSEWHERE}/{whole.name}"
