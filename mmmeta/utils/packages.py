"""Tell a framework's class from a user's of the same name."""

from typing import Any


def package_of(item: Any) -> str:
    """Return the top package that defines a class or a function, such as "mmdet"."""
    return getattr(item, "__module__", "").partition(".")[0]
