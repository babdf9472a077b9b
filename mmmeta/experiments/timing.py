"""The time that trained models take for one image, measured in turn in this process."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from mmengine.device import get_device

from mmmeta.benchmark.measure import Work, interleaved
from mmmeta.config.tiling import tiling_of
from mmmeta.engine.framework_output import capture_framework_output
from mmmeta.inference.predictor import load
from mmmeta.utils.errors import UserError

_ROUNDS = 7
_MOST_AT_ONCE = 16  # models in memory


def inference_times(runs: Sequence[Path]) -> dict[Path, float]:
    """Return each run's milliseconds for `predict`, on noise of the size at which its MACs are counted."""
    times: dict[Path, float] = {}
    with capture_framework_output(lambda message: None):
        for start in range(0, len(runs), _MOST_AT_ONCE):
            works: dict[str, Work] = {}
            for run in runs[start : start + _MOST_AT_ONCE]:
                with suppress(UserError):  # a model that `predict` does not serve has no time
                    works[str(run)] = _prediction_by(run)
            seconds = interleaved(works, _ROUNDS, torch.device(get_device()))
            times |= {Path(run): round(1e3 * median(values), 2) for run, values in seconds.items()}
    return times


def _prediction_by(run: Path) -> Work:
    predictor = load(run)
    tiling = tiling_of(predictor.cfg)
    shape = (tiling.tile, tiling.tile) if tiling else predictor.task.export.tested_shape(predictor.cfg)
    image = np.random.default_rng(0).integers(0, 256, (*shape, predictor.decoding.bands), np.uint8)
    predictor.predict(image)
    return partial(predictor.predict, image)
