"""What mmmeta raises, and helpers for its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

LOST_PEER = "another process of this job has ended. See its message, then continue with --resume."
# A pattern. cuBLAS, cuDNN and Triton allocate beside torch's allocator, and have words of their own.
OUT_OF_GPU_MEMORY = r"(CUDA|CUDA error:|\[CUDA\]:) out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED"


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy, so commands print it with no traceback."""


class SlowPathWarning(UserWarning):
    """Results are right, but come more slowly than they could. Commands show it on the console."""


class SetupWarning(UserWarning):
    """A model runs, but probably not as its author meant. Commands show it on the console."""


def suggestion(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that offers the nearest choice, with a leading space; empty when none is near."""
    nearest = get_close_matches(name, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def first_few(items: Sequence[object], limit: int = 3) -> str:
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


class Stopped(BaseException):
    """A signal ended the run, after it had saved."""

    def __init__(self, signal_number: int, iters: int, folder: str) -> None:
        super().__init__(
            f"Stopped after iteration {iters}, saved in {folder}. Continue: the same command with --resume"
        )
        self.exit_status = 128 + signal_number
