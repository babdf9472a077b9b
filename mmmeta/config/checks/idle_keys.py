"""Refuse what a user wrote in a config to no effect, and name the key that would work."""

import ast
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config.files import origin
from mmmeta.config.files.reading import files_of, is_planned
from mmmeta.config.options import TOP_LEVEL
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import keyed, value_at

# The keys of mmdet 2 and mmseg 0, and today's.
_RENAMED = {
    "data": "train_dataloader, val_dataloader and test_dataloader",
    "runner": "train_cfg",
    "total_epochs": "train_cfg.max_epochs",
    "total_iters": "train_cfg.max_iters",
    "optimizer_config": "optim_wrapper.clip_grad",
    "lr_config": "param_scheduler",
    "momentum_config": "param_scheduler",
    "evaluation": "train_cfg.val_interval and val_evaluator",
    "checkpoint_config": "default_hooks.checkpoint",
    "log_config": "default_hooks.logger",
    "resume_from": "load_from, with resume=True",
    "fp16": "optim_wrapper.type='AmpOptimWrapper'",
}
# Variables that configs customarily fill other keys from.
_CUSTOMARY = {
    "data_root": "train_dataloader.dataset.data_root",
    "train_pipeline": "train_dataloader.dataset.pipeline",
    "val_pipeline": "val_dataloader.dataset.pipeline",
    "test_pipeline": "test_dataloader.dataset.pipeline",
    "classes": "train_dataloader.dataset.metainfo.classes",
    "metainfo": "train_dataloader.dataset.metainfo",
    "optimizer": "optim_wrapper.optimizer",
    "learning_rate": "optim_wrapper.optimizer.lr",
    "base_lr": "optim_wrapper.optimizer.lr",
    "seed": "randomness.seed",
}
_BY_PRECEDENCE = ("train_cfg", "optim_wrapper", "train_dataloader", "model")
_RULES = "optim_wrapper.paramwise_cfg.custom_keys"
_NEAR = 0.8  # difflib's ratio


def require_effect(cfg: Config) -> None:
    """Refuse settings that have no effect in a config as it was read. A saved run's was checked before."""
    own = origin.own_files(cfg)
    if not own or cfg.get("mmmeta"):
        return
    used = {name for file in files_of(cfg) for name in _names_used_in(file, file in own)}
    settings = {
        key: value for top in (*_BY_PRECEDENCE, *TOP_LEVEL) for key, value in keyed(cfg.get(top), top)
    }
    for file in own:
        written = origin.keys_written_in(file)
        for name in dict.fromkeys(key.partition(".")[0] for key in written):
            is_read = name in TOP_LEVEL or name in used or (is_planned(cfg) and name.startswith("plan"))
            if name in cfg and not is_read:
                _refuse(file, name, _key_that_works(cfg, name, settings))
        for key in written:
            _refuse(file, key, _nearly_the_same(cfg, key, written))


def own_rules(cfg: Config) -> list[str]:
    """Return the keys of `custom_keys` that the user wrote, in a file or in --cfg-options."""
    rules = value_at(cfg, _RULES) or {}
    if cfg.get("mmmeta"):  # a saved config no longer tells them from those of its stock base
        published = [origin.as_written(files_of(cfg)[-1], cfg.text)]
    else:
        published = [origin.as_written(file, cfg.text) for file in origin.published_files(cfg)]
    return [rule for rule in rules if all(rule not in (value_at(base, _RULES) or {}) for base in published)]


def _refuse(file: Path, key: str, working_key: str | None) -> None:
    if working_key:
        raise UserError(f"{file} sets {key}, which nothing reads. Set {working_key}, or delete the line.")


def _names_used_in(file: Path, is_own: bool) -> set[str]:
    """Return the variables that a file reads: its own, and with `_base_.name` those of its bases."""
    nodes = ast.walk(origin.syntax_of(file))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    of_the_bases = re.findall(r"_base_(?:\.|\[['\"])(\w+)", file.read_text(encoding="utf-8-sig"))
    return {*names, *of_the_bases} if is_own else set()


def _key_that_works(cfg: Config, name: str, settings: dict[str, Any]) -> str | None:
    """Return None for a variable that asks for nothing, or for what the config does anyway."""
    if name in _RENAMED:
        return _RENAMED[name]
    misspelt = get_close_matches(name, TOP_LEVEL - cfg.keys() | set(_BY_PRECEDENCE), 1, 0.9)
    if misspelt:
        return misspelt[0]
    has_bases = len(files_of(cfg)) > 1 or "read_base" in cfg.text
    names_other_data = name == "data_root" and os.path.isdir(str(cfg[name]))
    if not (has_bases or names_other_data):
        return None  # a config's dump holds all the stale variables of its bases
    customary = _CUSTOMARY.get(name)
    last_name = (customary or name).rpartition(".")[2]
    keys = [key for key in settings if key.endswith((f".{last_name}", f".max_{last_name}"))]
    keys += _filled_from(cfg, name, settings)
    if any(_is_same(settings[key], cfg[name]) for key in keys):
        return None
    if customary and "dataloader" in customary and not name.endswith("pipeline"):
        return f"{customary} and the same for val_dataloader and test_dataloader"
    return customary or next(iter(keys), None)


def _filled_from(cfg: Config, name: str, settings: dict[str, Any]) -> list[str]:
    """Return the keys that hold the value which a base gave this variable."""
    values = [origin.as_written(file, cfg.text).get(name) for file in files_of(cfg)[:-1]]
    return [key for key, setting in settings.items() if setting and setting in values]


def _is_same(setting: Any, value: Any) -> bool:
    if isinstance(setting, str) and isinstance(value, str):
        return Path(setting) == Path(value)
    if isinstance(setting, dict) and isinstance(value, dict):
        return all(_is_same(item, value.get(key)) for key, item in setting.items())
    return setting == value


def _nearly_the_same(cfg: Config, key: str, written: list[str]) -> str | None:
    """Return the inherited key that this one misspells, in a dict whose reader takes any key."""
    parent, _, name = key.rpartition(".")
    node = value_at(cfg, parent)
    is_free_form = parent.startswith(("model.train_cfg", "model.test_cfg")) and isinstance(node, dict)
    if not is_free_form or "type" in node:
        return None
    inherited = [other for other in node if f"{parent}.{other}" not in written]
    longer_forms = [other for other in inherited if "_" in other and name.startswith(other)]
    near = longer_forms or get_close_matches(name, inherited, 1, _NEAR)
    return f"{parent}.{near[0]}" if near else None
