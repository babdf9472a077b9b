"""Trace a graph, check it, and give it its metadata."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.datasets.images.decoding import Decoding, read_image
from mmmeta.engine.onnx_model import session_options
from mmmeta.exporting.check import check
from mmmeta.exporting.folding import folded_blocks
from mmmeta.exporting.graph import Graph
from mmmeta.exporting.resampling import resampling_by_products
from mmmeta.tasks.task_exports import Axes
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import walk
from mmmeta.weights.described import KEY, to_text

_OPSET = 17
_LONGEST_CHECKED = 640
_FEWEST_COMPARED = 5


def traced(graph: Graph, metadata: Mapping[str, Any], files: Sequence[Path]) -> tuple[Any, int]:
    """Return the checked ONNX model, and how many detections the self-check compared."""
    import onnx

    graph = graph.eval()
    images = _images(files, metadata.get("resize", {}), Decoding(range=metadata.get("range")))
    model, compared = _checked(graph, images)
    limits = [settings for settings in _settings(graph) if settings.get("score_thr", 0) > 0]
    if graph.detects and compared < _FEWEST_COMPARED and limits:
        thresholds = [settings["score_thr"] for settings in limits]
        for settings in limits:  # a model that finds little would leave its decoding untested
            settings["score_thr"] = 0.0
        try:
            compared = _checked(graph, images)[1]
        finally:
            for settings, threshold in zip(limits, thresholds, strict=True):
                settings["score_thr"] = threshold
    checked_only = [output.name for output in model.graph.output[len(graph.axes) :]]
    for node in [node for node in model.graph.node if node.output[0] in checked_only]:
        model.graph.node.remove(node)
    del model.graph.output[len(graph.axes) :]
    onnx.checker.check_model(model)
    return model, compared


def with_metadata(model: Any, metadata: Mapping[str, Any]) -> bytes:
    import onnx

    texts = {key: to_text(value) if key == KEY else json.dumps(value) for key, value in metadata.items()}
    onnx.helper.set_model_props(model, texts)
    return model.SerializeToString()


def _settings(graph: Graph) -> list[Any]:
    every = (node for module in graph.modules() for node in walk(getattr(module, "test_cfg", None)))
    return list({id(node): node for node in every}.values())


def _checked(graph: Graph, images: dict[str, Tensor]) -> tuple[Any, int]:
    import onnx
    import onnxruntime

    first = next(iter(images.values()))
    batch = {0: "batch"} if graph.takes_batches else {}
    checked_only = {}
    with torch.no_grad():
        for index, x in enumerate(graph.features(first)):
            checked_only[f"checked{index}"] = {axis: f"checked{index} {axis}" for axis in range(x.ndim)}
    with folded_blocks(graph) if graph.folds_blocks else nullcontext(), resampling_by_products():
        content = to_onnx(graph, first, {**batch, 2: "height", 3: "width"}, {**graph.axes, **checked_only})
    model = onnx.load_from_string(content)
    foreign = {node.op_type for node in model.graph.node if node.domain}
    if foreign:
        raise UserError(f"this model uses {', '.join(sorted(foreign))}, which standard ONNX lacks.")
    session = onnxruntime.InferenceSession(content, session_options(), ["CPUExecutionProvider"])
    return model, check(graph, session, images)


@torch.no_grad()
def to_onnx(model: nn.Module, image: Tensor, image_axes: Mapping[int, str], outputs: Axes) -> bytes:
    """Export with the tracer, which unlike torch.export follows mmdet and our NMS with dynamic sizes."""
    content = io.BytesIO()
    tracer: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    torch.onnx.export(
        model,
        (image,),
        content,  # type: ignore[arg-type]
        input_names=["image"],
        output_names=list(outputs),
        dynamic_axes={"image": image_axes, **outputs},
        opset_version=_OPSET,
        **tracer,
    )
    return content.getvalue()


def _images(files: Sequence[Path], resize: Mapping[str, Any], decoding: Decoding) -> dict[str, Tensor]:
    usual_side = resize.get("shorter_side") or resize.get("tile_input", 224)
    side = 32 * max(2, min(usual_side, _LONGEST_CHECKED) // 32)
    patches = torch.rand(2, 1, 3, 7, 7, generator=torch.Generator().manual_seed(0)) * 255
    sources = [
        torch.from_numpy(np.ascontiguousarray(read_image(path, decoding)[..., ::-1]))
        .permute(2, 0, 1)[None]
        .float()
        for path in files
    ]
    shapes = ((side, side), (side - 32, side + 32))
    images = {
        f"an image of {width} x {height}": F.interpolate(
            source, (height, width), mode="bilinear", antialias=True
        )
        for source, (height, width) in zip([*sources, *patches], shapes, strict=False)
    }
    return {**images, "a blank image": torch.zeros(1, 3, side, side)}
