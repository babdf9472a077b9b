"""Find what to predict on, and give each input a name of its own under the output folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmmeta.data.images import READ_SUFFIXES, walk_files
from mmmeta.errors import UserError
from mmmeta.inference import video
from mmmeta.inference.released_output import adopt_released_output
from mmmeta.saving import Folder
from mmmeta.tasks.pixels import OVERLAY


def plan(inputs: Sequence[Path], out: Folder) -> dict[Path, Path]:
    """Each image, and its own name under `out`. Names differ in more than their suffix or case."""
    inside = out.path.resolve()
    for source in inputs:
        if not source.exists():
            raise UserError(f"{source} does not exist.")
        if source.is_dir() and source.resolve() == inside:
            raise UserError(
                f"--out {out.path} is an input folder, whose images would be replaced. Choose another."
            )
    found: dict[Path, tuple[Path, Path]] = {}
    perhaps_output: dict[Path, Path] = {}
    for source in inputs:
        holds_output = source.is_dir() and inside.is_relative_to(source.resolve())
        for path in (
            map(Path, walk_files(source, (*READ_SUFFIXES, *video.SUFFIXES))) if source.is_dir() else [source]
        ):
            found.setdefault(
                path.absolute(), (path, path.relative_to(source) if source.is_dir() else Path(path.name))
            )
            if holds_output and path.resolve().is_relative_to(inside):
                perhaps_output[path] = path.resolve().relative_to(inside)
    adopt_released_output(out, _apart(item for item in found.values() if item[0] not in perhaps_output))
    earlier = {path for path, name in perhaps_output.items() if out.has_written(name)}
    if not (names := _apart(item for item in found.values() if item[0] not in earlier)):
        raise UserError(f"there are no images or videos in {', '.join(map(str, inputs))}.")
    originals = {_stem(path.resolve()) for path in names}
    for path, name in names.items():
        if originals & {_stem(inside / name), _stem(inside / name) + OVERLAY}:
            raise UserError(
                f"the results for {path} would replace an input in {out.path}. Choose another --out."
            )
    out.inputs = list(names)
    return names


def _apart(named: Iterable[tuple[Path, Path]]) -> dict[Path, Path]:
    """Also once their folders are part of their names, as in a data set."""
    names, taken = {}, set[str]()
    for path, wanted in named:
        name, copy = wanted, 1
        while taken & (stems := {(flat := _stem(Path("__".join(name.parts)))), flat + OVERLAY}):
            copy += 1
            name = wanted.with_stem(f"{wanted.stem}-{copy}")
        taken |= stems
        names[path] = name
    return names


def _stem(path: Path) -> str:
    return os.path.splitext(path)[0].casefold()
