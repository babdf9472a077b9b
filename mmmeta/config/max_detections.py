"""The limit on detections for each image, in the head and in the score."""

import math
from statistics import median

from mmengine.config import Config, ConfigDict

from mmmeta.config.files.trained import Trained
from mmmeta.config.tiling import tiling_of
from mmmeta.datasets.info import DatasetInfo
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import type_of, walk

COCO_MAX_DETECTIONS = 100

_HEADROOM = 1.25
_CLUSTERING = 4  # a tile may hold this many times its share of an image's objects
_KEYS = ("max_per_img", "max_per_image")
_PROPOSALS = 3  # for each detection
_CANDIDATES = 10


def _limits(cfg: Config) -> list[tuple[ConfigDict, str]]:
    settings = cfg.model.get("test_cfg") or {}
    nodes = [node for node in walk(settings) if node is not settings.get("rpn")]
    return [(node, key) for node in nodes for key in _KEYS if key in node]


def head_max_detections(cfg: Config) -> int | None:
    return min((node[key] for node, key in _limits(cfg)), default=None)


def scored_max_detections(cfg: Config) -> int | None:
    metrics = walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")])
    return next((metric["max_detections"] for metric in metrics if metric.get("max_detections")), None)


def set_max_detections(cfg: Config, max_detections: int, at_least: bool = False) -> None:
    limits = _limits(cfg)
    if not limits:
        raise UserError(
            f"--max-detections is for detectors, and this {type_of(cfg.model)} has no max_per_img."
        )
    most = min(max_detections, cfg.model.get("num_queries", max_detections))
    for node, key in limits:
        node[key] = max(most, node[key]) if at_least else most
    for node in walk(cfg.model.test_cfg):
        if node.get("nms_pre", 0) > 0 and max_detections > COCO_MAX_DETECTIONS:
            node.nms_pre = max(node.nms_pre, _CANDIDATES * max_detections)
    proposals = cfg.model.test_cfg.get("rpn")
    if proposals and max_detections > COCO_MAX_DETECTIONS:
        proposals.max_per_img = max(proposals.max_per_img, _PROPOSALS * max_detections)
    for metric in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
        if type_of(metric) == "CocoMetric":
            metric.update(type="mmmeta.CocoMetric", max_detections=max_detections)


def keep_max_detections(cfg: Config, trained: Trained) -> None:
    """Give a config that states no limit on detections that of its checkpoint."""
    max_detections = trained.max_detections
    if max_detections and scored_max_detections(cfg) is None and _limits(cfg):
        set_max_detections(cfg, max_detections, at_least=True)


def follow_crowding(cfg: Config, info: DatasetInfo) -> None:
    training = [summary for summary in info.summaries if summary.split.name == "train"]
    most = max((count for summary in training for count in summary.objects_an_image), default=0)
    tiling = tiling_of(cfg)
    if tiling and most:
        area = median(width * height for width, height in info.summaries[0].sizes)
        most = min(most, round(most * _CLUSTERING * tiling.tile**2 / area))
    if most > COCO_MAX_DETECTIONS and _limits(cfg):
        set_max_detections(
            cfg, math.ceil(most * _HEADROOM / COCO_MAX_DETECTIONS) * COCO_MAX_DETECTIONS, at_least=True
        )
        holds = "tile may have" if tiling else "image has"
        note(
            f"A training {holds} {most:,} objects, so the limit on detections follows. "
            "--max-detections sets it."
        )


def max_detections_note(cfg: Config) -> list[str]:
    max_detections = scored_max_detections(cfg)
    unit = "a tile" if tiling_of(cfg) else "an image"
    if max_detections not in (None, COCO_MAX_DETECTIONS):
        return [
            f"Scores count up to {max_detections:,} detections {unit}, where COCO's count "
            f"{COCO_MAX_DETECTIONS}."
        ]
    return []
