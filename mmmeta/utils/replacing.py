"""The one way to replace a method or a part of a live object, for code that must serve any model class."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    """Have this one object use `value` while the context is open."""
    attributes = vars(owner)
    earlier = attributes.get(name)
    attributes[name] = value
    try:
        yield
    finally:
        if earlier is None:
            del attributes[name]
        else:
            attributes[name] = earlier
