"""A recipe belongs to its total batch. A run keeps that batch, or scales the recipe to its own."""

import math
import re
from math import isfinite
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size

from mmmeta.config import schedule
from mmmeta.config.files import origin
from mmmeta.flags import Flags
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import type_of, value_at

FEWEST_UPDATES = 5000  # a run with fewer at the recipe's batch learns more from many small ones
_NAMED_BATCH = re.compile(r"(?<![a-z\d])([1-9]\d*)xb([1-9]\d*)")
_USUAL_GPUS = {"mmdet": 8, "mmseg": 4, "mmpretrain": 8}  # as each framework's own models were trained
_ABSOLUTE_LEARNING_RATES = ("eta_min", "eta_max", "min_value")


def global_batch(cfg: Config) -> int:
    """Return the images in one update, over all processes."""
    return cfg.train_dataloader.batch_size * (value_at(cfg, "train_cfg.devices") or get_world_size())


def batch_of_the_run(cfg: Config, flags: Flags) -> int:
    """Return the global batch that the config will have once --cfg-options are applied."""
    each = cfg.train_dataloader.batch_size
    return global_batch(cfg) // each * flags.cfg_options.get(origin.BATCH_SIZE, each)


def learning_rate_of(cfg: Config) -> Any:
    return value_at(cfg, origin.LEARNING_RATE)


def recipe_batch(cfg: Config) -> tuple[int, str]:
    """Return the total batch that the config was written for, and how that is known."""
    scaling = cfg.get("auto_scale_lr") or {}
    stated = scaling.get("base_batch_size")
    if scaling.get("enable") and stated:
        return stated, "by the config's auto_scale_lr"
    if cfg.get("mmmeta"):  # a saved run, whose learning rate was final
        return global_batch(cfg), "as in the saved run"
    published = origin.published_files(cfg)[::-1]
    for file in published:
        named = _NAMED_BATCH.search(file.stem)
        if named:
            return int(named[1]) * int(named[2]), f"by the {named[0]} in {file.name}"
    if stated:
        return stated, "by the config's base_batch_size"
    framework = cfg.get("default_scope")
    each = cfg.train_dataloader.batch_size
    if framework in _USUAL_GPUS and published:
        gpus = _USUAL_GPUS[framework]
        return gpus * each, f"assuming {framework}'s usual {gpus} GPUs with {each} images each"
    return global_batch(cfg), "assuming the config's own batch, since it names no other"


def follows_the_batch(cfg: Config) -> bool:
    """Say whether the learning rate is tied to a total batch, by its publisher or by auto_scale_lr."""
    return bool(value_at(cfg, "auto_scale_lr.enable")) or origin.is_published(cfg, origin.LEARNING_RATE)


def can_keep_total_batch(cfg: Config) -> bool:
    """Say whether the recipe is a published one, whose batch these processes can make up."""
    total = recipe_batch(cfg)[0]
    return (
        follows_the_batch(cfg)
        and all(origin.is_published(cfg, key) for key in (origin.BATCH_SIZE, *origin.LENGTHS))
        and type_of(cfg.train_cfg) in schedule.STANDARD_LOOPS
        and "accumulate" not in cfg.train_cfg
        and total % _device_batch(cfg, total) == 0
        and total // _device_batch(cfg, total) >= get_world_size()
    )


def keep_total_batch(cfg: Config) -> None:
    """Have the loop take the batch of each of the recipe's devices, however few there are here."""
    total = recipe_batch(cfg)[0]
    cfg.train_dataloader.batch_size = _device_batch(cfg, total)
    cfg.train_cfg.devices = total // cfg.train_dataloader.batch_size
    cfg.auto_scale_lr = {"enable": False, "base_batch_size": total}  # MMEngine counts real devices


def _device_batch(cfg: Config, total: int) -> int:
    return max(1, min(cfg.train_dataloader.batch_size, total // get_world_size()))


def note_learning_rate(cfg: Config, is_scaled: bool) -> None:
    learning_rate = learning_rate_of(cfg)
    if not isinstance(learning_rate, int | float):
        return
    batch, source = recipe_batch(cfg)
    meaning = f"is for a batch of {batch}, {source}" if is_scaled else "is not scaled"
    note(f"Batch     learning rate {learning_rate:g} {meaning}")


def keep_images_seen(cfg: Config, recipe: int, batch: int) -> None:
    """Stretch a length in iterations, so that the run sees as many images at its own batch."""
    written = cfg.train_cfg.max_iters
    images = written * recipe
    iters = math.ceil(images / batch)
    if iters != written:
        schedule.set_iters(cfg, iters)
        note(
            f"Batch     {written:,} iterations at batch {recipe} are {images:,} images, which take {iters:,} "
            "here. --iters sets another length."
        )


def scale_absolute_learning_rates(cfg: Config, factor: float) -> None:
    """Scale the schedulers' floors too. Left behind, one can lie above the start, so the decay rises."""
    for item in schedule.schedulers(cfg):
        if "LR" in type_of(item) or item.get("param_name") == "lr":
            item.update(
                {
                    key: item[key] * factor
                    for key in _ABSOLUTE_LEARNING_RATES
                    if isinstance(item.get(key), float)
                }
            )


def follow_new_learning_rate(cfg: Config, flags: Flags, written: Any) -> None:
    """Settle a learning rate that --lr or --cfg-options gave in place of the `written` one."""
    _require_valid_learning_rate(cfg)
    if flags.auto_scale_lr and "devices" not in cfg.train_cfg:
        cfg.auto_scale_lr.enable = True
    changes_only_the_start = flags.has_option(origin.LEARNING_RATE) and not flags.has_option(
        origin.SCHEDULERS
    )
    if changes_only_the_start and isinstance(written, float) and written > 0:
        scale_absolute_learning_rates(cfg, (learning_rate_of(cfg) or written) / written)


def _require_valid_learning_rate(cfg: Config) -> None:
    learning_rate = learning_rate_of(cfg)
    if learning_rate is not None and not (
        isinstance(learning_rate, int | float) and isfinite(learning_rate) and learning_rate >= 0
    ):
        raise UserError(
            f"optim_wrapper.optimizer.lr must be a number from 0 up, such as 1e-4, not {learning_rate!r}."
        )
