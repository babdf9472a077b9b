"""The flags, in their order: first where things come from, then the recipe, and last --cfg-options."""

from collections.abc import Callable, Mapping
from copy import deepcopy

from mmengine.config import Config

from mmmeta.config import batch, best, quick, schedule, tiling
from mmmeta.config.data_fit import count_training_images
from mmmeta.config.data_paths import set_data_root, set_split
from mmmeta.config.detections import set_cap
from mmmeta.config.initial_weights import set_weights
from mmmeta.config.input_bands import fit_bands
from mmmeta.config.options import merge_options
from mmmeta.config.reading import add_hook
from mmmeta.config.request import Flags
from mmmeta.config.size import set_size
from mmmeta.config.swap import set_backbone
from mmmeta.config.tracking import set_tracking
from mmmeta.data.description import Description
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import loaders
from mmmeta.log import note
from mmmeta.tasks import task_of

_RATE = "optim_wrapper.optimizer.lr"
_VALIDATIONS, _WATCHED_VALIDATIONS = 4, 20


def set_sources(cfg: Config, flags: Flags) -> None:
    """The data, the backbone, the weights and the work directory."""
    if flags.data is not None:
        own_files = any("ann_file" in key or "data_prefix" in key for key in flags.cfg_options)
        set_data_root(cfg, flags.data, search=not own_files)
    if flags.backbone is not None:
        set_backbone(cfg, flags.backbone)
    if flags.weights is not None:
        set_weights(cfg, flags.weights)
    if flags.work_dir is not None:
        cfg.work_dir = str(flags.work_dir.expanduser())


def with_source_options(cfg: Config, flags: Flags) -> Config:
    """A copy whose data and work directory are as --cfg-options will leave them."""
    final, ends = deepcopy(cfg), ("_dataloader", "_evaluator", "work_dir", "resume")
    if "model.backbone.in_channels" in flags.cfg_options:  # it decides how images are read
        final.model.backbone.in_channels = flags.cfg_options["model.backbone.in_channels"]
    merge_options(final, {k: v for k, v in flags.cfg_options.items() if k.partition(".")[0].endswith(ends)})
    return final


def set_recipe(
    cfg: Config, flags: Flags, data: Callable[[], Description], resumed: Mapping[str, str] | None = None
) -> None:
    """`data` is called only if a flag needs it, so that other mistakes are refused before it is read.

    `resumed` are the saved settings of a run that continues.
    """
    if flags.augment and flags.recipe != "best":
        raise UserError("--augment belongs to --recipe best. Other recipes keep their config's pipeline.")
    if flags.tile:
        tiling.require_tileable(task_of(cfg))
    if flags.recipe == "best":
        best.require_supported(cfg)
        best.set_best(cfg, data(), flags)
    else:
        tile = flags.tile or (own.tile if flags.size and (own := tiling.tiling_of(cfg)) else None)
        if flags.size is not None and flags.recipe != "quick" and not tile:
            set_size(cfg, flags.size)
        _set_training(cfg, flags, data, resumed or {})
        if tile:
            tiling.resize_training_tiles(cfg, tile, flags.size)
    if (flags.accumulate or 1) > 1:
        cfg.train_cfg.accumulate = flags.accumulate
    set_intervals(cfg, flags)
    if flags.patience is not None:
        schedule.set_patience(cfg, flags.patience, task_of(cfg).main_score)
    set_tracking(cfg, [*flags.track, *["tensorboard"] * flags.tensorboard])
    rate = batch.rate_of(cfg)
    _finish(cfg, flags, "train")
    batch.require_valid_rate(cfg)
    if (
        isinstance(rate, float)
        and rate > 0
        and _has_option(flags, _RATE)
        and not _has_option(flags, "param_scheduler")
    ):
        batch.scale_absolute_rates(cfg, (batch.rate_of(cfg) or rate) / rate)


def set_intervals(cfg: Config, flags: Flags, validations: int = _VALIDATIONS) -> None:
    """Of validating and saving, for the run's final length."""
    if flags.recipe in ("quick", "best"):
        schedule.validate_often(cfg, _WATCHED_VALIDATIONS if flags.patience else validations)
    if flags.save_every is not None:
        schedule.set_save_every(cfg, flags.save_every)


