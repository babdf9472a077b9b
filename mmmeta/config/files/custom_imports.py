"""A config's `custom_imports`, which may name files beside it or in the current folder."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

FOLDERS = "custom_import_folders"  # by this key, a saved config finds those files from anywhere


def names_in(cfg: Config) -> list[str]:
    names = (cfg.get("custom_imports") or {}).get("imports") or []
    return [names] if isinstance(names, str) else list(names)


def import_custom_modules(cfg: Config, config_files: Sequence[Path]) -> None:
    """Import a config's modules, from installed packages first. `config_files` end with its own file."""
    names = [name for name in names_in(cfg) if name != "mmmeta"]
    if not names:
        return
    beside = [file.parent for file in reversed(config_files)]
    candidates = [str(Path(folder).absolute()) for folder in (*beside, *cfg.get(FOLDERS, ()), Path.cwd())]
    packages = {name.partition(".")[0] for name in names}
    folders = [
        folder
        for folder in dict.fromkeys(candidates)
        if any(PathFinder.find_spec(package, [folder]) for package in packages)
    ]
    if folders:
        cfg[FOLDERS] = folders
    sys.path += [folder for folder in folders if folder not in sys.path]
    if cfg.custom_imports.get("allow_failed_imports"):
        import_modules_from_strings(names, allow_failed_imports=True)
    else:
        for name in names:  # MMEngine's function would hide which import failed
            import_module(name)
