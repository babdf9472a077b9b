"""A flag is a function from config to config. This module applies them in order."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size

from mmmeta.engine import data_setup, devices, quick, schedule
from mmmeta.engine.configs import add_hook, is_classifier, loaders
from mmmeta.engine.data_paths import set_data_root
from mmmeta.engine.initial_weights import set_weights
from mmmeta.engine.options import merge_options
from mmmeta.engine.size import set_size
from mmmeta.engine.swap import set_backbone
from mmmeta.errors import UserError
from mmmeta.log import note


@dataclass(frozen=True)
class Flags:
    """None, False and empty leave the config as it is."""

    data: Path | None = None
    classes: Sequence[str] = ()
    backbone: str | None = None
    weights: str | None = None
    recipe: str = "paper"
    iters: int | None = None
    epochs: int | None = None
    size: int | None = None
    batch_size: int | None = None
    accumulate: int | None = None
    save_every: int | None = None
    work_dir: Path | None = None
    amp: bool = False
    compile: bool = False
    tensorboard: bool = False
    seed: int | None = None
    resume: bool = False
    launcher: str | None = None
    cfg_options: Mapping[str, Any] = field(default_factory=dict)


def apply_flags(cfg: Config, flags: Flags, training: bool) -> None:
    devices.set_launcher(cfg, flags.launcher)
    if flags.data is not None:
        own_files = any("ann_file" in key or "data_prefix" in key for key in flags.cfg_options)
        set_data_root(cfg, flags.data, search=not own_files)
    if flags.backbone is not None:
        set_backbone(cfg, flags.backbone)
    if flags.weights is not None:
        set_weights(cfg, flags.weights)
    if flags.size is not None and flags.recipe != "quick":
        set_size(cfg, flags.size)
    if training:
        _apply_training_flags(cfg, flags)
    if flags.amp:
        devices.set_amp(cfg, training)
    if flags.compile:
        devices.set_compile(cfg, training)
    if flags.seed is not None:
        cfg.merge_from_dict({"randomness.seed": flags.seed})
    if flags.work_dir is not None:
        cfg.work_dir = str(flags.work_dir.expanduser())
    add_hook(cfg, "CheckpointGuard")
    add_hook(cfg, "ChannelsLast")
    merge_options(cfg, flags.cfg_options)
    _load_singly(cfg)


def _apply_training_flags(cfg: Config, flags: Flags) -> None:
    is_quick = flags.recipe == "quick"
    accumulate = flags.accumulate or cfg.train_cfg.get("accumulate", 1)
    if flags.batch_size or flags.accumulate or is_quick:
        configured = cfg.train_dataloader.batch_size // cfg.train_cfg.get("accumulate", 1)
        _set_batch_size(cfg, (flags.batch_size or (quick.BATCH if is_quick else configured)) * accumulate)
    if is_quick:
        quick.require_supported(cfg)
        found = data_setup.fit_to_data(_with_loader_options(cfg, flags), ("train", "val"), flags.classes)
        quick.set_quick(cfg, found, flags.size, global_batch(cfg))
    if flags.iters is not None:
        schedule.set_iters(cfg, flags.iters)
    if flags.epochs is not None:
        final = _with_loader_options(cfg, flags)
        images = data_setup.count_training_images(final, flags.classes)
        schedule.set_epochs(cfg, flags.epochs, epoch_length=-(-images // global_batch(final)))
    if is_quick:
        quick.validate_often(cfg)
    if accumulate > 1 or "accumulate" in cfg.train_cfg:
        cfg.train_cfg.accumulate = accumulate
    if flags.save_every is not None:
        schedule.set_save_every(cfg, flags.save_every)
    if flags.tensorboard:
        _log_to_tensorboard(cfg)


def _set_batch_size(cfg: Config, batch_size: int) -> None:
    base = (cfg.get("auto_scale_lr") or {}).get("base_batch_size")
    cfg.auto_scale_lr = {"enable": True, "base_batch_size": base or global_batch(cfg)}
    cfg.train_dataloader.batch_size = batch_size


def _with_loader_options(cfg: Config, flags: Flags) -> Config:
    """A copy with the loaders as --cfg-options will leave them."""
    final = deepcopy(cfg)
    merge_options(final, {key: value for key, value in flags.cfg_options.items() if "_dataloader." in key})
    return final


def global_batch(cfg: Config) -> int:
    return cfg.train_dataloader.batch_size * get_world_size()


def _load_singly(cfg: Config) -> None:
    """The evaluation loop then joins only images that need the same padding."""
    if is_classifier(cfg):  # its images have one size
        return
    evaluated = loaders(cfg, ("val", "test")).values()
    if any(loader.get("batch_size", 1) != 1 for loader in evaluated):
        note("Evaluation batches only images of one shape: padding would change the backbone's features.")
    for loader in evaluated:
        loader.batch_size = 1


def _log_to_tensorboard(cfg: Config) -> None:
    if find_spec("tensorboard") is None:
        raise UserError("--tensorboard needs the package of that name: pip install tensorboard")
    visualizer = cfg.get("visualizer") or {"type": "Visualizer"}
    backends = visualizer.get("vis_backends") or [{"type": "LocalVisBackend"}]
    others = [backend for backend in backends if backend["type"] != "TensorboardVisBackend"]
    cfg.visualizer = {**visualizer, "vis_backends": [*others, {"type": "TensorboardVisBackend"}]}
