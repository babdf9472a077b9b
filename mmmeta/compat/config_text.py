"""Fault: MMEngine cannot read a config that starts with a byte-order mark, as Windows editors save it."""

from types import ModuleType
from typing import IO, Any


def _open(file: Any, mode: str = "r", **options: Any) -> IO[Any]:
    options |= {"encoding": "utf-8-sig"} if mode == "r" else {}
    return open(file, mode, **options)


def repair(host: ModuleType) -> None:
    vars(host)["open"] = _open
