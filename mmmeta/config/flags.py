"""The flags, in their order: first where things come from, then the recipe, and last --cfg-options."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache

from mmengine.config import Config

from mmmeta.config import batch, origin, schedule, tiling
from mmmeta.config.data_fit import count_training_images
from mmmeta.config.data_paths import set_data_root, set_split
from mmmeta.config.initial_weights import set_weights
from mmmeta.config.input_bands import fit_bands
from mmmeta.config.layer_decay import use_our_layer_decay
from mmmeta.config.max_detections import set_max_detections
from mmmeta.config.model_checks import require_whole_model
from mmmeta.config.options import merge_options
from mmmeta.config.reading import add_hook, drop_hook
from mmmeta.config.swap import set_backbone
from mmmeta.config.tracking import set_tracking
from mmmeta.datasets.description import Description
from mmmeta.errors import UserError
from mmmeta.flags import Flags
from mmmeta.log import note
from mmmeta.nodes import loaders, value_at
from mmmeta.tasks import task_of

_TIMED_PARTS = ("train_cfg", "param_scheduler", "default_hooks", "custom_hooks", "log_processor", "model")
_VALIDATIONS_WITH_PATIENCE = 20
_MANY_IMAGES = 50_000  # building their data set to count them takes long, and would decide nothing


def set_sources(cfg: Config, flags: Flags) -> None:
    """Set the data, the backbone, the weights and the work directory."""
    if flags.data is not None:
        names_files = any("ann_file" in key or "data_prefix" in key for key in flags.cfg_options)
        set_data_root(cfg, flags.data, search=not names_files, chosen=flags.format)
    elif flags.format and not flags.split:
        raise UserError("--format says how to read --data, so it needs that flag.")
    if flags.backbone is not None:
        set_backbone(cfg, flags.backbone, keep_optimizer=flags.is_planned or _states_optimizer(flags))
    if flags.weights is not None:
        set_weights(cfg, flags.weights, any_heads=flags.recipe == "best")
    if flags.work_dir is not None:
        cfg.work_dir = str(flags.work_dir.expanduser())


def _states_optimizer(flags: Flags) -> bool:
    """Say whether --cfg-options change the config's own optimiser, or ask for one that is not AdamW."""
    wants_adamw = flags.cfg_options.get(f"{origin.OPTIMIZER}.type") == "AdamW"
    return _has_option(flags, origin.OPTIMIZER) and not wants_adamw


def with_source_options(cfg: Config, flags: Flags) -> Config:
    """Return a copy whose data and work directory are as --cfg-options will leave them."""
    final = deepcopy(cfg)
    if "model.backbone.in_channels" in flags.cfg_options:  # it decides how images are read
        final.model.backbone.in_channels = flags.cfg_options["model.backbone.in_channels"]
    merge_options(final, _options_for(flags, ("_dataloader", "_evaluator", "work_dir", "resume")))
    return final


def set_size(cfg: Config, flags: Flags) -> None:
    """Apply --size and --tile to a config with no plan."""
    tiles = tiling.tiling_of(cfg)
    tile = flags.tile or (tiles.tile if tiles and flags.size else None)
    if tile:
        tiling.resize_training_tiles(cfg, tile, flags.size)
    elif flags.size:
        task_of(cfg).set_size(cfg, flags.size)


def set_batch(
    cfg: Config, flags: Flags, describe: Callable[[], Description], resumed: Mapping[str, str]
) -> None:
    """Keep a published recipe's total batch, or have its learning rate, length and warm-up follow ours."""

    @cache
    def count_images() -> int:
        files = len(describe().training_files())
        if files >= _MANY_IMAGES:
            return files
        return count_training_images(with_source_options(cfg, flags), describe())

    is_new_batch = bool(flags.batch_size or flags.accumulate)
    if not is_new_batch and _keeps_total_batch(cfg, flags, count_images, resumed):
        batch.keep_total_batch(cfg)
        return
    if "devices" in cfg.train_cfg and not is_new_batch:
        return
    is_scaled = is_new_batch or flags.auto_scale_lr or batch.follows_the_batch(cfg)
    recipe_batch = batch.recipe_batch(cfg)[0]
    if not _has_option(flags, origin.LEARNING_RATE, "auto_scale_lr"):
        batch.note_learning_rate(cfg, is_scaled)
    if is_scaled:
        cfg.auto_scale_lr = {"enable": True, "base_batch_size": recipe_batch}
        cfg.train_cfg.pop("devices", None)
    if is_new_batch:
        configured_accumulate = cfg.train_cfg.get("accumulate", 1)
        batch_size = flags.batch_size or cfg.train_dataloader.batch_size // configured_accumulate
        cfg.train_dataloader.batch_size = batch_size * (flags.accumulate or configured_accumulate)
    _follow_images_seen(cfg, flags, recipe_batch, count_images, resumed)


def _keeps_total_batch(
    cfg: Config, flags: Flags, count_images: Callable[[], int], resumed: Mapping[str, str]
) -> bool:
    if _has_option(flags, origin.BATCH_SIZE, "auto_scale_lr", "train_cfg.accumulate", "train_cfg.type"):
        return False
    if not batch.can_keep_total_batch(cfg):
        return False
    if resumed:
        return "train_cfg.devices" in resumed
    if flags.has_length or _has_option(flags, *origin.LENGTHS):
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
    run_batch = batch.global_batch(with_source_options(cfg, flags))
    if _has_option(flags, origin.SCHEDULERS):
        return
    if not schedule.by_epoch(cfg):
        if flags.has_length:  # the whole schedule is stretched, warm-up and all
            return
        if origin.is_published(cfg, "train_cfg.max_iters") and not _has_option(flags, *origin.LENGTHS):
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


