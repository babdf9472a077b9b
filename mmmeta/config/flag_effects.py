"""What each flag does to a config. `pipeline/` says in which order."""

import math

from mmengine.config import Config

from mmmeta.config import batch, schedule, tiling
from mmmeta.config.checks.model_checks import require_whole_model
from mmmeta.config.data.data_fit import count_training_images
from mmmeta.config.data.input_bands import fit_bands
from mmmeta.config.files import origin
from mmmeta.config.files.reading import add_hook, drop_hook
from mmmeta.config.initial_weights import set_weights
from mmmeta.config.max_detections import set_max_detections
from mmmeta.config.swap import set_backbone
from mmmeta.config.tracking import set_tracking
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.tasks import task_of
from mmmeta.utils.log import note
from mmmeta.utils.nodes import loaders


def set_sources(cfg: Config, flags: Flags) -> None:
    """Set the backbone, the weights and the work directory."""
    if flags.backbone is not None:
        set_backbone(cfg, flags.backbone, keep_optimizer=flags.is_planned or _states_optimizer(flags))
    if flags.weights is not None:
        set_weights(cfg, flags.weights, any_heads=flags.recipe == "best")
    if flags.work_dir is not None:
        cfg.work_dir = str(flags.work_dir.expanduser())


def _states_optimizer(flags: Flags) -> bool:
    """Say whether --cfg-options change the config's own optimiser, or ask for one that is not AdamW."""
    stated = {key: value for key, value in flags.cfg_options.items() if key.startswith(origin.OPTIMIZER)}
    if flags.lr is not None:  # that flag is for whichever optimiser is used
        stated.pop(origin.LEARNING_RATE, None)
    if stated.get(f"{origin.OPTIMIZER}.type") == "AdamW":
        return False
    return bool(stated) or "optim_wrapper" in flags.cfg_options


def set_size(cfg: Config, flags: Flags) -> None:
    """Apply --size and --tile to a config with no plan."""
    tiles = tiling.tiling_of(cfg)
    tile = flags.tile or (tiles.tile if tiles and flags.size else None)
    if tile:
        tiling.resize_training_tiles(cfg, tile, flags.size)
    elif flags.size:
        task_of(cfg).config.set_size(cfg, flags.size)


def set_length(cfg: Config, flags: Flags, info: DatasetInfo) -> None:
    """Apply --iters or --epochs, which stretch the whole schedule."""

    def epoch_length() -> int:
        return math.ceil(count_training_images(cfg, info) / batch.batch_of_the_run(cfg, flags))

    if flags.iters:
        schedule.set_iters(cfg, flags.iters, epoch_length)
    elif flags.epochs:
        schedule.set_epochs(cfg, flags.epochs, epoch_length())


def set_loop_settings(cfg: Config, flags: Flags) -> None:
    if flags.accumulate and (flags.accumulate > 1 or "accumulate" in cfg.train_cfg):
        cfg.train_cfg.accumulate = flags.accumulate
    if flags.save_every:
        schedule.set_save_every(cfg, flags.save_every)
    set_tracking(cfg, [*flags.track, "tensorboard"] if flags.tensorboard else flags.track)


def sets_max_detections(flags: Flags) -> bool:
    names = ("max_per_img", "proposal_nums", "max_detections")
    by_option = any(key.endswith(names) and ".rpn" not in key for key in flags.cfg_options)
    return flags.max_detections is not None or by_option


def set_hooks_and_limits(cfg: Config, flags: Flags, stage: str) -> None:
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


def make_runnable(cfg: Config) -> None:
    """Settle what follows from the final settings, or refuse them."""
    require_whole_model(cfg)
    fit_bands(cfg)
    _load_singly(cfg)
    for loader in loaders(cfg).values():
        if loader.get("persistent_workers") and not loader.get("num_workers"):  # torch refuses the pair
            loader.persistent_workers = False


def _load_singly(cfg: Config) -> None:
    """Load one image at a time. The evaluation loop then joins those that need the same padding."""
    if task_of(cfg).config.fill is None:
        return
    evaluated = loaders(cfg, ("val", "test")).values()
    if any(loader.get("batch_size", 1) != 1 for loader in evaluated):
        note("Evaluation batches only images of one shape: padding would change the backbone's features.")
    for loader in evaluated:
        loader.batch_size = 1
