"""What is exported for a RUN: the graph, its metadata, and images to check it on."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from mmmeta.config.data_paths import split_of
from mmmeta.config.model_file import describe, is_onnx
from mmmeta.config.request import Flags
from mmmeta.config.tiling import tiling_of
from mmmeta.data.images import SUFFIXES, walk_files
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import datasets, kind, walk
from mmmeta.inference.export.graph import Backbone, Graph
from mmmeta.inference.export.heads import graph_for
from mmmeta.inference.predictor import Predictor, trained_config
from mmmeta.models import MetaFormer
from mmmeta.models.variants import ARCHS
from mmmeta.tasks import task_of
from mmmeta.weights.described import KEY
from mmmeta.weights.keys import output_norm_of
from mmmeta.weights.loading import read_weights


def prepare(
    run: str, checkpoint: str | None, flags: Flags, backbone_only: bool
) -> tuple[Graph, dict[str, Any], list[Path], Predictor | None]:
    """The predictor is None for a backbone."""
    if is_backbone(run):
        return Backbone(_backbone(run, checkpoint or run)), {}, [], None
    cfg = (predictor := exportable(run, checkpoint, flags))._cfg
    if (bands := predictor._reading.bands) != 3:
        raise UserError(
            f"ONNX export covers models of RGB images, and this one takes {bands} bands. "
            "A .safetensors file holds it."
        )
    model, files = predictor.model, _sample_files(cfg)
    metadata: dict[str, Any] = {"resize": _resize_rule(cfg)}
    metadata |= {"range": predictor._reading.range} if predictor._reading.range else {}
    if not backbone_only:
        names: dict[str, Any] = {"classes": predictor.classes, "category_ids": predictor.category_ids}
        names |= (
            {"score_threshold": predictor.score_threshold} if predictor._task.counted == "objects" else {}
        )
        return (
            graph_for(model),
            {**metadata, **names, KEY: describe(cfg, predictor._trained, False)},
            files,
            predictor,
        )
    if not isinstance(model.backbone, MetaFormer):
        raise UserError(f"--backbone-only is for mmmeta's backbones, not a {type(model.backbone).__name__}.")
    return Backbone(model.backbone, model.data_preprocessor), metadata, files, None


def is_backbone(run: str) -> bool:
    return run in ARCHS and not Path(run).is_dir()


def exportable(run: str, checkpoint: str | None, flags: Flags) -> Predictor:
    if is_onnx(cfg := trained_config(run, checkpoint, flags)):
        raise UserError(f"{run} cannot be exported again. Give its run, or its .safetensors file.")
    return Predictor(cfg, "cpu", flags)  # where ONNX Runtime checks it


def _backbone(name: str, weights: str) -> MetaFormer:
    """It has the output norms that the weights have."""
    normed = sorted({int(stage) for key in read_weights(weights) if (stage := output_norm_of(key))})
    init_cfg = {"type": "Pretrained", "checkpoint": weights}
    backbone = MetaFormer(name, out_indices=normed or range(4), out_norm=bool(normed), init_cfg=init_cfg)
    backbone.init_weights()
    return backbone


def _resize_rule(cfg: Config) -> dict[str, Any]:
    """How the run's test pipeline prepares an image."""
    steps, fill = {kind(step): step for step in walk(cfg.test_dataloader)}, task_of(cfg).onnx_fill
    preprocessor, step = cfg.model.get("data_preprocessor", {}), steps.get("Resize", {})
    mean = list(preprocessor.get("mean") or [0, 0, 0])[:: 1 if preprocessor.get("bgr_to_rgb") else -1]
    rule = {"multiple_of": 32, "fill": fill, **({"pad_rgb": mean} if fill == "pad" else {})}
    if tiles := tiling_of(cfg):
        return {"tile": tiles.tile, "tile_input": round(tiles.tile * tiles.scale), **rule}
    if {"ResizeEdge", "CenterCrop"} <= steps.keys():
        return {"shorter_side": steps["ResizeEdge"].scale, "crop": steps["CenterCrop"].crop_size}
    if "scale" not in step:
        return rule
    if pad := steps.get("Pad"):  # the pipeline's own, with a colour of its own
        colour = pad.get("pad_val", 0)
        colour = np.broadcast_to(colour.get("img", 0) if isinstance(colour, dict) else colour, 3)[
            ::-1
        ].tolist()
        rule["pad_first"] = {"to": "square" if pad.get("pad_to_square") else pad.get("size"), "rgb": colour}
    sides = (step.scale,) * 2 if isinstance(step.scale, int) else step.scale
    limits = {"longer_side": max(sides), "shorter_side": min(sides)}
    return {**(limits if step.get("keep_ratio") else {"width": sides[0], "height": sides[1]}), **rule}


def _sample_files(cfg: Config) -> list[Path]:
    """Two of the run's own images, where they are still there: real objects make the check a sharper one."""
    split = split_of(task_of(cfg), "test", datasets(cfg.test_dataloader)[0])
    return list(map(Path, islice(walk_files(split.images, SUFFIXES), 2))) if split else []
