"""Predict on files and folders, and write pictures and machine-readable results."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mmmeta.data.images import find_images, read_image
from mmmeta.errors import UserError
from mmmeta.inference.predictor import Predictor
from mmmeta.saving import atomic, save_picture, save_text
from mmmeta.tasks.pixels import OVERLAY

RESULTS = "predictions.json"


def plan(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each image, and its own name under `out`. Names differ in more than their suffix or case."""
    named, seen, inside = [], set(), out.resolve()
    for source in inputs:
        if not source.exists():
            raise UserError(f"{source} does not exist.")
        if source.is_dir() and source.resolve() == inside:
            raise UserError(
                f"--out {out} is an input folder, whose images would be overwritten. Choose another."
            )
        for path in find_images(source) if source.is_dir() else [source]:
            earlier_output = (
                source.is_dir()
                and inside.is_relative_to(source.resolve())
                and path.resolve().is_relative_to(inside)
            )
            if not earlier_output and path.absolute() not in seen:
                seen.add(path.absolute())
                named.append((path, path.relative_to(source) if source.is_dir() else Path(path.name)))
    if not named:
        raise UserError(f"there are no images in {', '.join(map(str, inputs))}.")

    names, taken, originals = {}, set[str](), {_stem(path.resolve()) for path, _ in named}
    for path, wanted in named:
        name, copy = wanted, 1
        while taken & (stems := {_stem(name), _stem(name) + OVERLAY}):
            copy += 1
            name = wanted.with_stem(f"{wanted.stem}-{copy}")
        if originals & {_stem(inside / name), _stem(inside / name) + OVERLAY}:
            raise UserError(
                f"the results for {path} would overwrite an input in {out}. Choose another --out."
            )
        taken |= stems
        names[path] = name
    return names


def _stem(path: Path) -> str:
    return os.path.splitext(path)[0].casefold()


def write_predictions(
    predictor: Predictor,
    names: dict[Path, Path],
    out: Path,
    score_threshold: float,
    done: Callable[[UserError | None], None],
) -> None:
    """`done` hears of each image. Records are written as they come, so that memory stays flat."""
    records = _predict_all(predictor, names, out, score_threshold, done)
    if predictor._task.records is None:
        save_text("".join(" ".join(name.split()) + "\n" for name in predictor.classes), out / "classes.txt")
        list(records)
        return
    with atomic(out / RESULTS) as partial, partial.open("w") as file:
        file.write("[")
        for index, record in enumerate(records):
            file.write(",\n"[index == 0 :] + json.dumps(record))
        file.write("\n]\n")


def _predict_all(
    predictor: Predictor,
    names: dict[Path, Path],
    out: Path,
    score_threshold: float,
    done: Callable[[UserError | None], None],
) -> Iterator[dict[str, Any]]:
    for image_id, (path, name) in enumerate(names.items(), 1):
        try:
            pixels = read_image(path)[..., ::-1]
        except UserError as error:
            done(error)
            continue
        result, task = predictor.predict(pixels, score_threshold), predictor._task
        for target, picture in zip(task.picture_names(name), task.pictures(result, pixels), strict=True):
            save_picture(picture, out / target)
        source = {"image_id": image_id, "file_name": name.as_posix(), "path": str(path)}
        for record in task.records(result, predictor.category_ids) if task.records else ():
            yield source | record
        done(None)
