"""What is exported for a RUN: the graph, its metadata, and images to check it on."""

from itertools import islice
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config.data_paths import split_of
from mmmeta.config.flags import Flags
from mmmeta.data.images import SUFFIXES, walk_files
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import datasets, kind, walk
from mmmeta.inference.export.graph import Backbone, Graph
from mmmeta.inference.export.heads import graph_for
from mmmeta.inference.predictor import Predictor, trained_config
from mmmeta.models import MetaFormer
from mmmeta.models.variants import ARCHS
from mmmeta.tasks import task_of
from mmmeta.weights.keys import output_norm_of
from mmmeta.weights.loading import read_weights


def prepare(
    run: str, checkpoint: str | None, flags: Flags, backbone_only: bool
) -> tuple[Graph, dict[str, Any], list[Path]]:
    if run in ARCHS and not Path(run).is_dir():
        return Backbone(_backbone(run, checkpoint or run)), {}, []
    cfg = trained_config(run, checkpoint, flags)
    predictor = Predictor(cfg, "cpu", flags)  # where ONNX Runtime checks it
    if (bands := predictor._reading.bands) != 3:
        raise UserError(f"export covers models of RGB images, and this one takes {bands} bands.")
    model, files = predictor.model, _sample_files(cfg)
    metadata: dict[str, Any] = {"resize": _resize_rule(cfg)}
    metadata |= {"range": predictor._reading.range} if predictor._reading.range else {}
    if not backbone_only:
        names = {"classes": predictor.classes, "category_ids": predictor.category_ids}
        return graph_for(model), {**metadata, **names}, files
    if not isinstance(model.backbone, MetaFormer):
        raise UserError(f"--backbone-only is for mmmeta's backbones, not a {type(model.backbone).__name__}.")
    return Backbone(model.backbone, model.data_preprocessor), metadata, files


def _backbone(name: str, weights: str) -> MetaFormer:
    """It has the output norms that the weights have."""
    normed = sorted({int(stage) for key in read_weights(weights) if (stage := output_norm_of(key))})
    init_cfg = {"type": "Pretrained", "checkpoint": weights}
    backbone = MetaFormer(name, out_indices=normed or range(4), out_norm=bool(normed), init_cfg=init_cfg)
    backbone.init_weights()
    return backbone


def _resize_rule(cfg: Config) -> dict[str, Any]:
    """How the run's test pipeline prepares an image."""
    step = next(
        (step for step in walk(cfg.test_dataloader) if kind(step) == "Resize" and "scale" in step), None
    )
    if step is None:
        return {"multiple_of": 32, "fill": "stretch"}
    sides = (step.scale,) * 2 if isinstance(step.scale, int) else step.scale
    limits = {"longer_side": max(sides), "shorter_side": min(sides)}
    exact = {"width": sides[0], "height": sides[1]}
    fill = task_of(cfg).onnx_fill
    colour = (
        {"pad_rgb": cfg.model.get("data_preprocessor", {}).get("mean", [0, 0, 0])} if fill == "pad" else {}
    )
    return {**(limits if step.get("keep_ratio") else exact), "multiple_of": 32, "fill": fill, **colour}


def _sample_files(cfg: Config) -> list[Path]:
    """Two of the run's own images, where they are still there: real objects make the check a sharper one."""
    split = split_of(task_of(cfg), "test", datasets(cfg.test_dataloader)[0])
    return list(map(Path, islice(walk_files(split.images, SUFFIXES), 2))) if split else []
