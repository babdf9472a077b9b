"""Predict on files and folders, and write pictures and machine-readable results."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mmmeta.data.decoding import Reading, read_image
from mmmeta.data.images import find_images, header
from mmmeta.data.survey import Survey
from mmmeta.errors import UserError
from mmmeta.inference.predictor import Predictor
from mmmeta.inference.released_output import CLASS_LIST, RECORDS, adopt_released_output
from mmmeta.log import note
from mmmeta.saving import Folder
from mmmeta.tasks.pixels import OVERLAY
from mmmeta.tasks.task import Task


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
        for path in find_images(source) if source.is_dir() else [source]:
            found.setdefault(
                path.absolute(), (path, path.relative_to(source) if source.is_dir() else Path(path.name))
            )
            if holds_output and path.resolve().is_relative_to(inside):
                perhaps_output[path] = path.resolve().relative_to(inside)
    adopt_released_output(out, _apart(item for item in found.values() if item[0] not in perhaps_output))
    earlier = {path for path, name in perhaps_output.items() if out.has_written(name)}
    if not (names := _apart(item for item in found.values() if item[0] not in earlier)):
        raise UserError(f"there are no images in {', '.join(map(str, inputs))}.")
    originals = {_stem(path.resolve()) for path in names}
    for path, name in names.items():
        if originals & {_stem(inside / name), _stem(inside / name) + OVERLAY}:
            raise UserError(
                f"the results for {path} would replace an input in {out.path}. Choose another --out."
            )
    out.inputs = list(names)
    return names


def claim(out: Folder, task: Task, names: dict[Path, Path]) -> None:
    pictures = [picture for name in names.values() for picture in task.picture_names(name)]
    out.claim([*pictures, RECORDS if task.records else CLASS_LIST])


def _apart(named: Iterable[tuple[Path, Path]]) -> dict[Path, Path]:
    names, taken = {}, set[str]()
    for path, wanted in named:
        name, copy = wanted, 1
        while taken & (stems := {_stem(name), _stem(name) + OVERLAY}):
            copy += 1
            name = wanted.with_stem(f"{wanted.stem}-{copy}")
        taken |= stems
        names[path] = name
    return names


def _stem(path: Path) -> str:
    return os.path.splitext(path)[0].casefold()


def write_predictions(
    predictor: Predictor,
    names: dict[Path, Path],
    out: Folder,
    score_threshold: float,
    done: Callable[[UserError | None], None],
) -> None:
    """`done` hears of each image. Records are written as they come, so that memory stays flat."""
    records = _predict_all(predictor, names, out, score_threshold, done)
    if predictor._task.records is None:
        out.write(CLASS_LIST, "".join(" ".join(name.split()) + "\n" for name in predictor.classes))
        list(records)
        return
    with out.writing(RECORDS) as partial, partial.open("w") as file:
        file.write("[")
        for index, record in enumerate(records):
            file.write(",\n"[index == 0 :] + json.dumps(record))
        file.write("\n]\n")


def _predict_all(
    predictor: Predictor,
    names: dict[Path, Path],
    out: Folder,
    score_threshold: float,
    done: Callable[[UserError | None], None],
) -> Iterator[dict[str, Any]]:
    survey, reading, task = Survey(), predictor._reading, predictor._task
    for image_id, (path, name) in enumerate(names.items(), 1):
        try:
            survey.add(path, header(path))
            pixels = read_image(path, Reading(range=reading.range))[..., ::-1]
            bands = pixels if reading.bands == 3 else read_image(path, reading)
        except UserError as error:
            done(error)
            continue
        result = predictor.predict(bands, score_threshold)
        for target, picture in zip(task.picture_names(name), task.pictures(result, pixels), strict=True):
            out.write(target, picture)
        source = {"image_id": image_id, "file_name": name.as_posix(), "path": str(path)}
        for record in task.records(result, predictor.category_ids) if task.records else ():
            yield source | record
        done(None)
    for line in survey.notes(reading.bands):
        note(line)
