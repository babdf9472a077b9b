"""The one way to replace a method of a live object, for code that must serve any model class."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def replaced(owner: object, name: str, method: Callable[..., Any]) -> Iterator[None]:
    """Have this one object use `method` while the context is open."""
    attributes = vars(owner)
    earlier = attributes.get(name)
    attributes[name] = method
    try:
        yield
    finally:
        if earlier is None:
            del attributes[name]
        else:
            attributes[name] = earlier