def set_evaluation(cfg: Config, flags: Flags) -> None:
    """For a config whose `load_from` is the checkpoint to evaluate."""
    checkpoint = cfg.get("load_from")
    set_sources(cfg, flags)
    if flags.split is not None:
        set_split(cfg, flags.split, flags.data)
    if flags.size is not None and not (flags.tile or tiling.tiling_of(cfg)):
        set_size(cfg, flags.size)
    _finish(cfg, flags, "test")
    cfg.merge_from_dict({"load_from": checkpoint, "resume": False})


def _finish(cfg: Config, flags: Flags, stage: str) -> None:
    if flags.amp:  # the recipe says only that precision is mixed; each start picks the type
        add_hook(cfg, "AutocastFeatures", stage=stage)
    if flags.compile:
        add_hook(cfg, "CompileBackbone", stage=stage)
    if flags.seed is not None:
        cfg.merge_from_dict({"randomness.seed": flags.seed})
    add_hook(cfg, "CheckpointGuard")
    add_hook(cfg, "ChannelsLast")
    if flags.max_detections is not None:
        set_cap(cfg, flags.max_detections)
    merge_options(cfg, flags.cfg_options)
    fit_bands(cfg)
    _load_singly(cfg)
    for loader in loaders(cfg).values():
        if loader.get("persistent_workers") and not loader.get("num_workers"):  # torch refuses the pair
            loader.persistent_workers = False


def _has_option(flags: Flags, *starts: str) -> bool:
    return any(key.startswith(starts) for key in flags.cfg_options)


def _set_training(
    cfg: Config, flags: Flags, data: Callable[[], Description], resumed: Mapping[str, str]
) -> None:
    def epoch_length() -> int:
        final = with_source_options(cfg, flags)
        return -(-count_training_images(final, data()) // batch.global_batch(final))

    is_quick = flags.recipe == "quick"
    accumulate = flags.accumulate or cfg.train_cfg.get("accumulate", 1)
    is_new_batch = bool(flags.batch_size or flags.accumulate or is_quick)
    recipe_batch = batch.tie_rate(
        cfg, is_new_batch, resumed, is_quick or _has_option(flags, _RATE, "auto_scale_lr")
    )
    if is_new_batch:
        configured = cfg.train_dataloader.batch_size // cfg.train_cfg.get("accumulate", 1)
        cfg.train_dataloader.batch_size = (
            flags.batch_size or (quick.BATCH if is_quick else configured)
        ) * accumulate
    if is_quick:
        quick.require_supported(cfg)
        quick.set_quick(cfg, data(), flags.size or flags.tile, batch.global_batch(cfg))
    if flags.iters is not None:
        schedule.set_iters(cfg, flags.iters, epoch_length)
    elif flags.epochs is not None:
        schedule.set_epochs(cfg, flags.epochs, epoch_length())
    elif not (is_quick or flags.minutes) and not _has_option(flags, "train_cfg.max_iters", "param_scheduler"):
        batch.keep_images_seen(
            cfg, recipe_batch, batch.global_batch(with_source_options(cfg, flags)), resumed
        )
    if accumulate > 1 or "accumulate" in cfg.train_cfg:
        cfg.train_cfg.accumulate = accumulate


def _load_singly(cfg: Config) -> None:
    """The evaluation loop then joins only images that need the same padding."""
    if task_of(cfg).one_size:
        return
    evaluated = loaders(cfg, ("val", "test")).values()
    if any(loader.get("batch_size", 1) != 1 for loader in evaluated):
        note("Evaluation batches only images of one shape: padding would change the backbone's features.")
    for loader in evaluated:
        loader.batch_size = 1


def sets_the_cap(flags: Flags) -> bool:
    names = ("max_per_img", "proposal_nums", "max_detections")
    return flags.max_detections is not None or any(
        key.endswith(names) and ".rpn" not in key for key in flags.cfg_options
    )
