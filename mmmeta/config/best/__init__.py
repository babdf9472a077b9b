"""--recipe best: the model, its input and its schedule, chosen from the data and the machine."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import get_world_size

from mmmeta.config import quick, schedule, tiling
from mmmeta.config.best import models, pipelines, sizing
from mmmeta.config.data_paths import split_of
from mmmeta.config.model_file import model_in
from mmmeta.config.reading import find_config, has_our_backbone, read_config
from mmmeta.config.request import Flags
from mmmeta.data.description import Description
from mmmeta.data.images import find_images
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import datasets, kind
from mmmeta.log import note
from mmmeta.tasks import task_of

_RATE, _WEIGHT_DECAY = 6e-3, 0.1
_WARM_UP, _DECAY_START = 0.05, 0.3  # shares of the run
_PRETRAINED_RATE, _LARGE_RATE = 0.1, 0.15  # a backbone's shares of the rate, under AdamW


def require_supported(cfg: Config) -> None:
    own = datasets(cfg.train_dataloader)
    if len(own) != 1 or not split_of(task_of(cfg), "train", own[0]):
        raise UserError(
            "--recipe best needs one data set that mmmeta reads. Leave out CONFIG, and give --data."
        )
    if not (has_our_backbone(cfg) or kind(cfg.model.get("backbone") or {}) == "TimmBackbone"):
        raise UserError(
            "--recipe best needs one of mmmeta's backbones, or one of timm's. Add --backbone NAME."
        )


def set_best(cfg: Config, found: Description, flags: Flags) -> None:
    """Of `cfg`, the data, the backbone and its weights stay. The rest starts from the task's own config."""
    task, backbone, preprocessor = task_of(cfg), cfg.model.backbone, cfg.model.get("data_preprocessor") or {}
    train = found.summaries[0] if found.summaries else None
    split: Any = split_of(task, "train", datasets(cfg.train_dataloader)[0])
    images = len(train.files) if train else len(find_images(split.images))
    view = sizing.choose_view(task, train, flags)
    batch = flags.batch_size or sizing.choose_batch(view, images)
    total = batch * (flags.accumulate or 1) * get_world_size()
    weights = cfg.get("load_from") or (backbone.get("init_cfg") or {}).get("checkpoint")
    earlier = model_in(Path(weights)) if weights else None
    whole = (earlier or cfg.model) if cfg.get("load_from") else None
    if earlier and not whole and not flags.backbone:
        backbone = {**earlier["backbone"], "init_cfg": backbone.init_cfg}
    iters = flags.iters or (flags.epochs or 0) * -(-images // total)
    is_sized = not weights and not flags.backbone and kind(backbone) == "PoolFormer"
    rung = sizing.choose_rung(view, images, flags.minutes, iters * total) if is_sized else None

    _start_from(cfg, read_config(find_config(f"mmmeta::{task.base_config}")))
    if whole:
        cfg.model = whole
        cfg.model.data_preprocessor.update({"size": view.crop} if task.crops else {})
        if kind(head := cfg.model.get("decode_head") or {}) == "TopDownHead":
            head.update(num_classes=len(found.classes))
            head["loss_decode"].class_weight = quick.class_weights(found)
        note(f"Chosen    the model of {weights}, so that all its weights fit")
    else:
        models.set_model(cfg, backbone, rung, view, found)
        if kind(backbone) == "TimmBackbone":
            cfg.model.data_preprocessor.update(mean=preprocessor["mean"], std=preprocessor["std"])
    pipelines.set_pipelines(cfg, view, pipelines.choose_augmentation(found, flags.augment, bool(weights)))
    if view.tile:
        tiling.set_training_tiles(cfg, view.tile, view.size)
    cfg.train_dataloader.batch_size = batch * (flags.accumulate or 1)
    usual = sizing.choose_length(images, total, bool(weights), says=not (iters or flags.minutes))
    is_small = isinstance(cfg.model.backbone.get("arch"), dict)  # a rung, of this run or of the weights'
    _set_optimiser(cfg, _backbone_rules(bool(weights), is_small), total)
    _set_schedule(cfg, iters or usual, task.main_score)


def _start_from(cfg: Config, base: Config) -> None:
    for name in ("train", "val", "test"):
        own = datasets(cfg.get(f"{name}_dataloader") or cfg.train_dataloader)[0]
        cfg[f"{name}_dataloader"] = base[f"{name}_dataloader"]
        cfg[f"{name}_dataloader"].update(num_workers=2, persistent_workers=True)
        cfg[f"{name}_dataloader"].dataset = own
    cfg.custom_hooks = []
    cfg.pop("data_preprocessor", None)
    for key in ("model", "default_hooks", "log_processor", "val_cfg", "test_cfg"):
        cfg[key] = base[key]


def _backbone_rules(is_pretrained: bool, is_small: bool) -> dict[str, Any]:
    """Muon's work grows with the cube of a layer's width. On a CPU, it would double a large model's step."""
    if is_pretrained:
        return {"lr_mult": 0.3} if is_small else {"orthogonal": False, "lr_mult": _PRETRAINED_RATE}
    return {} if is_small or get_device() == "cuda" else {"orthogonal": False, "lr_mult": _LARGE_RATE}


def _set_optimiser(cfg: Config, backbone: dict[str, Any], batch: int) -> None:
    cfg.optim_wrapper = {
        "type": "OptimWrapper",
        "optimizer": {"type": "mmmeta.Muon", "lr": _RATE, "weight_decay": _WEIGHT_DECAY},
        "clip_grad": {"max_norm": 2.0},
        **(
            {"paramwise_cfg": {"custom_keys": {"backbone": backbone}, "bypass_duplicate": True}}
            if backbone
            else {}
        ),
    }
    cfg.auto_scale_lr = {"enable": False, "base_batch_size": batch}


def _set_schedule(cfg: Config, iters: int, score: str) -> None:
    whole, linear = 100_000, {"type": "LinearLR", "by_epoch": False}
    cfg.train_cfg = {"type": "IterBasedTrainLoop", "max_iters": whole, "val_interval": whole}
    cfg.default_hooks.checkpoint.update(
        by_epoch=False, interval=whole, max_keep_ckpts=1, save_best=score, rule="greater"
    )
    cfg.train_dataloader.sampler = {"type": "InfiniteSampler", "shuffle": True}
    cfg.train_dataloader.pop("batch_sampler", None)
    cfg.param_scheduler = [
        {**linear, "start_factor": 0.02, "begin": 0, "end": round(_WARM_UP * whole)},
        {
            **linear,
            "start_factor": 1.0,
            "end_factor": 0.005,
            "begin": round(_DECAY_START * whole),
            "end": whole,
        },
    ]
    schedule.set_iters(cfg, iters)
