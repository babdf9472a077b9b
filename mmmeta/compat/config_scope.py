"""Fault: `_base_ = "package::file.py"` takes only packages on a fixed list, and files in a subfolder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from mmmeta.utils.shipped import shipped_file

_substitutes: ContextVar[Mapping[str, Path]] = ContextVar("substitutes")


@contextmanager
def substituted(name: str, file: Path) -> Iterator[None]:
    """Read the base `mmmeta::NAME` from `file`, while this is open."""
    token = _substitutes.set({name: file})
    try:
        yield
    finally:
        _substitutes.reset(token)


def repair(module: ModuleType) -> None:
    resolve = module.Config._get_cfg_path

    def resolve_ours(base: str, filename: str) -> tuple[str, str | None]:
        if not base.startswith("mmmeta::"):
            return resolve(base, filename)
        name = base.removeprefix("mmmeta::")
        file = _substitutes.get({}).get(name) or shipped_file(name)
        return str(file), None  # no scope: our configs name their frameworks' scopes themselves

    module.Config._get_cfg_path = staticmethod(resolve_ours)
