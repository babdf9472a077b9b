"""--tile: work on pieces of each image."""

from collections.abc import Mapping
from statistics import median
from typing import Any, NamedTuple

from mmengine.config import Config, ConfigDict

from mmmeta.config.reading import add_hook
from mmmeta.config.size import evaluated_scale, longer_side, set_size
from mmmeta.data.description import Description
from mmmeta.errors import UserError
from mmmeta.hosts.images import is_random_tile
from mmmeta.hosts.nodes import every_dataset, kind, walk
from mmmeta.log import note
from mmmeta.tasks import task_of
from mmmeta.tasks.task import Task


class Tiling(NamedTuple):
    tile: int  # a side, in the image's own pixels
    scale: float  # by which a tile is enlarged for the model


def tiling_of(cfg: Config) -> Tiling | None:
    hooks = (hook for hook in cfg.get("custom_hooks") or () if hook["type"] == "mmmeta.Tiles")
    return next((Tiling(hook["tile"], hook["scale"]) for hook in hooks), None)


def require_tileable(task: Task) -> None:
    if task.join_tiles is None:
        raise UserError("--tile is for detectors and segmentors. A classifier judges the whole image.")


def set_training_tiles(cfg: Config, tile: int, size: int) -> None:
    """For a config whose sizes are already `size`. The pipeline then takes a tile for an image."""
    require_tileable(task := task_of(cfg))
    cut = {"type": task.random_tile, "crop_size": (tile, tile)}
    for node in walk([cfg.train_dataloader, cfg.get("custom_hooks")]):
        for key in [key for key in node if str(key).endswith("pipeline")]:
            steps = [step for step in node[key] if not is_random_tile(step)]
            if loading := [place for place, step in enumerate(steps, 1) if kind(step) == "LoadAnnotations"]:
                node[key] = [*steps[: loading[-1]], cut, *steps[loading[-1] :]]
    _evaluate_in(cfg, Tiling(tile, size / tile))


def set_test_tiles(cfg: Config, tile: int | None, size: int | None, trained: Mapping[str, Any]) -> None:
    """`tile` and `size` are the flags. Without them, the config's or the checkpoint's tiles stay."""
    own = tiling_of(cfg)
    if not (tile := tile or (own.tile if own else trained.get("tile"))):
        return
    tiling = Tiling(tile, size / tile) if size else usual_tiling(cfg, tile, trained)
    _evaluate_in(cfg, tiling)
    scaled = f", scaled to {round(tile * tiling.scale)} for the model" if tiling.scale != 1 else ""
    note(f"Tiles     {tile} pixels{scaled}")


def usual_tiling(cfg: Config, tile: int, trained: Mapping[str, Any]) -> Tiling:
    """Objects get the scale that they had in training, but a tile never shrinks below the run's size."""
    require_tileable(task_of(cfg))
    if own := tiling_of(cfg):
        return Tiling(tile, own.scale)
    scale = trained.get("scale", 1.0)
    return Tiling(
        tile, scale if trained.get("tile") else max(scale, min(1.0, (longer_side(cfg) or tile) / tile))
    )


def training_scale(cfg: Config, found: Description) -> float | None:
    """By which the usual training image is enlarged."""
    if own := tiling_of(cfg):
        return own.scale
    if not (found.summaries and found.summaries[0].sizes and (bounds := evaluated_scale(cfg))):
        return None
    return median(min(max(bounds) / max(size), min(bounds) / min(size)) for size in found.summaries[0].sizes)


def resize_training_tiles(cfg: Config, tile: int, size: int | None) -> None:
    if not (own := tiling_of(cfg)) or size or own.tile != tile:
        set_size(cfg, size := size or round(tile * (own.scale if own else 1)))
        set_training_tiles(cfg, tile, size)


def _evaluate_in(cfg: Config, tiling: Tiling) -> None:
    """The loaders pass on whole images, and the hook cuts and scales them."""
    require_tileable(task_of(cfg))
    for _, dataset in every_dataset(cfg, ("val", "test")):
        steps: list[ConfigDict] = dataset.pipeline
        dataset.pipeline = [step for step in steps if kind(step).startswith(("Load", "Pack"))]
        if keys := dataset.pipeline[-1].get("meta_keys"):
            dataset.pipeline[-1].meta_keys = tuple(key for key in keys if key != "scale_factor")
    for metric in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
        if kind(metric) == "CocoMetric":
            metric.update(type="mmmeta.CocoMetric", in_tiles=True)
    add_hook(cfg, "Tiles", **tiling._asdict())
