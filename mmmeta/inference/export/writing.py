"""Trace a graph, check it, and write it with its metadata."""

import io
import json
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmmeta.data.decoding import Reading, read_image
from mmmeta.errors import UserError
from mmmeta.inference.export.check import check
from mmmeta.inference.export.graph import Graph
from mmmeta.saving import NamedFile

_OPSET = 17
_LONGEST_CHECKED = 640


def require_onnx() -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError('export needs onnx and onnxruntime. In mmmeta\'s folder: pip install ".[export]"')


def is_onnx(path: Path) -> bool:
    import onnx

    return onnx.load(path, load_external_data=False).HasField("graph")


def export(graph: Graph, out: NamedFile, metadata: Mapping[str, Any], files: Sequence[Path]) -> int:
    """Returns how many detections the self-check compared."""
    import onnx
    import onnxruntime

    graph = graph.eval()
    images = _images(files, metadata.get("resize", {}), Reading(range=metadata.get("range")))
    first, traced = next(iter(images.values())), io.BytesIO()
    axes = {"image": {2: "height", 3: "width"}, **graph.outputs}
    tracer: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    with torch.no_grad():
        checked_only = [f"checked{index}" for index in range(len(graph.features(first)))]
        # The tracer, unlike torch.export, follows mmdet's modules and torchvision's NMS with dynamic sizes.
        torch.onnx.export(
            graph,
            (first,),
            traced,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=[*graph.outputs, *checked_only],
            dynamic_axes=axes | {name: {2: f"{name} rows", 3: f"{name} columns"} for name in checked_only},
            opset_version=_OPSET,
            **tracer,
        )
    model = onnx.load_from_string(traced.getvalue())
    if foreign := {node.op_type for node in model.graph.node if node.domain}:
        raise UserError(f"this model uses {', '.join(sorted(foreign))}, which standard ONNX lacks.")
    compared = check(
        graph, onnxruntime.InferenceSession(traced.getvalue(), providers=["CPUExecutionProvider"]), images
    )
    for node in [node for node in model.graph.node if node.output[0] in checked_only]:
        model.graph.node.remove(node)
    del model.graph.output[len(graph.outputs) :]
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model)
    out.save(model.SerializeToString())
    return compared


def _images(files: Sequence[Path], resize: Mapping[str, Any], reading: Reading) -> dict[str, Tensor]:
    side = 32 * max(2, min(resize.get("shorter_side", 224), _LONGEST_CHECKED) // 32)
    patches = torch.rand(2, 1, 3, 7, 7, generator=torch.Generator().manual_seed(0)) * 255
    sources = [
        torch.from_numpy(np.ascontiguousarray(read_image(path, reading)[..., ::-1]))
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
