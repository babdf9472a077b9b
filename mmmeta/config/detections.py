"""The cap on detections for each image, in the head and in the score."""

from collections.abc import Mapping
from statistics import median
from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.config.tiling import tiling_of
from mmmeta.data.description import Description
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind, walk
from mmmeta.log import note

COCO_CAP = 100

_HEADROOM = 1.25
_CLUSTERING = 4  # a tile may hold this many times its share of an image's objects
_KEYS = ("max_per_img", "max_per_image")
_PROPOSALS, _CANDIDATES = 3, 10  # for each detection


def _limits(cfg: Config) -> list[tuple[ConfigDict, str]]:
    settings = cfg.model.get("test_cfg") or {}
    return [
        (node, key)
        for node in walk(settings)
        for key in _KEYS
        if key in node and node is not settings.get("rpn")
    ]


def head_cap(cfg: Config) -> int | None:
    return min((node[key] for node, key in _limits(cfg)), default=None)


def score_cap(cfg: Config) -> int | None:
    metrics = walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")])
    return next((metric["max_detections"] for metric in metrics if metric.get("max_detections")), None)


def set_cap(cfg: Config, cap: int, at_least: bool = False) -> None:
    if not (limits := _limits(cfg)):
        raise UserError(f"--max-detections is for detectors, and this {kind(cfg.model)} has no max_per_img.")
    most = min(cap, cfg.model.get("num_queries", cap))
    for node, key in limits:
        node[key] = max(most, node[key]) if at_least else most
    for node in walk(cfg.model.test_cfg):
        if node.get("nms_pre", 0) > 0 and cap > COCO_CAP:
            node.nms_pre = max(node.nms_pre, _CANDIDATES * cap)
    if (proposals := cfg.model.test_cfg.get("rpn")) and cap > COCO_CAP:
        proposals.max_per_img = max(proposals.max_per_img, _PROPOSALS * cap)
    for metric in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
        if kind(metric) == "CocoMetric":
            metric.update(type="mmmeta.CocoMetric", max_detections=cap)


def keep_cap(cfg: Config, trained: Mapping[str, Any]) -> None:
    """That of a checkpoint, for a config that has none."""
    if (cap := trained.get("max_detections")) and score_cap(cfg) is None and _limits(cfg):
        set_cap(cfg, cap, at_least=True)


def follow_crowding(cfg: Config, found: Description) -> None:
    most = max(
        (n for item in found.summaries if item.split.name == "train" for n in item.objects_an_image),
        default=0,
    )
    if (tiling := tiling_of(cfg)) and most:
        area = median(width * height for width, height in found.summaries[0].sizes)
        most = min(most, round(most * _CLUSTERING * tiling.tile**2 / area))
    if most > COCO_CAP and _limits(cfg):
        set_cap(cfg, -int(-most * _HEADROOM // COCO_CAP) * COCO_CAP, at_least=True)
        holds = "tile may have" if tiling else "image has"
        note(
            f"A training {holds} {most:,} objects, so the cap on detections follows. "
            "--max-detections sets it."
        )


def cap_note(cfg: Config) -> list[str]:
    cap, unit = score_cap(cfg), "a tile" if tiling_of(cfg) else "an image"
    return (
        [f"Scores count up to {cap:,} detections {unit}, where COCO's count {COCO_CAP}."]
        if cap not in (None, COCO_CAP)
        else []
    )
