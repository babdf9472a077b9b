"""The public functions. The commands call them, with each flag as an argument."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmmeta.datasets.formats.class_lists import names_from
from mmmeta.exporting import forms
from mmmeta.exporting.forms import Exported
from mmmeta.flags import Flags, checked_flags, checked_options, distinct_paths
from mmmeta.pipeline import inspecting, predicting, testing, training
from mmmeta.pipeline.inspecting import Inspection
from mmmeta.pipeline.outcome import Outcome
from mmmeta.pipeline.predicting import Predictions
from mmmeta.signatures import with_flags_of
from mmmeta.utils.errors import UserError

PathLike = str | os.PathLike[str]


@with_flags_of("inspect")
def inspect(data: "PathLike | Sequence[PathLike]", **flags: Any) -> Inspection:
    """Check a data set, or several as one, and draw some of its labels.

    Example:
        >>> found = mmmeta.inspect("cells")
        >>> print(found.classes, found.splits["train"].images, found.faults)
    """
    checked = replace(_checked("inspect", flags), data=distinct_paths(_paths("data", data)))
    return inspecting.inspect(checked, checked_options("inspect", flags))


@with_flags_of("train")
def train(config: "PathLike | None" = None, **flags: Any) -> Outcome:
    """Train a model from a config, or with the best recipe for the data, and validate it.

    Example:
        >>> first = mmmeta.train(data="cells", minutes=20)
        >>> second = mmmeta.train(data=["cells", "more"], weights=first.work_dir, work_dir="second")
        >>> print(second.earlier_metrics, second.metrics)
    """
    return train_since(time.monotonic(), config, flags)


def train_since(began: float, config: "PathLike | None", flags: dict[str, Any]) -> Outcome:
    """Train, with `minutes` that count from `began`, by `time.monotonic`. A command's imports take some."""
    return training.train(None if config is None else os.fspath(config), _checked("train", flags), began)


@with_flags_of("test")
def evaluate(run: "PathLike", checkpoint: "PathLike | None" = None, **flags: Any) -> Outcome:
    """Score a work directory, an exported file, or a config with a `checkpoint`.

    Example:
        >>> mmmeta.evaluate("run", split="test").metrics
    """
    return testing.evaluate(os.fspath(run), os.fspath(checkpoint or ""), _checked("test", flags))


@with_flags_of("predict")
def predict(
    run: "PathLike",
    inputs: "PathLike | Sequence[PathLike]",
    out: "PathLike",
    checkpoint: "PathLike | None" = None,
    **flags: Any,
) -> Predictions:
    """Predict on images, videos and folders, and write the results to the folder `out`.

    An input that fails is skipped, and is among the result's `skipped`.

    Example:
        >>> done = mmmeta.predict("run", "photos", out="found", format="yolo")
        >>> print(done.counts, done.skipped)
    """
    options = checked_options("predict", {**flags, "out": out})
    paths = _paths("inputs", inputs)
    return predicting.predict(
        os.fspath(run), os.fspath(checkpoint or ""), paths, _checked("predict", flags), options
    )


@with_flags_of("export")
def export(run: "PathLike", out: "PathLike", checkpoint: "PathLike | None" = None, **flags: Any) -> Exported:
    """Write a whole model as one file, whose name ends in .safetensors or .onnx.

    Example:
        >>> mmmeta.export("run", "model.onnx").outputs
        ['boxes', 'scores', 'labels']
    """
    options = checked_options("export", {**flags, "out": out})
    return forms.export(os.fspath(run), os.fspath(checkpoint or ""), _checked("export", flags), options)


def _checked(command: str, flags: dict[str, Any]) -> Flags:
    checked = checked_flags(command, flags)
    return replace(checked, classes=names_from(checked.classes))


def _paths(name: str, given: Any) -> list[Path]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    items = [given] if is_one else list(given)
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise UserError(f"{name} must be a path, or a list of paths.")
    return list(map(Path, items))
