"""The error for mistakes that the user can put right, and the warning for lost speed."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy, so commands print it with no traceback."""


class SlowPathWarning(UserWarning):
    """Results are right, but come more slowly than they could. Commands show it on the console."""


def suggestion(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a leading space; empty when none is near."""
    nearest = get_close_matches(name, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def first_few(items: Sequence[object], limit: int = 3) -> str:
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
