"""Training and evaluating. The `train` and `test` commands call these, with each flag as an argument."""

import os
import time
from dataclasses import replace
from typing import Any

from mmmeta.datasets.formats.class_lists import names_from
from mmmeta.flags import Flags, checked_flags
from mmmeta.pipeline import testing, training
from mmmeta.pipeline.outcome import Outcome


def train(config: str | os.PathLike[str] | None = None, **flags: Any) -> Outcome:
    """Train a model, as in `train(data="cells", minutes=20)`. `cfg_options` is a dict."""
    return train_since(time.monotonic(), config, flags)


def train_since(began: float, config: str | os.PathLike[str] | None, flags: dict[str, Any]) -> Outcome:
    """Train, with `minutes` that count from `began`, by `time.monotonic`. A command's imports take some."""
    return training.train(None if config is None else os.fspath(config), _checked("train", flags), began)


def evaluate(
    run: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None, **flags: Any
) -> Outcome:
    """Score a work directory, an exported file, or a config with a `checkpoint`."""
    return testing.evaluate(os.fspath(run), os.fspath(checkpoint or ""), _checked("test", flags))


def _checked(command: str, flags: dict[str, Any]) -> Flags:
    checked = checked_flags(command, flags)
    return replace(checked, classes=names_from(checked.classes))
