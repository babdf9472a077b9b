"""Find and read configs."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from mmengine.config import Config, ConfigDict

from mmmeta.compat.config_scope import substituted
from mmmeta.config.files import stock, stored
from mmmeta.config.files.custom_imports import import_custom_modules
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import is_from_timm
from mmmeta.utils.shipped import shipped_configs, shipped_file
from mmmeta.weights.described import SUFFIXES


class RunConfig(Config):
    """A config whose saved text reads back unchanged, whatever names and paths it holds."""

    _formatted: ClassVar[dict[str, str]] = {}  # formatting takes a second, and each checkpoint asks for it

    @property
    def recipe(self) -> "RunConfig":
        """The config before it was fitted to a machine. Only that is ever saved."""
        return vars(self).get("_recipe") or self

    def for_fitting(self) -> "RunConfig":
        """Return a copy that may be changed, with this as its `recipe`."""
        copy = deepcopy(self)
        object.__setattr__(copy, "_recipe", self)  # not a key of the config
        return copy

    @property
    def pretty_text(self) -> str:
        if self.recipe is not self:
            return self.recipe.pretty_text
        key = repr(self._cfg_dict)
        if key not in self._formatted:
            self._formatted.clear()
            # MMEngine expands {{...}} anywhere in a file. In its own output, only strings hold two braces.
            self._formatted[key] = super().pretty_text.replace("{{", "{\\x7b")
        return self._formatted[key]

    def dump(self, file: str | Path | None = None) -> str | None:
        """Write nothing, or the Runner would overwrite a run's config before it knows that it can start."""
        return None if file and Path(file).name == stored.CONFIG else super().dump(file)


def find_config(name: str) -> Path:
    """Return the file for a path, a work directory, a shipped config's name, or a stock config's."""
    package, _, inner_name = name.rpartition("::")
    if package not in ("", "mmmeta"):
        return stock.in_package(package, inner_name)
    path = Path(inner_name).expanduser()
    if path.suffix in SUFFIXES:
        raise UserError(
            f"{name} is not a config. To train on from a .safetensors file, give it as --weights."
        )
    if not package and path.is_file():
        return path
    if not package and (path / stored.CONFIG).is_file():
        return path / stored.CONFIG
    shipped = shipped_file(path.as_posix().removeprefix("configs/"))
    if shipped in shipped_configs().values():
        return shipped
    if path.is_dir():
        raise UserError(f"{path} is not a work directory: it has no {stored.CONFIG}.")
    stem = path.name.removesuffix(".py")
    stock_config = stock.by_name(stem) if path.parent == Path() else None
    if stock_config:
        return stock_config
    hint = stock.near_miss(stem, shipped_configs())
    raise UserError(
        f"{name} is not a config file, a work directory or a config's name.{hint} See `mmmeta list`."
    )


def read_file(path: Path, plan: Mapping[str, Any] | None = None) -> Config:
    """Run a config file. With a `plan`, that is what the file finds in `_base_.plan`."""
    with ExitStack() as stack:
        if plan is not None:
            plan_file = Path(stack.enter_context(TemporaryDirectory()), "plan.py")
            plan_file.write_text(f"plan = {plan!r}")
            stack.enter_context(substituted("_base_/plan.py", plan_file))
        try:
            cfg = Config.fromfile(path, import_custom_modules=False)
            import_custom_modules(cfg, [*files_of(cfg), path])
        except Exception as error:  # a config is the user's code
            raise UserError(f"cannot read the config {path}: {type(error).__name__}: {error}") from error
    return cfg


def is_planned(cfg: Config) -> bool:
    """Say whether it is a file of configs/auto, or comes from one, and so waits for its plan."""
    return "plan" in cfg and "plan_rules" in cfg


def drop_planning(cfg: Config) -> None:
    """Remove what only served to fill the config in, so that the saved config is an ordinary one."""
    if is_planned(cfg):
        for key in ("plan", "plan_rules", "train_pipeline", "test_pipeline"):
            cfg.pop(key, None)


def read_config(path: Path) -> Config:
    cfg = read_file(path)
    if "model" not in cfg:
        raise UserError(f"{path} is not a whole config: it has no `model`.")
    stored.require_known_format(cfg.get("mmmeta"), path)
    named = f"{path.absolute()}\n"  # MMEngine leaves this line out for a config with Python's own imports
    return RunConfig(cfg.to_dict(), cfg_text=cfg.text if named in cfg.text else f"{cfg.text}\n{named}")


def require_framework(cfg: Config, source: Path) -> None:
    scope = cfg.get("default_scope")
    if scope and find_spec(scope) is None:
        extra = "all,cls" if scope == "mmpretrain" else "all"
        raise UserError(
            f'{source.name} needs {scope}, which is missing. In mmmeta\'s folder: pip install ".[{extra}]"'
        )


def files_of(cfg: Config) -> list[Path]:
    """Return its bases, and last its own file. MMEngine heads the text of each with its path."""
    return [Path(line) for line in cfg.text.splitlines() if line.endswith(".py") and os.path.isfile(line)]


def has_our_backbone(cfg: Config) -> bool:
    backbone = cfg.model.get("backbone", {})
    return str(backbone.get("type")).startswith("mmmeta.") and not is_from_timm(backbone)


def add_hook(cfg: Config, name: str, **options: Any) -> None:
    """Add one of our hooks, in place of the one that a saved config already has."""
    drop_hook(cfg, name)
    cfg.custom_hooks.append(ConfigDict(type=f"mmmeta.{name}", **options))


def drop_hook(cfg: Config, name: str) -> None:
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != f"mmmeta.{name}"]