def set_schedule_and_options(cfg: Config, flags: Flags, describe: Callable[[], Description]) -> None:
    """Apply the flags that every recipe takes alike, and then --cfg-options."""

    def epoch_length() -> int:
        final = with_source_options(cfg, flags)
        return math.ceil(count_training_images(final, describe()) / batch.global_batch(final))

    validations = schedule.count_validations(cfg)
    if flags.iters:
        schedule.set_iters(cfg, flags.iters, epoch_length)
    elif flags.epochs:
        schedule.set_epochs(cfg, flags.epochs, epoch_length())
    if flags.accumulate and (flags.accumulate > 1 or "accumulate" in cfg.train_cfg):
        cfg.train_cfg.accumulate = flags.accumulate
    if flags.is_planned and flags.patience:
        schedule.validate_often(cfg, _VALIDATIONS_WITH_PATIENCE)
    elif flags.is_planned and (flags.iters or flags.epochs):
        schedule.validate_often(cfg, validations)
    if flags.save_every:
        schedule.set_save_every(cfg, flags.save_every)
    if flags.patience:
        schedule.set_patience(cfg, flags.patience, task_of(cfg).main_score)
    set_tracking(cfg, [*flags.track, "tensorboard"] if flags.tensorboard else flags.track)

    learning_rate = batch.learning_rate_of(cfg)
    _set_last_flags(cfg, flags, "train")
    if flags.auto_scale_lr and "devices" not in cfg.train_cfg:  # also a learning rate from --cfg-options
        cfg.auto_scale_lr.enable = True
    use_our_layer_decay(cfg)
    batch.require_valid_learning_rate(cfg)
    changes_only_the_start = _has_option(flags, origin.LEARNING_RATE) and not _has_option(
        flags, "param_scheduler"
    )
    if changes_only_the_start and isinstance(learning_rate, float) and learning_rate > 0:
        factor = (batch.learning_rate_of(cfg) or learning_rate) / learning_rate
        batch.scale_absolute_learning_rates(cfg, factor)


def set_timed_length(cfg: Config, flags: Flags, iters: int, validations: int) -> None:
    """Give a finished recipe the length that --minutes found. What --cfg-options set stays."""
    schedule.set_iters(cfg, iters)
    if flags.is_planned:
        schedule.validate_often(cfg, validations)
    if flags.save_every:
        schedule.set_save_every(cfg, flags.save_every)
    options = _options_for(flags, _TIMED_PARTS)
    # A model may count iterations too, but its number of classes has since been fitted to the data.
    merge_options(cfg, {key: value for key, value in options.items() if not key.endswith("num_classes")})


def correct_timed_length(cfg: Config, flags: Flags, iters: int, validations: int) -> None:
    """Change the length of a run that has started. Its model and hooks are built, so they stay."""
    built = {key: deepcopy(cfg[key]) for key in ("model", "custom_hooks") if key in cfg}
    set_timed_length(cfg, flags, iters, validations)
    for key, value in built.items():
        cfg[key] = value


def set_evaluation(cfg: Config, flags: Flags) -> None:
    """Apply the flags to a config whose `load_from` is the checkpoint to evaluate."""
    checkpoint = cfg.get("load_from")
    set_sources(cfg, flags)
    if flags.split is not None:
        set_split(cfg, flags.split, flags.data, flags.format)
    if flags.size is not None and not (flags.tile or tiling.tiling_of(cfg)):
        task_of(cfg).set_size(cfg, flags.size)
    _set_last_flags(cfg, flags, "test")
    cfg.merge_from_dict({"load_from": checkpoint, "resume": False})


def sets_max_detections(flags: Flags) -> bool:
    names = ("max_per_img", "proposal_nums", "max_detections")
    by_option = any(key.endswith(names) and ".rpn" not in key for key in flags.cfg_options)
    return flags.max_detections is not None or by_option


def _set_last_flags(cfg: Config, flags: Flags, stage: str) -> None:
    if flags.amp:  # the recipe says only that precision is mixed; each start picks the type
        add_hook(cfg, "AutocastFeatures", stage=stage)
    if flags.no_amp:
        drop_hook(cfg, "AutocastFeatures")
    if flags.compile:
        add_hook(cfg, "CompileBackbone", stage=stage)
    if flags.seed is not None:
        cfg.merge_from_dict({"randomness.seed": flags.seed})
    add_hook(cfg, "CheckpointGuard")
    add_hook(cfg, "ChannelsLast")
    if flags.max_detections is not None:
        set_max_detections(cfg, flags.max_detections)
    merge_options(cfg, flags.cfg_options)
    # What follows only makes the result runnable.
    require_whole_model(cfg)
    fit_bands(cfg)
    _load_singly(cfg)
    for loader in loaders(cfg).values():
        if loader.get("persistent_workers") and not loader.get("num_workers"):  # torch refuses the pair
            loader.persistent_workers = False


def _has_option(flags: Flags, *starts: str) -> bool:
    return any(key.startswith(starts) for key in flags.cfg_options)


def _options_for(flags: Flags, parts: tuple[str, ...]) -> dict[str, object]:
    """Return the --cfg-options whose first name ends in one of `parts`."""
    return {key: value for key, value in flags.cfg_options.items() if key.partition(".")[0].endswith(parts)}


def _load_singly(cfg: Config) -> None:
    """The evaluation loop then joins only images that need the same padding."""
    if task_of(cfg).fill is None:
        return
    evaluated = loaders(cfg, ("val", "test")).values()
    if any(loader.get("batch_size", 1) != 1 for loader in evaluated):
        note("Evaluation batches only images of one shape: padding would change the backbone's features.")
    for loader in evaluated:
        loader.batch_size = 1
