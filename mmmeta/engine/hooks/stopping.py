"""Ctrl-C, SIGTERM and a hook that stops early: save at the next step, then stop."""

import os
import signal
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_reduce, get_backend, is_main_process
from mmengine.hooks import EarlyStoppingHook, EMAHook, Hook
from mmengine.runner import Runner

from mmmeta.config.files.stored import last_checkpoint, read_meta
from mmmeta.engine.hooks.safe_saving import SafeCheckpointHook
from mmmeta.engine.seeded_batches import start_worker
from mmmeta.utils.errors import Stopped
from mmmeta.utils.log import note

_STEPS_BETWEEN_POLLS = 10
_IMAGES_BETWEEN_POLLS = 100


@cache
def _let_forks_be_terminated() -> None:
    """Give forked helpers the default SIGTERM. Their owner, such as a metric's pool, waits for their end.

    The signal is blocked during the fork, since Python forgets one that reaches the inherited handler.
    """
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])

    def restore_default() -> None:
        if isinstance(getattr(signal.getsignal(signal.SIGTERM), "__self__", None), SaveOnSignal):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore_default)


class SaveOnSignal(Hook):
    """Use it as a context, which gives the signals back."""

    priority = "LOWEST"

    def __init__(self) -> None:
        self.received = 0
        self.saver: SafeCheckpointHook | None = None
        self.handlers: dict[int, Any] = {}

    def __enter__(self) -> "SaveOnSignal":
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def before_train(self, runner: Runner) -> None:
        self.saver = next((hook for hook in runner.hooks if isinstance(hook, SafeCheckpointHook)), None)
        if self.saver is None or threading.current_thread() is not threading.main_thread():
            return
        _let_forks_be_terminated()
        self.handlers = {
            number: signal.signal(number, self._receive) for number in (signal.SIGINT, signal.SIGTERM)
        }
        if runner.val_loop is not None:
            loader = runner.val_dataloader
            loader.worker_init_fn = partial(start_worker, loader.worker_init_fn)

    def _receive(self, number: int, frame: object) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self.received = number

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        # Processes on GPUs agree through those, and so wait for them.
        if get_backend() != "nccl" or self.every_n_train_iters(runner, _STEPS_BETWEEN_POLLS):
            self._stop_if_asked(runner, runner.iter + 1)

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if get_backend() == "nccl" and not self.every_n_inner_iters(batch_idx, _IMAGES_BETWEEN_POLLS):
            return
        # While an average of the weights stands in for them, a checkpoint would swap the two.
        if not any(isinstance(hook, EMAHook) for hook in runner.hooks):
            self._stop_if_asked(runner, runner.iter)

    def after_train(self, runner: Runner) -> None:
        if not getattr(runner.train_loop, "stop_training", False) or runner.iter >= runner.max_iters:
            return
        if self.saver is not None and is_main_process():
            last = last_checkpoint(Path(runner.work_dir))
            if last is None or read_meta(last).get("iter") != runner.iter:
                self.saver.save_iteration(runner, runner.iter)
        point = f"iteration {runner.iter:,} of {runner.max_iters:,}" + (
            ", which is saved" if self.saver else ""
        )
        waited = [
            hook
            for hook in runner.hooks
            if isinstance(hook, EarlyStoppingHook) and hook.wait_count >= hook.patience
        ]
        why = "The log says why."
        if waited:
            why = (
                f"{waited[0].monitor} has not passed {waited[0].best_score:g} in {waited[0].patience} "
                "validations."
            )
        note(f"A hook stopped the run early, after {point}. {why}")

    def _stop_if_asked(self, runner: Runner, iters: int) -> None:
        if self.saver is None:
            return
        received = self.received
        if runner.distributed:  # every process stops at the same step
            agreed = torch.tensor([received])
            all_reduce(agreed, "max")
            received = agreed.tolist()[0]
        if received:
            self.saver.save_iteration(runner, iters)
            raise Stopped(received, iters, runner.work_dir)
