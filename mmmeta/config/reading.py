"""Find, read and walk configs."""

import os
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from mmengine.config import Config

from mmmeta.compat.config_scope import shipped_folder
from mmmeta.config import stock, stored
from mmmeta.errors import UserError


class RunConfig(Config):
    """A config whose saved text reads back unchanged, whatever names and paths it holds."""

    _formatted: ClassVar[dict[str, str]] = {}  # formatting takes a second, and each checkpoint asks for it

    @property
    def recipe(self) -> "RunConfig":
        """The config before it was fitted to a machine. Only that is ever saved."""
        return vars(self).get("_recipe") or self

    def for_fitting(self) -> "RunConfig":
        """A copy that may be changed, with this as its `recipe`."""
        copy = deepcopy(self)
        object.__setattr__(copy, "_recipe", self)  # not a key of the config
        return copy

    @property
    def pretty_text(self) -> str:
        if self.recipe is not self:
            return self.recipe.pretty_text
        if (key := repr(self._cfg_dict)) not in self._formatted:
            self._formatted.clear()
            # MMEngine expands {{...}} anywhere in a file. In its own output, only strings hold two braces.
            self._formatted[key] = super().pretty_text.replace("{{", "{\\x7b")
        return self._formatted[key]

    def dump(self, file: str | Path | None = None) -> str | None:
        """The Runner would overwrite a run's config before it knows that the run can start."""
        return None if file and Path(file).name == stored.CONFIG else super().dump(file)


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder().glob("*.py"))}


def find_config(name: str) -> Path:
    """`name` is a path, a work directory, a shipped config's name, or a stock config's."""
    if "::" in name and not name.startswith("mmmeta::"):
        return stock.in_package(*name.split("::", 1))
    path, shipped = Path(name.removeprefix("mmmeta::")).expanduser(), shipped_configs()
    if path.suffix in (".safetensors", ".onnx"):
        raise UserError(
            f"{name} is not a config. To train on from a .safetensors file, give it as --weights."
        )
    if path.is_file() and not name.startswith("mmmeta::"):
        return path
    stem = path.name.removesuffix(".py")
    if stem in shipped and path.parent in (Path(), Path("configs")):
        return shipped[stem]
    if (path / stored.CONFIG).is_file():
        return path / stored.CONFIG
    if path.is_dir():
        raise UserError(f"{path} is not a work directory: it has no {stored.CONFIG}.")
    if path.parent == Path() and (found := stock.by_name(stem)):
        return found
    raise UserError(
        f"{name} is not a config file, a work directory or a config's name.{stock.near_miss(stem, shipped)} "
        "See `mmmeta list`."
    )


def read_config(path: Path) -> Config:
    try:
        cfg = Config.fromfile(path)
    except Exception as error:  # a config is the user's code
        raise UserError(f"cannot read the config {path}: {type(error).__name__}: {error}") from error
    if "model" not in cfg:
        raise UserError(f"{path} is not a whole config: it has no `model`.")
    stored.require_known_format(cfg.get("mmmeta"), path)
    named = f"{path.absolute()}\n"  # MMEngine leaves this line out for a config with Python's own imports
    return RunConfig(cfg.to_dict(), cfg_text=cfg.text if named in cfg.text else f"{cfg.text}\n{named}")


def require_host(cfg: Config, source: Path) -> None:
    if (scope := cfg.get("default_scope")) and find_spec(scope) is None:
        extra = "all,cls" if scope == "mmpretrain" else "all"
        raise UserError(
            f'{source.name} needs {scope}, which is missing. In mmmeta\'s folder: pip install ".[{extra}]"'
        )


def files_of(cfg: Config) -> list[Path]:
    """Its bases, and last its own file. MMEngine heads the text of each with its path."""
    return [Path(line) for line in cfg.text.splitlines() if line.endswith(".py") and os.path.isfile(line)]


def has_our_backbone(cfg: Config) -> bool:
    name = str(cfg.model.get("backbone", {}).get("type"))
    return name.startswith("mmmeta.") and name != "mmmeta.TimmBackbone"


def add_hook(cfg: Config, name: str, **options: Any) -> None:
    """Add one of our hooks, in place of the one that a saved config already has."""
    others = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != f"mmmeta.{name}"]
    cfg.custom_hooks = [*others, {"type": f"mmmeta.{name}", **options}]
