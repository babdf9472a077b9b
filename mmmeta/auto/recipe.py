"""From an opened config to the recipe that is saved: the plan, then the flags, and last --cfg-options."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from mmengine.config import Config

from mmmeta.auto import best, quick
from mmmeta.config import flags as training_flags
from mmmeta.config import origin
from mmmeta.config.reading import drop_planning
from mmmeta.datasets.description import Description
from mmmeta.errors import UserError
from mmmeta.flags import Flags
from mmmeta.tasks import task_of


def set_recipe(
    cfg: Config, flags: Flags, describe: Callable[[], Description], resumed: Mapping[str, str] | None = None
) -> None:
    """`describe` is called only if the data is needed, so that other mistakes are refused before it is read.

    `resumed` holds the saved settings of a run that continues.
    """
    if flags.augment and flags.recipe != "best":
        raise UserError("--augment belongs to --recipe best. Other recipes keep their config's pipeline.")
    if flags.auto_scale_lr and flags.is_planned:
        raise UserError(f"--recipe {flags.recipe} chooses its own learning rate. Leave --auto-scale-lr out.")
    if flags.tile:
        task_of(cfg).require_tiles()
    flags = replace(flags, accumulate=flags.accumulate or _accumulate_in(cfg, flags))
    if flags.lr is not None:
        flags = replace(flags, cfg_options={origin.LEARNING_RATE: flags.lr, **flags.cfg_options})
    if flags.is_planned:
        cfg.train_cfg.pop("devices", None)
    if flags.recipe == "best":
        best.require_supported(cfg)
        best.set_best(cfg, describe(), flags)
    elif flags.recipe == "quick":
        quick.file_for(cfg)
        quick.set_quick(cfg, describe(), flags)
    else:
        training_flags.set_size(cfg, flags)
        training_flags.set_batch(cfg, flags, describe, resumed or {})
    drop_planning(cfg)
    training_flags.set_schedule_and_options(cfg, flags, describe)


def _accumulate_in(cfg: Config, flags: Flags) -> int | None:
    """The quick recipe keeps the config's loop, and so its way of splitting a batch."""
    return cfg.train_cfg.get("accumulate") if flags.recipe == "quick" else None
