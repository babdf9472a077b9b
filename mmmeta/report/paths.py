"""Paths as a report gives them. People pass it on, so it must not say where the data is kept."""

import os
from collections.abc import Sequence
from pathlib import Path

_ELSEWHERE = "/path/to"


def from_data(paths: Sequence[Path], sources: Sequence[Path]) -> tuple[str, dict[Path, str]]:
    """Return the folder that these files share, as a path from the data's, and each file's path from there.

    Files of several sources start with their source's name.
    """
    whole = {path: Path(os.path.abspath(path)) for path in paths}
    shared = Path(os.path.commonpath([path.parent for path in whole.values()]))
    if any(shared in source.parents for source in sources) and len(sources) > 1:
        return "", {path: _in_its_source(whole[path], sources) for path in paths}
    folder = next(
        (f"{shared.relative_to(source).as_posix()}/" for source in sources if source in shared.parents), ""
    )
    return folder, {path: whole[path].relative_to(shared).as_posix() for path in paths}


def _in_its_source(path: Path, sources: Sequence[Path]) -> str:
    names = [source.name for source in sources]
    for number, source in enumerate(sources, 1):
        if source in path.parents:
            name = source.name if names.count(source.name) == 1 else f"{source.name} ({number})"
            return f"{name}/{path.relative_to(source).as_posix()}"
    return path.name


def for_a_command(path: str | Path, sources: Sequence[Path]) -> str:
    """Return a path from the current folder, or a placeholder if that would name a private folder.

    Private are the home folder, and the folders that hold it or the data.
    """
    whole = Path(os.path.abspath(path))
    if Path.cwd() in whole.parents:
        relative = whole.relative_to(Path.cwd())
        first = Path.cwd() / relative.parts[0]
        if not any(first in source.parents for source in sources) and not Path.home().is_relative_to(first):
            return relative.as_posix()
    if whole.suffix in (".py", ".pth"):  # a run's file, which is known by its folder
        return f"{_ELSEWHERE}/{whole.parent.name}/{whole.name}"
    return f"{_ELSEWHERE}/{whole.name}"
