"""What is exported for a RUN: the graph, its metadata, and images to check it on."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from mmmeta.config.data.data_paths import split_of
from mmmeta.config.for_evaluation import open_for_evaluation
from mmmeta.config.model_file import describe, is_onnx
from mmmeta.config.tiling import tiling_of
from mmmeta.datasets.images.image_files import SUFFIXES, walk_files
from mmmeta.exporting.graph import Backbone, Graph
from mmmeta.exporting.heads import graph_for
from mmmeta.flags import Flags
from mmmeta.inference.predictor import Predictor
from mmmeta.models import MetaFormer
from mmmeta.models.backbones.variants import ARCHS
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import datasets, type_of, walk
from mmmeta.weights.described import KEY
from mmmeta.weights.keys import output_norm_of
from mmmeta.weights.loading import read_weights


def prepare(
    run: str, checkpoint: str | None, flags: Flags, backbone_only: bool
) -> tuple[Graph, dict[str, Any], list[Path], Predictor | None]:
    """Return the graph, its metadata, and its predictor, which a backbone lacks."""
    if is_backbone(run):
        return Backbone(_backbone(run, checkpoint or run)), {}, [], None
    predictor = exportable(run, checkpoint, flags)
    cfg = predictor.cfg
    model = predictor.model
    if predictor.decoding.bands != 3:
        raise UserError(
            f"ONNX export covers models of RGB images, and this one takes {predictor.decoding.bands} bands. "
            "A .safetensors file holds it."
        )
    metadata: dict[str, Any] = {"resize": _resize_rule(cfg)}
    if predictor.decoding.range:
        metadata["range"] = predictor.decoding.range
    if backbone_only:
        if not isinstance(model.backbone, MetaFormer):
            name = type(model.backbone).__name__
            raise UserError(f"--backbone-only is for mmmeta's backbones, not a {name}.")
        return Backbone(model.backbone, model.data_preprocessor), metadata, _sample_files(cfg), None
    graph = graph_for(model)
    metadata["classes"] = predictor.classes
    metadata["category_ids"] = predictor.category_ids
    if predictor.task.results.has_score_threshold:
        metadata["score_threshold"] = predictor.score_threshold
    metadata[KEY] = describe(cfg, predictor.trained, with_model=False)
    return graph, metadata, _sample_files(cfg), predictor


def is_backbone(run: str) -> bool:
    return run in ARCHS and not Path(run).is_dir()


def exportable(run: str, checkpoint: str | None, flags: Flags) -> Predictor:
    cfg = open_for_evaluation(run, checkpoint, flags)
    if is_onnx(cfg):
        raise UserError(f"{run} cannot be exported again. Give its run, or its .safetensors file.")
    return Predictor(cfg, "cpu", flags)  # where ONNX Runtime checks it


def _backbone(name: str, weights: str) -> MetaFormer:
    """Build a backbone with the output norms that the weights have."""
    normed = sorted({int(stage) for stage in map(output_norm_of, read_weights(weights)) if stage})
    init_cfg = {"type": "Pretrained", "checkpoint": weights}
    backbone = MetaFormer(name, out_indices=normed or range(4), out_norm=bool(normed), init_cfg=init_cfg)
    backbone.init_weights()
    return backbone


def _resize_rule(cfg: Config) -> dict[str, Any]:
    """Describe how the run's test pipeline prepares an image."""
    steps = {type_of(step): step for step in walk(cfg.test_dataloader)}
    if {"ResizeEdge", "CenterCrop"} <= steps.keys():
        return {"shorter_side": steps["ResizeEdge"].scale, "crop": steps["CenterCrop"].crop_size}
    rule: dict[str, Any] = {"multiple_of": 32, "fill": task_of(cfg).config.fill or "stretch"}
    if rule["fill"] == "pad":
        preprocessor = cfg.model.get("data_preprocessor", {})
        mean = list(preprocessor.get("mean") or [0, 0, 0])
        rule["pad_rgb"] = mean if preprocessor.get("bgr_to_rgb") else mean[::-1]
    tiles = tiling_of(cfg)
    if tiles:
        return {"tile": tiles.tile, "tile_input": round(tiles.tile * tiles.scale), **rule}
    resize = steps.get("Resize", {})
    if "scale" not in resize:
        return rule
    if "Pad" in steps:
        rule["pad_first"] = _padding_rule(steps["Pad"])
    sides = (resize.scale,) * 2 if isinstance(resize.scale, int) else resize.scale
    if resize.get("keep_ratio"):
        return {"longer_side": max(sides), "shorter_side": min(sides), **rule}
    return {"width": sides[0], "height": sides[1], **rule}


def _padding_rule(pad: Any) -> dict[str, Any]:
    """Describe a pipeline's own padding, which has a colour of its own."""
    colour = pad.get("pad_val", 0)
    if isinstance(colour, dict):
        colour = colour.get("img", 0)
    rgb = np.broadcast_to(colour, 3)[::-1].tolist()
    return {"to": "square" if pad.get("pad_to_square") else pad.get("size"), "rgb": rgb}


def _sample_files(cfg: Config) -> list[Path]:
    """Return two of the run's own images, if they are still there: real objects make a sharper check."""
    split = split_of(task_of(cfg), "test", datasets(cfg.test_dataloader)[0])
    if split:
        return list(map(Path, islice(walk_files(split.images, SUFFIXES), 2)))
    return []
