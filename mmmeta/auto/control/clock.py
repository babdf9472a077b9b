"""--minutes: correct a run's length while it trains, since no machine keeps the pace of a short trial."""

import time
from collections import deque
from dataclasses import replace
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.auto.control import pace
from mmmeta.auto.control.paced_loop import PacedLoop
from mmmeta.auto.control.sample_scores import SampleScores
from mmmeta.auto.control.trial import Timing

# Shares of the run's time
_BETWEEN_CHECKS = 0.04
_TOLERATED_MISS = 0.025

_REMEMBERED_CHECKS = 4


class Clock(Hook):
    """Tells the loop another length, whenever the run would miss its end."""

    priority = "LOW"  # before a checkpoint is saved, so that the last one is known as such

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.pace = timing.pace
        self.next_check = 0
        self.samples = SampleScores(0)  # the run's own, if it has them
        self.last_check = (0, 0.0)  # an iteration and a time, from which validations are left out
        self.validation_began = 0.0
        # Between recent checks: the seconds that the steps took, and those that the trial foretold.
        self.spans: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED_CHECKS)

    def before_train(self, runner: Runner) -> None:
        self.samples = next((hook for hook in runner.hooks if isinstance(hook, SampleScores)), self.samples)

    def before_val(self, runner: Runner) -> None:
        self.validation_began = pace.now()

    def after_val(self, runner: Runner) -> None:
        seconds = pace.now() - self.validation_began
        self.pace = replace(self.pace, validation=seconds)
        self.last_check = (self.last_check[0], self.last_check[1] + seconds)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        done = runner.iter + 1
        if not self.next_check <= done < runner.max_iters:
            return
        choice = [self._check(runner.train_loop, done)]
        broadcast_object_list(choice)  # all processes take the first one's
        length, self.next_check = choice[0]
        if length != runner.max_iters:
            runner.logger.info(
                f"To keep to --minutes, the length changes from {runner.max_iters} to {length}."
            )
            runner.train_loop.set_length(done, length)

    def _check(self, loop: PacedLoop, done: int) -> tuple[int, int]:
        """Return the length that fills the time, and the iteration of the next check."""
        now = pace.now()
        apart_from_samples = now - sum(self.samples.seconds)
        start, then = self.last_check
        if start:  # the first step includes the loader's start
            self.spans.append(
                (apart_from_samples - then, self.pace.seconds_for(start, done, loop.frozen_until))
            )
        self.last_check = (done, apart_from_samples)

        slowness = 1.0
        length = loop.max_iters
        if self.spans:
            took, foretold = map(sum, zip(*self.spans, strict=True))
            slowness = max(took / foretold, 1e-3)
            needed = slowness * self.pace.seconds_for(done, length, loop.frozen_until)
            scoring = loop.validations_left() * self.pace.validation + self.samples.seconds_to_come()
            seconds_left = self.timing.end - now - scoring
            if abs(needed - seconds_left) > _TOLERATED_MISS * self.timing.seconds:
                length = done + max(int((length - done) * seconds_left / needed), 1)

        next_step = slowness * self.pace.seconds_for(done, done + 1, loop.frozen_until)
        cycle = loop.frozen_start.cycle_at(done) if loop.frozen_start else 1
        cycles = round(_BETWEEN_CHECKS * self.timing.seconds / next_step / cycle)
        return length, done + cycle * max(1, cycles)


def seconds_left_in(runner: Runner) -> float | None:
    """Return what is left of --minutes. The pace so far would mislead, since frozen steps are far quicker."""
    clock = next((hook for hook in runner.hooks if isinstance(hook, Clock)), None)
    return None if clock is None else clock.timing.end - time.monotonic()  # `pace.now` would wait for a GPU
