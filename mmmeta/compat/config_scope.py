"""Fault: `_base_ = "package::file.py"` takes only packages on a fixed list, and files in a subfolder."""

from pathlib import Path
from types import ModuleType


def shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / ".mim" / "configs"
    return in_wheel if in_wheel.is_dir() else package.parent / "configs"


def repair(host: ModuleType) -> None:
    resolve = host.Config._get_cfg_path

    def resolve_ours(base: str, filename: str) -> tuple[str, str | None]:
        if base.startswith("mmmeta::"):
            # No scope: the configs name their hosts' types, and carry those scopes themselves.
            return str(shipped_folder() / base.removeprefix("mmmeta::")), None
        return resolve(base, filename)

    host.Config._get_cfg_path = staticmethod(resolve_ours)
