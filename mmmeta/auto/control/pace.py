"""How long a run's steps and validations take, and the clock that they are timed by."""

import time
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Pace:
    """All are in seconds."""

    step: float
    frozen_step: float
    validation: float  # with the saving of a checkpoint

    def seconds_for(self, start: int, end: int, frozen_until: int) -> float:
        """Return the time from iteration `start` to iteration `end`."""
        frozen = min(max(frozen_until, start), end) - start
        return frozen * self.frozen_step + (end - start - frozen) * self.step


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.monotonic()
