"""What was scored: the model in words, and what a command needs to train it again."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config import schedule
from mmmeta.config.files import stored
from mmmeta.config.files.reading import read_config
from mmmeta.config.model_file import is_onnx
from mmmeta.config.tiling import tiling_of
from mmmeta.datasets.info import root_of
from mmmeta.models.backbones.same_arch import changes_in
from mmmeta.tasks import task_of
from mmmeta.tasks.resizing import evaluated_scale
from mmmeta.utils.nodes import datasets, type_of


@dataclass(frozen=True)
class Setting:
    arguments: tuple[str | Path, ...] = ()  # those of `mmmeta train` that repeat the training, if any can
    folder: Path = Path()  # new runs are named after it
    length: tuple[str, int] | None = None  # a flag and its value
    size: int | None = None  # as --size means it; None with tiles
    trained_on: tuple[Path, ...] = ()  # a saved run's data
    is_from_scratch: bool = False
    lacks_a_transformer: bool = False  # it is a run of the best recipe on another backbone
    sources: tuple[Path, ...] = ()  # the folders of the scored data, and then of any other


def setting_of(cfg: Config, mode: str, checkpoint: str | None, work_dir: Path) -> Setting:
    """Return the setting from an evaluation's config. A saved run is trained again from its own."""
    run = Path(checkpoint).parent if checkpoint else work_dir.absolute()
    scored = _sources(cfg, mode)
    is_model_file = bool(checkpoint) and Path(checkpoint or "").suffix != ".pth"
    if not is_model_file and stored.is_saved_run(run):
        cfg = cfg if mode == "val" else read_config(run / stored.CONFIG)
        length = ("--epochs" if schedule.by_epoch(cfg) else "--iters", schedule.length_of(cfg))
        is_pretrained = cfg.get("load_from") or (cfg.model.get("backbone") or {}).get("init_cfg")
        trained_on = _sources(cfg, "train")
        arguments: tuple[str | Path, ...] = (run / stored.CONFIG,)
        if cfg.get("resume") and checkpoint:  # its config names a checkpoint that a later one has replaced
            arguments += ("--weights", Path(checkpoint))
        sources = _folders([*scored, *trained_on])
        lacks_a_transformer = cfg.mmmeta.get("recipe") == "best" and type_of(cfg.model.backbone) != "TimmViT"
        return Setting(
            arguments, run, length, _size(cfg), trained_on, not is_pretrained, lacks_a_transformer, sources
        )
    if not scored:
        return Setting()
    weights = ("--weights", Path(checkpoint)) if checkpoint and not is_onnx(cfg) else ()
    return Setting(
        (*as_data_flags(scored), *weights), work_dir.absolute(), size=_size(cfg), sources=_folders(scored)
    )


def as_data_flags(sources: Iterable[Path]) -> list[str | Path]:
    return [word for source in sources for word in ("--data", source)]


def _sources(cfg: Config, split: str) -> tuple[Path, ...]:
    dataset = datasets(cfg[f"{split}_dataloader"])[0]
    paths = [item["source"] for item in dataset.get("sources") or ()] or [dataset.get("data_root")]
    return tuple(Path(os.path.abspath(path)) for path in paths if path)


def _folders(sources: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(root_of(path) if path.is_file() else path for path in sources))


def _size(cfg: Config) -> int | None:
    bounds = evaluated_scale(cfg)
    return task_of(cfg).config.sized_side(bounds) if bounds and not tiling_of(cfg) else None


def describe_model(model: Any, cfg: Config) -> str:
    if is_onnx(cfg):
        return Path(cfg.load_from).name
    backbone = cfg.model.get("backbone", {})
    name = str(backbone.get("type", "no backbone")).removeprefix("mmmeta.")
    if isinstance(backbone.get("arch"), str):
        name += f" {backbone.arch}"
    changes = changes_in(backbone)
    if changes:
        name += " with " + ", ".join(f"{option}={value}" for option, value in changes.items())
    millions = sum(parameter.numel() for parameter in model.parameters()) / 1e6
    has_weights = cfg.get("load_from") or backbone.get("init_cfg") or cfg.model.get("pretrained")
    start = "" if has_weights else ", from scratch"
    return f"{type(model).__name__} on {name}, {millions:.1f} M parameters{start}"
