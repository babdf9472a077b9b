"""The frameworks' own configs, by their paths or by the short names that `mim` and the inferencers take."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.fileio import load

from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import walk

FRAMEWORKS = ("mmdet", "mmseg", "mmpretrain")


def folder_of(package: str) -> Path | None:
    """Return the folder where a package keeps its `configs` and `tools`."""
    spec = find_spec(package) if package.isidentifier() else None
    return Path(spec.origin).parent / ".mim" if spec and spec.origin else None


def in_package(package: str, name: str) -> Path:
    folder = folder_of(package)
    if folder is None:
        raise UserError(f"{package}::{name} needs the package {package}, which is not installed.")
    stem = name.removesuffix(".py")
    path = folder / "configs" / f"{stem}.py"
    if path.is_file():
        return path
    named = by_name(stem, [package])
    if named:
        return named
    known = {_full_name(package, path): path for path in _files([package])}
    hint = _suggest(f"{package}::{name}", known) if "/" in name else near_miss(stem, {}, [package])
    raise UserError(f"{package} has no config {name}.{hint}")


def by_name(name: str, packages: Iterable[str] = FRAMEWORKS) -> Path | None:
    """Find a config by its file's name, or else by the names and aliases in the frameworks' model lists."""
    for search in (_by_stem, _by_listed_name):
        matches = {
            _full_name(package, path): path for package in packages for path in search(package, name.lower())
        }
        if len(matches) > 1:
            raise UserError(f"several configs are called {name}. Give one of {', '.join(matches)}.")
        if matches:
            return matches.popitem()[1]
    return None


def near_miss(name: str, shipped: Mapping[str, Path], packages: Iterable[str] = FRAMEWORKS) -> str:
    return _suggest(name, {**{path.stem: path for path in _files(packages)}, **shipped})


def _files(packages: Iterable[str]) -> list[Path]:
    folders = [folder / "configs" for folder in map(folder_of, packages) if folder]
    paths = (path for folder in folders for path in sorted(folder.rglob("*.py")))
    return [path for path in paths if path.parent.name != "common" and "_base_" not in path.parts]


def _full_name(package: str, path: Path) -> str:
    return f"{package}::{path.as_posix().rpartition('.mim/configs/')[2]}"


def _by_stem(package: str, name: str) -> list[Path]:
    return [path for path in _files([package]) if path.stem.lower() == name]


def _by_listed_name(package: str, name: str) -> list[Path]:
    folder = folder_of(package)
    if folder is None:
        return []
    for listing in sorted(folder.glob("configs/**/metafile.y*ml")):
        if name not in listing.read_text(encoding="utf-8").lower():  # parsing them all takes seconds
            continue
        for model in walk(load(listing)):
            if "Config" in model and name in _names_of(model) and (folder / model["Config"]).is_file():
                return [folder / model["Config"]]
    return []


def _names_of(model: Mapping[str, Any]) -> list[str]:
    aliases = model.get("Alias", [])
    if isinstance(aliases, str):
        aliases = [aliases]
    return [name.lower() for name in (model.get("Name", ""), *aliases)]


def _suggest(name: str, known: Mapping[str, Path]) -> str:
    """Return the nearest names that can be trained, as a sentence with a leading space."""
    longer = sorted((other for other in known if other.startswith(name)), key=len)[:10]
    near = dict.fromkeys([*longer, *get_close_matches(name, known, n=10)])
    offered = list(islice((other for other in near if _can_train(known[other])), 3))
    return f" Did you mean {' or '.join(offered)}?" if offered else ""


def _can_train(path: Path) -> bool:
    try:
        cfg = Config.fromfile(path, import_custom_modules=False)
    except Exception:  # some need packages or files that are absent
        return False
    return all(cfg.get(key) for key in ("model", "train_dataloader", "train_cfg", "optim_wrapper"))
