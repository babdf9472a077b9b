"""Numbers on the device are read many at a time. Reading one makes the CPU wait until the step has ended."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.logging import MessageHub
from torch import Tensor

from mmmeta.utils.errors import UserError

PAUSE = 5.0  # seconds between readings

_MOST_UNREAD_STEPS = 50
_MOST_UNREAD_SCALARS = 1000
_MOST_SKIPPED_STEPS = 20


def read_all(values: Sequence[Tensor]) -> list[float]:
    """Read all the values with one wait for the device."""
    if values:
        return torch.stack([v.reshape(()).to(values[0].device, torch.float32) for v in values]).tolist()
    return []


class DeferredMessageHub(MessageHub):
    """Holds logged tensors until someone asks for the log."""

    def __init__(self, name: str) -> None:
        self._unread: list[tuple[str, Tensor, int, bool]] = []
        super().__init__(name)

    def update_scalar(self, key: str, value: Any, count: int = 1, resumed: bool = True) -> None:
        if not isinstance(value, Tensor):
            return super().update_scalar(key, value, count, resumed)
        self._unread.append((key, value.detach(), count, resumed))
        if len(self._unread) >= _MOST_UNREAD_SCALARS:
            self._read()

    @property
    def log_scalars(self) -> Any:
        self._read()
        return super().log_scalars

    def get_scalar(self, key: str) -> Any:
        """Return an entry. The timer asks for its own in every step."""
        is_current = key in self._log_scalars and all(key != item[0] for item in self._unread)
        return self._log_scalars[key] if is_current else super().get_scalar(key)

    def state_dict(self) -> dict[str, Any]:
        self._read()
        return super().state_dict()

    def _read(self) -> None:
        unread = self._unread
        self._unread = []
        for (key, _, count, resumed), value in zip(
            unread, read_all([item[1] for item in unread]), strict=True
        ):
            super().update_scalar(key, value, count, resumed)


class LossWatch:
    """Stops a run whose loss is not finite. Whatever saves or scores the weights calls `check` first."""

    def __init__(self) -> None:
        self.unread: list[tuple[int, dict[str, Tensor], bool]] = []
        self.read_at = time.monotonic()
        self.skipped_steps = 0

    def add(self, iteration: int, losses: Mapping[str, Any], has_scaler: bool) -> None:
        if isinstance(losses.get("loss"), Tensor):
            terms = {name: value.detach() for name, value in losses.items() if isinstance(value, Tensor)}
            self.unread.append((iteration, terms, has_scaler))
        if len(self.unread) >= _MOST_UNREAD_STEPS or time.monotonic() - self.read_at >= PAUSE:
            self.check()

    def check(self) -> None:
        unread = self.unread
        self.unread = []
        totals = read_all([terms["loss"] for _, terms, _ in unread])
        self.read_at = time.monotonic()
        for (iteration, terms, has_scaler), total in zip(unread, totals, strict=True):
            self.skipped_steps = 0 if math.isfinite(total) else self.skipped_steps + 1
            if self.skipped_steps > (_MOST_SKIPPED_STEPS if has_scaler else 0):  # a scaler skips such steps
                broken = [
                    name for name, value in terms.items() if name != "loss" and not value.isfinite().all()
                ]
                raise UserError(
                    f"the loss is not finite at iteration {iteration}: {', '.join(broken or ['loss'])}. "
                    "Nothing was saved from that step on. Lower the learning rate (--lr) "
                    "or leave out --amp, then --resume; `mmmeta inspect` "
                    "checks the labels."
                )


def check_losses(runner: Any) -> None:
    watch = getattr(runner._train_loop, "loss_watch", None)
    if watch is not None:
        watch.check()
