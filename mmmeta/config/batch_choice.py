"""Choose between a published recipe's total batch and the run's own."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial

from mmengine.config import Config

from mmmeta.config import batch, schedule
from mmmeta.config.data.data_fit import count_training_images
from mmmeta.config.files import origin
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.utils.log import note
from mmmeta.utils.nodes import value_at


def set_batch(
    cfg: Config, flags: Flags, info: DatasetInfo, resumed: Mapping[str, str], has_new_optimizer: bool
) -> None:
    """Keep a published recipe's total batch, or have its learning rate, length and warm-up follow ours.

    `resumed` holds the saved settings of a run that continues.
    """
    count_images = cache(partial(count_training_images, cfg, info))
    is_new_batch = bool(flags.batch_size or flags.accumulate)
    if not is_new_batch and _keeps_total_batch(cfg, flags, count_images, resumed):
        batch.keep_total_batch(cfg)
        return
    if "devices" in cfg.train_cfg and not is_new_batch:
        return
    follows_the_batch = is_new_batch or batch.follows_the_batch(cfg)
    # Scaled down with the batch, the AdamW that --backbone puts in learns less than the SGD that it replaced.
    is_scaled = flags.auto_scale_lr or (follows_the_batch and not has_new_optimizer)
    recipe_batch = batch.recipe_batch(cfg)[0]
    if not flags.has_option(origin.LEARNING_RATE, "auto_scale_lr"):
        batch.note_learning_rate(cfg, is_scaled)
    if is_scaled:
        cfg.auto_scale_lr = {"enable": True, "base_batch_size": recipe_batch}
    if is_scaled or is_new_batch:
        cfg.train_cfg.pop("devices", None)
    if is_new_batch:
        configured_accumulate = cfg.train_cfg.get("accumulate", 1)
        batch_size = flags.batch_size or cfg.train_dataloader.batch_size // configured_accumulate
        cfg.train_dataloader.batch_size = batch_size * (flags.accumulate or configured_accumulate)
    _follow_images_seen(cfg, flags, recipe_batch, count_images, resumed)


def _keeps_total_batch(
    cfg: Config, flags: Flags, count_images: Callable[[], int], resumed: Mapping[str, str]
) -> bool:
    if flags.has_option(origin.BATCH_SIZE, "auto_scale_lr", "train_cfg.accumulate", "train_cfg.type"):
        return False
    if not batch.can_keep_total_batch(cfg):
        return False
    if resumed:
        return "train_cfg.devices" in resumed
    if flags.has_length or flags.has_option(*origin.LENGTHS):
        return False
    updates = schedule.length_of(cfg)
    if schedule.by_epoch(cfg):
        updates *= math.ceil(count_images() / batch.recipe_batch(cfg)[0])
    if updates < batch.FEWEST_UPDATES:
        note(f"Batch     not the recipe's, at which this data would give only {updates:,} updates")
    return updates >= batch.FEWEST_UPDATES


def _follow_images_seen(
    cfg: Config, flags: Flags, recipe_batch: int, count_images: Callable[[], int], resumed: Mapping[str, str]
) -> None:
    """Fit a published length and warm-up to the run's batch. Those that the user wrote stay."""
    run_batch = batch.batch_of_the_run(cfg, flags)
    if flags.has_option(origin.SCHEDULERS):
        return
    if not schedule.by_epoch(cfg):
        if flags.has_length:  # the whole schedule is stretched, warm-up and all
            return
        if origin.is_published(cfg, "train_cfg.max_iters") and not flags.has_option(*origin.LENGTHS):
            batch.keep_images_seen(cfg, recipe_batch, _batch_at_the_start(resumed) or run_batch)
            return
    if not (value_at(cfg, "auto_scale_lr.enable") and origin.is_published(cfg, origin.SCHEDULERS)):
        return
    iters = None  # a flag's length caps the warm-up as it is applied
    if not flags.has_length:
        given = [flags.cfg_options[key] for key in origin.LENGTHS if key in flags.cfg_options]
        iters = given[0] if given else schedule.length_of(cfg)
        if schedule.by_epoch(cfg):
            iters *= math.ceil(count_images() / run_batch)
    schedule.scale_warm_up(cfg, recipe_batch / run_batch, iters)


def _batch_at_the_start(resumed: Mapping[str, str]) -> int | None:
    if "processes" not in resumed:
        return None
    return int(resumed["processes"]) * int(resumed[origin.BATCH_SIZE])
