"""The hosts' own configs, by their paths or by the short names that `mim` and the inferencers take."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from mmengine.config import Config
from mmengine.fileio import load

from mmmeta.errors import UserError
from mmmeta.hosts.nodes import walk

HOSTS = ("mmdet", "mmseg", "mmpretrain")


def folder_of(package: str) -> Path | None:
    """Where a package keeps its `configs` and `tools`."""
    spec = find_spec(package) if package.isidentifier() else None
    return Path(spec.origin).parent / ".mim" if spec and spec.origin else None


def in_package(package: str, name: str) -> Path:
    if (folder := folder_of(package)) is None:
        raise UserError(f"{package}::{name} needs the package {package}, which is not installed.")
    stem = name.removesuffix(".py")
    if (path := folder / "configs" / f"{stem}.py").is_file():
        return path
    if found := by_name(stem, [package]):
        return found
    known = {_full_name(package, path): path for path in _files([package])}
    hint = _suggest(f"{package}::{name}", known) if "/" in name else near_miss(stem, {}, [package])
    raise UserError(f"{package} has no config {name}.{hint}")


def by_name(name: str, packages: Iterable[str] = HOSTS) -> Path | None:
    """A file's own name comes first, then the names and aliases in the hosts' lists of models."""
    for search in (_by_stem, _by_listed_name):
        found = {
            _full_name(package, path): path for package in packages for path in search(package, name.lower())
        }
        if len(found) > 1:
            raise UserError(f"several configs are called {name}. Give one of {', '.join(found)}.")
        if found:
            return found.popitem()[1]
    return None


def near_miss(name: str, shipped: Mapping[str, Path], packages: Iterable[str] = HOSTS) -> str:
    return _suggest(name, {**{path.stem: path for path in _files(packages)}, **shipped})


def _files(packages: Iterable[str]) -> list[Path]:
    folders = [folder / "configs" for package in packages if (folder := folder_of(package))]
    paths = (path for folder in folders for path in sorted(folder.rglob("*.py")))
    return [path for path in paths if path.parent.name != "common" and "_base_" not in path.parts]


def _full_name(package: str, path: Path) -> str:
    return f"{package}::{path.as_posix().rpartition('.mim/configs/')[2]}"


def _by_stem(package: str, name: str) -> list[Path]:
    return [path for path in _files([package]) if path.stem.lower() == name]


def _by_listed_name(package: str, name: str) -> list[Path]:
    folder = folder_of(package)
    for listing in sorted(folder.glob("configs/**/metafile.y*ml")) if folder else ():
        if name not in listing.read_text(encoding="utf-8").lower():  # parsing them all takes seconds
            continue
        for model in (node for node in walk(load(listing)) if "Config" in node and "Name" in node):
            aliases = model.get("Alias", [])
            names = [model["Name"], *([aliases] if isinstance(aliases, str) else aliases)]
            if folder and name in map(str.lower, names) and (path := folder / model["Config"]).is_file():
                return [path]
    return []


def _suggest(name: str, known: Mapping[str, Path]) -> str:
    """The nearest names that can be trained, as a sentence with a leading space."""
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
