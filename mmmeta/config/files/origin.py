"""Who wrote a config's settings: a recipe's publisher, or the user. A file's name is no evidence."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config.files import stock
from mmmeta.config.files.reading import files_of
from mmmeta.utils.nodes import value_at
from mmmeta.utils.shipped import shipped_as

OPTIMIZER = "optim_wrapper.optimizer"
LEARNING_RATE = "optim_wrapper.optimizer.lr"
BATCH_SIZE = "train_dataloader.batch_size"
LENGTHS = ("train_cfg.max_iters", "train_cfg.max_epochs")
SCHEDULERS = "param_scheduler"


def is_published_file(file: Path) -> bool:
    """Say whether a framework installed the file, or we ship one with this very text."""
    packages = [folder.parent for folder in map(stock.folder_of, stock.FRAMEWORKS) if folder]
    is_installed = ".mim" in file.parts or any(map(file.is_relative_to, packages))
    return is_installed or shipped_as(file) is not None


def published_files(cfg: Config) -> list[Path]:
    return list(filter(is_published_file, files_of(cfg)))


def own_files(cfg: Config) -> list[Path]:
    return [file for file in files_of(cfg) if not is_published_file(file)]


def is_published(cfg: Config, key: str) -> bool:
    """Say whether the config's files left this setting as a published one has it. Flags play no part."""
    own = own_files(cfg)
    published = published_files(cfg)
    if not own or not published:
        return bool(published)
    if any(f"{written}.".startswith(f"{key}.") for file in own for written in keys_written_in(file)):
        return False
    # A file may also change a base's value in place, or through a variable.
    value = value_at(as_written(files_of(cfg)[-1], cfg.text), key)
    bases = (as_written(file, cfg.text) for file in reversed(published))
    return value is None or any(value_at(base, key) == value and not own_files(base) for base in bases)


@lru_cache(maxsize=16)
def as_written(file: Path, text: str) -> Config:
    """Read a file of a config again. `text`, that of the whole config, tells when the cache is stale."""
    cfg = Config.fromfile(file, import_custom_modules=False)
    return Config(cfg.to_dict(), cfg_text=cfg.text)


def syntax_of(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


def keys_written_in(file: Path) -> list[str]:
    """Return the dotted keys that a file's plain assignments set, such as `optim_wrapper.optimizer.lr`."""
    keys: list[str] = []
    for statement in syntax_of(file).body:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                if isinstance(target, ast.Name):
                    keys += _keys_in(statement.value, target.id)
    return keys


def _keys_in(value: ast.expr, key: str) -> Iterator[str]:
    children: list[tuple[Any, ast.expr]] = []
    if isinstance(value, ast.Call) and getattr(value.func, "id", None) == "dict":
        children = [(item.arg, item.value) for item in value.keywords]
    elif isinstance(value, ast.Dict):
        children = [
            (getattr(name, "value", None), item) for name, item in zip(value.keys, value.values, strict=True)
        ]
    if not children:
        yield key
    for name, child in children:
        yield from _keys_in(child, f"{key}.{name}")
