"""Within one command, the description, the data sets and the metrics share one reading of each file."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_already_read: ContextVar[dict[Hashable, Any]] = ContextVar("already_read")


@contextmanager
def caching() -> Iterator[None]:
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def cached(key: Hashable, read: Callable[[], _Value]) -> _Value:
    known = _already_read.get({})
    if key not in known:
        known[key] = read()
    return known[key]


def forget() -> None:
    """Drop what was read, which is as large as the data set."""
    _already_read.get({}).clear()
