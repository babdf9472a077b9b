"""Fault: MMEngine imports a package's registries for `type="package.X"`, but not for `_scope_="package"`."""

from importlib import import_module
from types import ModuleType


def repair(mmengine: ModuleType) -> None:
    import_module("mmmeta.registry")
