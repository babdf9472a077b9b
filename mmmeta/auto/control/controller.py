"""The settings of a config that belong to the controller."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.config import Config, ConfigDict

from mmmeta.config import flag_effects, schedule
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import type_of, value_at, walk

_VALIDATIONS_WITH_PATIENCE = 20


def frozen_starts(cfg: Config) -> list[ConfigDict]:
    return [hook for hook in walk(cfg.get("custom_hooks")) if type_of(hook) == "HoldBackbone"]


def starts_frozen(cfg: Config) -> bool:
    return bool(frozen_starts(cfg))


def use_controller(cfg: Config, is_timed: bool) -> None:
    """Put `PacedLoop` in the place of our plain loop, if the run has anything for it to do."""
    if starts_frozen(cfg):
        cfg.find_unused_parameters = True  # the processes must not wait for a frozen backbone's gradients
    if type_of(cfg.train_cfg) == "IterLoop" and (is_timed or starts_frozen(cfg) or "turns" in cfg.train_cfg):
        cfg.train_cfg.type = "mmmeta.PacedLoop"


@contextmanager
def course_set_aside(cfg: Config, is_kept: bool) -> Iterator[None]:
    """Give a saved run its schedule's own length meanwhile. Its course stays only if that length does."""
    course = {key: cfg.train_cfg.pop(key) for key in ("schedule_iters", "turns") if key in cfg.train_cfg}
    if course:
        course["max_iters"] = cfg.train_cfg.max_iters
        cfg.train_cfg.max_iters = course["schedule_iters"]
    yield
    if course and is_kept and cfg.train_cfg.max_iters == course["schedule_iters"]:
        cfg.train_cfg.update(course)


def set_length(cfg: Config, flags: Flags, info: DatasetInfo, validations: int | None) -> None:
    """Apply a flag's length and --patience. A planned run keeps its number of validations, or gets these."""
    validations = validations or schedule.count_validations(cfg)
    flag_effects.set_length(cfg, flags, info)
    if flags.is_planned and (flags.patience or flags.iters or flags.epochs):
        schedule.validate_often(cfg, _VALIDATIONS_WITH_PATIENCE if flags.patience else validations)
    if flags.patience:
        _set_patience(cfg, flags.patience, task_of(cfg).results.main_score)


def _set_patience(cfg: Config, patience: int, score: str) -> None:
    if not cfg.get("val_dataloader"):
        raise UserError("--patience watches the validation score, and this config has no val_dataloader.")
    best = value_at(cfg, "default_hooks.checkpoint.save_best")
    hook = {"type": "EarlyStoppingHook", "patience": patience, "min_delta": 1e-6, "strict": True}
    if isinstance(best, str) and best != "auto":
        hook["monitor"] = best
    else:
        hook.update(monitor=score, rule="greater")
    others = [other for other in cfg.get("custom_hooks") or () if type_of(other) != hook["type"]]
    cfg.custom_hooks = [*others, hook]
