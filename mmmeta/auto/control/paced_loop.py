"""The controller of a run whose length may change. It works from the run's progress, from 0 to 1."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from mmengine.hooks import EarlyStoppingHook, ParamSchedulerHook

from mmmeta.auto.control.course import Course, Point
from mmmeta.auto.control.frozen_start import FrozenStart
from mmmeta.auto.control.reused_batches import ReusedBatch
from mmmeta.engine.loops import IterLoop
from mmmeta.registry import LOOPS
from mmmeta.utils.log import note

_ROUNDING = 1e-6  # of a position


class _PacedSchedulers(ParamSchedulerHook):
    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        runner.train_loop.advance_schedulers(runner.iter + 1)


@LOOPS.register_module()
class PacedLoop(IterLoop):
    """Schedulers, validations and the frozen start are written for `schedule_iters`, and are shares of that.

    `turns` are the points of its `Course`. The saved config has them, so it resumes and repeats exactly.
    """

    _max_iters: int

    def __init__(
        self, *arguments: Any, schedule_iters: int | None = None, turns: Sequence[Point] = (), **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.schedule_iters = schedule_iters or self._max_iters
        self.course = Course(self._max_iters, turns)
        hooks = self.runner.hooks
        self.frozen_start = next((hook for hook in hooks if isinstance(hook, FrozenStart)), None)
        hooks[:] = [_PacedSchedulers() if type(hook) is ParamSchedulerHook else hook for hook in hooks]
        self._schedule_unfreezing()

    def position(self, iteration: int) -> int:
        return math.floor(self.course.progress(iteration) * self.schedule_iters + _ROUNDING)

    @property
    def frozen_until(self) -> int:
        """Return the iteration at which the backbone starts to learn, or 0 if there is no such moment."""
        return (self.frozen_start.reuse.end or 0) if self.frozen_start else 0

    def validations_left(self) -> int:
        if self.runner.val_loop is None:
            return 0
        return (
            math.ceil(self.schedule_iters / self.val_interval)
            - self.position(self._iter) // self.val_interval
        )

    def set_length(self, iteration: int, length: int, progress: float | None = None) -> None:
        """Spread what is left after `iteration` over the steps up to `length`. Each phase keeps its share."""
        self.course = self.course.turned(iteration, length, progress)
        self._max_iters = length
        self._schedule_unfreezing()
        runner = self.runner
        runner.message_hub.update_info("max_iters", length)
        runner.optim_wrapper.initialize_count_status(runner.model, iteration, length)
        settings = {"max_iters": length, "schedule_iters": self.schedule_iters, "turns": self.course.turns}
        for cfg in (runner.cfg, getattr(runner.cfg, "recipe", runner.cfg)):
            cfg.train_cfg.update(settings)

    def advance_schedulers(self, iteration: int) -> None:
        """Bring the schedulers that count iterations to where the schedule is after this one."""
        schedulers = self.runner.param_schedulers
        for scheduler in schedulers if isinstance(schedulers, list) else chain(*schedulers.values()):
            while not scheduler.by_epoch and scheduler._global_step < self.position(iteration):
                scheduler.step()

    def step(self, index: int, batch: Any) -> None:
        self.advance_schedulers(self._iter)  # a plateau may have made the course leap
        if self._iter == self.frozen_until:
            self.passes.expect_more_memory()
        self.passes.may_split = not isinstance(batch, ReusedBatch)  # which keeps its features pass by pass
        super().step(index, batch)

    def each_batch(self) -> Generator[Any, None, None]:
        # Parts may differ in their pipelines, so no batch may come again in a later one.
        if self.frozen_start is None or self.frozen_start.reuse.times == 1 or self._max_epochs > 1:
            yield from super().each_batch()
            return
        reuse = self.frozen_start.reuse
        first = reuse.oldest_needed(self._iter)
        with closing(self.batches.load(self.runner, self.batches.endless_indices(first), first)) as batches:
            yield from reuse.in_order(batches, self._iter)

    def is_validation_due(self) -> bool:
        is_unfreezing = self.frozen_start and self.frozen_start.validate and self._iter == self.frozen_until
        return super().is_validation_due() or bool(
            is_unfreezing and self.position(self._iter) >= self.val_begin
        )

    def validate(self) -> None:
        """Validate. A plateau before the backbone has learnt ends the frozen start, and not the run."""
        super().validate()
        stoppers = [hook for hook in self.runner.hooks if isinstance(hook, EarlyStoppingHook)]
        if not self.frozen_start or self._iter > self.frozen_until or self.frozen_until >= self._max_iters:
            return
        if self._iter == self.frozen_until or any(hook.wait_count >= hook.patience for hook in stoppers):
            self.stop_training = False
            for hook in stoppers:
                hook.wait_count = 0
            self._unfreeze_now(self.frozen_start)

    def _unfreeze_now(self, frozen_start: FrozenStart) -> None:
        if self._iter < self.frozen_until:
            note(
                f"The score has stopped rising, so the backbone starts to learn at iteration {self._iter:,}."
            )
            length = self._iter + self._max_iters - self.frozen_until
            self.set_length(self._iter, length, (frozen_start.switch_iter or 0) / self.schedule_iters)

    def _schedule_unfreezing(self) -> None:
        if self.frozen_start and self.frozen_start.switch_iter:
            share = (self.frozen_start.switch_iter - _ROUNDING) / self.schedule_iters
            self.frozen_start.reuse.end = self.course.iteration_at(share)
