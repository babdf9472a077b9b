"""--tile: work on pieces of each image."""

from statistics import median
from typing import NamedTuple

from mmengine.config import Config, ConfigDict

from mmmeta.config.files.reading import add_hook
from mmmeta.config.files.trained import Trained
from mmmeta.datasets.info import DatasetInfo
from mmmeta.datasets.transforms.image_loading import is_random_tile
from mmmeta.tasks import task_of
from mmmeta.tasks.resizing import evaluated_scale, longer_side
from mmmeta.utils.log import note
from mmmeta.utils.nodes import every_dataset, type_of, walk


class Tiling(NamedTuple):
    tile: int  # a side, in the image's own pixels
    scale: float  # by which a tile is enlarged for the model


def tiling_of(cfg: Config) -> Tiling | None:
    hooks = (hook for hook in cfg.get("custom_hooks") or () if hook["type"] == "mmmeta.Tiles")
    return next((Tiling(hook["tile"], hook["scale"]) for hook in hooks), None)


def set_training_tiles(cfg: Config, tile: int, size: int) -> None:
    """Have a pipeline whose sizes are already `size` take one tile in place of each image."""
    random_tile = {"type": task_of(cfg).config.random_tile, "crop_size": (tile, tile)}
    for node in walk([cfg.train_dataloader, cfg.get("custom_hooks")]):
        for key in [key for key in node if str(key).endswith("pipeline")]:
            steps = [step for step in node[key] if not is_random_tile(step)]
            loading = [index for index, step in enumerate(steps) if type_of(step) == "LoadAnnotations"]
            if loading:
                steps.insert(loading[-1] + 1, random_tile)
                node[key] = steps
    _evaluate_in(cfg, Tiling(tile, size / tile))


def set_test_tiles(cfg: Config, tile: int | None, size: int | None, trained: Trained) -> None:
    """Apply --tile and --size to a test. Without them, the config's or the checkpoint's tiles stay."""
    configured = tiling_of(cfg)
    tile = tile or (configured.tile if configured else trained.tile)
    if not tile:
        return
    tiling = Tiling(tile, size / tile) if size else usual_tiling(cfg, tile, trained)
    _evaluate_in(cfg, tiling)
    scaled = f", scaled to {round(tile * tiling.scale)} for the model" if tiling.scale != 1 else ""
    note(f"Tiles     {tile} pixels{scaled}")


def usual_tiling(cfg: Config, tile: int, trained: Trained) -> Tiling:
    """Return tiles that give objects their scale in training, but are never below the run's size."""
    task_of(cfg).config.require_tiles()
    configured = tiling_of(cfg)
    if configured:
        return Tiling(tile, configured.scale)
    scale = trained.scale
    if trained.tile:
        return Tiling(tile, scale)
    lowest_scale = min(1.0, (longer_side(cfg) or tile) / tile)
    return Tiling(tile, max(scale, lowest_scale))


def training_scale(cfg: Config, info: DatasetInfo) -> float | None:
    """Return the factor by which the usual training image is enlarged."""
    configured = tiling_of(cfg)
    if configured:
        return configured.scale
    bounds = evaluated_scale(cfg)
    sizes = info.summaries[0].sizes if info.summaries else []
    if not bounds or not sizes:
        return None
    return median(min(max(bounds) / max(size), min(bounds) / min(size)) for size in sizes)


def resize_training_tiles(cfg: Config, tile: int, size: int | None) -> None:
    """Train on tiles. With no `size`, they keep the scale of the config's tiles, or their own pixels."""
    configured = tiling_of(cfg)
    if configured and configured.tile == tile and not size:
        return
    size = size or round(tile * (configured.scale if configured else 1))
    task_of(cfg).config.set_size(cfg, size)
    set_training_tiles(cfg, tile, size)


def _evaluate_in(cfg: Config, tiling: Tiling) -> None:
    """Have the loaders pass on whole images, which the hook cuts and scales."""
    task_of(cfg).config.require_tiles()
    for _, dataset in every_dataset(cfg, ("val", "test")):
        steps: list[ConfigDict] = dataset.pipeline
        dataset.pipeline = [step for step in steps if type_of(step).startswith(("Load", "Pack"))]
        keys = dataset.pipeline[-1].get("meta_keys")
        if keys:
            dataset.pipeline[-1].meta_keys = tuple(key for key in keys if key != "scale_factor")
    for metric in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
        if type_of(metric) == "CocoMetric":
            metric.update(type="mmmeta.CocoMetric", in_tiles=True)
    add_hook(cfg, "Tiles", **tiling._asdict())
