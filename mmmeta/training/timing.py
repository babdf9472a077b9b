"""--minutes: time a few steps on this machine, and find the length that fills the time."""

import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config import schedule

_UNTIMED_STEPS, _FEWEST_STEPS, _MOST_STEPS = 3, 3, 200
_SHARE, _LONGEST = 0.02, 20.0  # of the time, and in seconds
_VALIDATED, _LONGEST_VALIDATING = 6, 5.0  # images, and seconds
_SAVING, _ENDING = 0.5, 6.0  # seconds: a checkpoint; the second start and the report
_USUAL_VALIDATING, _MOST_VALIDATING = 0.1, 0.5  # of the time


class _Enough(BaseException):
    pass


class _Stopwatch(Hook):
    priority = "LOWEST"

    def __init__(self, seconds: float) -> None:
        self.seconds, self.marks, self.step, self.validation = seconds, list[float](), 0.0, 0.0

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.marks.append(_now())
        timed = self.marks[_UNTIMED_STEPS - 1 :]
        is_long = len(timed) > _FEWEST_STEPS and timed[-1] - timed[0] >= self.seconds
        broadcast_object_list(done := [is_long or len(timed) > _MOST_STEPS])
        if done[0]:
            self.step = (timed[-1] - timed[0]) / (len(timed) - 1)
            self.validation = _validation_seconds(runner)
            raise _Enough


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _validation_seconds(runner: Runner) -> float:
    if runner.val_loop is None:
        return 0.0
    dataset, times = runner.val_dataloader.dataset, []
    runner.model.eval()
    for index in range(min(_VALIDATED, len(dataset))):
        start = _now()
        with torch.no_grad():
            runner.model.val_step(runner.val_dataloader.collate_fn([dataset[index]]))
        times.append(_now() - start)
        if sum(times) > _LONGEST_VALIDATING:
            break
    return fmean(times[1:] or times) * len(dataset) / runner.world_size


def iterations_for(
    cfg: Config,
    minutes: float,
    began: float,
    validations: range,
    build: Callable[[Config, str, Hook], Runner],
) -> tuple[int, int, str]:
    """Also how many `validations` fit, and a line that says so. `began` is by `time.monotonic`."""
    trial, stopwatch = deepcopy(cfg), _Stopwatch(min(_SHARE * 60 * minutes, _LONGEST))
    if schedule.by_epoch(trial):
        trial.train_cfg.update(max_epochs=10**4, val_interval=10**4)
    else:
        trial.train_cfg.update(max_iters=10**6, val_interval=10**6)
    trial.train_cfg.pop("dynamic_intervals", None)
    trial.merge_from_dict(
        {"default_hooks.checkpoint": None, "visualizer": {"type": "Visualizer", "_delete_": True}}
    )
    trial.default_hooks.pop("visualization", None)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, suppress(_Enough):
        build(trial, folder, stopwatch).train()
    left = 60 * minutes - (time.monotonic() - began) - _ENDING
    each = stopwatch.validation + _SAVING
    count = max((n for n in validations if n * each <= _USUAL_VALIDATING * left), default=validations[0])
    validating = count * each
    is_short = left <= 0 or validating > _MOST_VALIDATING * left
    seconds = max(left - validating, (1 - _MOST_VALIDATING) * left, 0.1 * 60 * minutes)
    broadcast_object_list(iters := [max(1, int(seconds / stopwatch.step)), count])
    return (
        iters[0],
        iters[1],
        (
            f"Timed     {stopwatch.step:.3f} s a step and {stopwatch.validation:.0f} s a validation, "
            f"so {iters[0]:,} "
            + (
                f"iterations. Starting and validating will take it past {minutes:g} minutes"
                if is_short
                else f"iterations fill {minutes:g} minutes"
            )
        ),
    )
