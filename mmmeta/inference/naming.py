"""Find what to predict on, and give each input a name of its own under the output folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmmeta.datasets.images.image_files import READ_SUFFIXES, walk_files
from mmmeta.inference import video
from mmmeta.tasks.task_results import OVERLAY
from mmmeta.utils.errors import UserError
from mmmeta.utils.saving import Folder


def name_inputs(inputs: Sequence[Path], out: Folder) -> dict[Path, Path]:
    """Return each image or video with its name under `out`. Names differ in more than suffix or case."""
    out_folder = out.path.resolve()
    for source in inputs:
        if not source.exists():
            raise UserError(f"{source} does not exist.")
        if source.is_dir() and source.resolve() == out_folder:
            raise UserError(
                f"--out {out.path} is an input folder, whose images would be replaced. Choose another."
            )
    wanted_names: dict[Path, tuple[Path, Path]] = {}  # by absolute path, since inputs may overlap
    for source in inputs:
        for path, name in _files_in(source, out):
            wanted_names.setdefault(path.absolute(), (path, name))
    names = _made_distinct(wanted_names.values())
    if not names:
        raise UserError(f"there are no images or videos in {', '.join(map(str, inputs))}.")
    input_stems = {_stem(path.resolve()) for path in names}
    for path, name in names.items():
        stem = _stem(out_folder / name)
        if input_stems & {stem, stem + OVERLAY}:
            raise UserError(
                f"the results for {path} would replace an input in {out.path}. Choose another --out."
            )
    out.protect(names)
    return names


def _files_in(source: Path, out: Folder) -> Iterator[tuple[Path, Path]]:
    """Yield a source's files, except for what mmmeta wrote to an `out` inside it."""
    if not source.is_dir():
        yield source, Path(source.name)
        return
    out_folder = out.path.resolve()
    holds_output = out_folder.is_relative_to(source.resolve())
    for path in map(Path, walk_files(source, (*READ_SUFFIXES, *video.SUFFIXES))):
        is_in_output = holds_output and path.resolve().is_relative_to(out_folder)
        if not (is_in_output and out.has_written(path.resolve().relative_to(out_folder))):
            yield path, path.relative_to(source)


def _made_distinct(wanted_names: Iterable[tuple[Path, Path]]) -> dict[Path, Path]:
    names = {}
    taken: set[str] = set()
    for path, wanted in wanted_names:
        name = wanted
        copy = 1
        while taken & _stems_used_by(name):
            copy += 1
            name = wanted.with_stem(f"{wanted.stem}-{copy}")
        taken |= _stems_used_by(name)
        names[path] = name
    return names


def _stems_used_by(name: Path) -> set[str]:
    """Return the stems that an image takes. In a data set, its folders become part of its name."""
    stem = _stem(Path("__".join(name.parts)))
    return {stem, stem + OVERLAY}


def _stem(path: Path) -> str:
    return os.path.splitext(path)[0].casefold()
