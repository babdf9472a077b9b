"""--iters and --epochs: change a run's length, and stretch its learning-rate schedule to match."""

from mmengine.config import Config, ConfigDict

from mmmeta.hosts.nodes import kind

# How often a schedule in epochs saves and validates once --iters has taken its epochs away.
_DEFAULT_INTERVAL = 5000
# A warm-up in iterations has no fixed share of a schedule in epochs; it gets at most this much.
_LONGEST_WARM_UP = 0.1
_POINTS = ("begin", "end", "T_max")


def by_epoch(cfg: Config) -> bool:
    return "max_epochs" in cfg.train_cfg


def schedulers(cfg: Config) -> list[ConfigDict]:
    found = cfg.get("param_scheduler") or []
    return [found] if isinstance(found, dict) else list(found)


def set_iters(cfg: Config, iters: int) -> None:
    _stretch(cfg, iters, epochs=None)
    interval = min(iters, _DEFAULT_INTERVAL if by_epoch(cfg) else cfg.train_cfg.get("val_interval", iters))
    saving = {"type": "CheckpointHook", **cfg.get("default_hooks", {}).get("checkpoint", {})}
    if saving.get("by_epoch", True):
        saving["interval"] = interval
    cfg.train_cfg = {"type": "IterBasedTrainLoop", "max_iters": iters, "val_interval": interval}
    if kind(cfg.train_dataloader.sampler) == "DefaultSampler":
        cfg.train_dataloader.sampler.type = "InfiniteSampler"
    cfg.merge_from_dict(
        {
            "default_hooks.checkpoint": {**saving, "by_epoch": False},
            "default_hooks.logger.type": cfg.get("default_hooks", {})
            .get("logger", {})
            .get("type", "LoggerHook"),
            "default_hooks.logger.log_metric_by_epoch": False,
            "default_hooks.logger.interval": min(max(iters // 50, 1), 50),  # enough points for the plot
            "log_processor.by_epoch": False,
        }
    )


def set_save_every(cfg: Config, iters: int) -> None:
    """A schedule in epochs still saves at the end of each."""
    saving = {
        "type": "CheckpointHook",
        "by_epoch": by_epoch(cfg),
        **cfg.get("default_hooks", {}).get("checkpoint", {}),
    }
    saving["every_iters" if saving["by_epoch"] else "interval"] = iters
    cfg.merge_from_dict({"default_hooks.checkpoint": saving})


def set_epochs(cfg: Config, epochs: int, epoch_length: int) -> None:
    if by_epoch(cfg):
        _stretch(cfg, epochs * epoch_length, epochs)
        cfg.train_cfg.max_epochs = epochs
    else:
        set_iters(cfg, epochs * epoch_length)


def _stretch(cfg: Config, iters: int, epochs: int | None) -> None:
    old_length = cfg.train_cfg.max_epochs if by_epoch(cfg) else cfg.train_cfg.max_iters
    in_iters = [item for item in schedulers(cfg) if not item.get("by_epoch", True)]
    warm_up = max((item.get("end", 0) for item in in_iters), default=0)
    for item in schedulers(cfg):
        points = [item[key] for key in _POINTS if key in item] + list(item.get("milestones", []))
        if by_epoch(cfg) and not item.get("by_epoch", True):
            _scale(item, min(1, _LONGEST_WARM_UP * iters / max(warm_up, 1)))
        elif epochs and all(point * epochs % old_length == 0 for point in points):
            _scale(item, epochs / old_length)
        else:
            item.by_epoch = False
            item.pop("convert_to_iter_based", None)
            _scale(item, iters / old_length)


def _scale(scheduler: ConfigDict, factor: float) -> None:
    for key in _POINTS:
        if scheduler.get(key):
            # A warm-up of one step would leave the rate at its starting factor for good.
            scheduler[key] = max(2, round(scheduler[key] * factor))
    if "end" in scheduler:
        scheduler.end = max(scheduler.end, scheduler.get("begin", 0) + 1)
    if "milestones" in scheduler:
        scheduler.milestones = [max(1, round(step * factor)) for step in scheduler.milestones]
