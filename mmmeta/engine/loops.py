"""MMEngine's training loops, made to resume exactly and to accumulate gradients."""

from bisect import bisect
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import Any

from mmengine.config import Config
from mmengine.hooks import CheckpointHook
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, Runner

from mmmeta.config.schedule import STANDARD_LOOPS, by_epoch
from mmmeta.engine.hooks.safe_saving import SafeCheckpointHook
from mmmeta.engine.passes import Passes
from mmmeta.engine.recipe_devices import DeviceBatches, build_loader
from mmmeta.engine.scalars import LossWatch
from mmmeta.engine.seeded_batches import SeededBatches
from mmmeta.registry import LOOPS
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import type_of

_WORKER_OPTIONS = (
    "num_workers",
    "prefetch_factor",
    "timeout",
    "multiprocessing_context",
    "persistent_workers",
)


def use_our_loop(cfg: Config) -> None:
    """Put our loop in place of a standard one. The user's own stays."""
    if type_of(cfg.train_cfg) in STANDARD_LOOPS:
        cfg.train_cfg.pop("by_epoch", None)
        cfg.train_cfg.type = "mmmeta.EpochLoop" if by_epoch(cfg) else "mmmeta.IterLoop"
    elif cfg.train_cfg.get("accumulate"):
        raise UserError(f"--accumulate does not work with the config's own {type_of(cfg.train_cfg)}.")


class _ExactLoop:
    """Each sample's and each step's randomness follows from the seed and its place in the run.

    An iteration is always one update. With `devices`, it has a batch for each of that many devices, however
    many processes there are. With `accumulate`, each batch is split into that many passes.
    """

    runner: Runner
    dataloader: Any
    _iter: int
    _epoch: int

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        accumulate: int = 1,
        devices: int | None = None,
        **options: Any,
    ) -> None:
        workers = {key: value for key, value in dataloader.items() if key in _WORKER_OPTIONS}
        # MMEngine's loader is only asked for its parts, so it must start no workers.
        idle = {key: value for key, value in dataloader.items() if key not in workers}
        loader, own_devices = build_loader(runner, idle, devices)
        super().__init__(runner, loader, **options)  # type: ignore[call-arg]
        if not len(self.dataloader):
            raise UserError("the training set gives no batch. Check the config's filter_cfg and batch size.")
        own_start = self.dataloader.worker_init_fn if dataloader.get("worker_init_fn") else None
        self.batches = SeededBatches(loader, own_devices, workers, own_start)
        self.passes = Passes(runner, own_devices, accumulate)
        self.loss_watch = LossWatch()

    def step(self, index: int, batch: Any) -> None:
        runner = self.runner
        batches = batch if isinstance(batch, DeviceBatches) else [batch]
        batch = batches[0]  # hooks know only of one
        self.passes.seed(self.passes.devices[0])
        runner.call_hook("before_train_iter", batch_idx=index, data_batch=batch)
        try:
            losses = self.passes.update(batches)
        except Exception:  # as from a matcher that meets NaN: an earlier step may be the cause
            self.loss_watch.check()
            raise
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        self.loss_watch.add(self._iter + 1, losses, scaler is not None and scaler.is_enabled())
        # Our own checkpoint hook checks before it saves.
        saves_unasked = any(
            isinstance(hook, CheckpointHook) and not isinstance(hook, SafeCheckpointHook)
            for hook in runner.hooks
        )
        if saves_unasked or self._iter + 1 >= runner.max_iters:
            self.loss_watch.check()
        runner.call_hook("after_train_iter", batch_idx=index, data_batch=batch, outputs=losses)
        self._iter += 1


@LOOPS.register_module()
class IterLoop(_ExactLoop, IterBasedTrainLoop):
    """`epochs` cuts the run into that many equal parts, which hooks and heads take for epochs."""

    def __init__(self, *arguments: Any, epochs: int = 1, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._max_epochs = epochs

    def position(self, iteration: int) -> int:
        """Return how far the schedule has come after so many iterations. Here the two are the same."""
        return iteration

    def run(self) -> Any:
        self._epoch = min(self._epoch, self._epoch_at(self._iter))  # a resumed run may have been lengthened
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        with closing(self.batches), closing(self.each_batch()) as batches:
            while self._iter < self._max_iters and not self.stop_training:
                self.runner.model.train()
                self.step(self._iter, next(batches))
                if self.runner.val_loop is not None and self.is_validation_due():
                    self.validate()
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        return self.runner.model

    def is_validation_due(self) -> bool:
        """Say whether the last step ended the run, or reached or passed a planned validation."""
        before = self.position(self._iter - 1)
        now = self.position(self._iter)
        self.val_interval = self.dynamic_intervals[bisect(self.dynamic_milestones, now + 1) - 1]
        has_passed_one = now // self.val_interval > before // self.val_interval
        return now >= self.val_begin and (has_passed_one or self._iter == self._max_iters)

    def validate(self) -> None:
        self.runner.val_loop.run()

    def each_batch(self) -> Generator[Any, None, None]:
        indices = self.batches.endless_indices(self._iter)
        while True:
            while self._epoch < self._epoch_at(self._iter):
                self.runner.call_hook("after_train_epoch")
                self._epoch += 1
                self.runner.call_hook("before_train_epoch")
                self.runner.model.train()
            # Workers must not read ahead into a part whose pipeline may differ.
            steps = bisect(range(self._iter, self._max_iters), self._epoch, key=self._epoch_at)
            yield from self.batches.load(self.runner, islice(indices, max(steps, 1)), self._iter)

    def _epoch_at(self, iteration: int) -> int:
        """Return the part in which this iteration ends, so that any run reaches the last."""
        return max(self.position(iteration + 1) * self._max_epochs - 1, 0) // self.position(self._max_iters)


@LOOPS.register_module()
class EpochLoop(_ExactLoop, EpochBasedTrainLoop):
    def run(self) -> Any:
        with closing(self.batches):
            return super().run()

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        done = min(max(self._iter - self._epoch * len(self.dataloader), 0), len(self.dataloader))
        with closing(self.batches.epoch(self.runner, self._iter, skip=done)) as batches:
            for index, batch in enumerate(batches, done):
                self.step(index, batch)
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1
