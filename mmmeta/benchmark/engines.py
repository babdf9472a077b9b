"""Models as a CPU would deploy them: exported, in each engine that is installed."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmmeta.engine.onnx_model import session_options
from mmmeta.exporting.folding import folded_blocks
from mmmeta.exporting.heads import graph_for
from mmmeta.exporting.writing import to_onnx

Run = Callable[[np.ndarray], Any]


def in_engines(
    models: Mapping[str, nn.Module], export: Callable[[Any], bytes] | None = None
) -> dict[str, Run]:
    """Return the models in other engines, in float32 and with torch's number of threads.

    By default they are backbones, and take any size.
    """
    engines = {title: start for title, (package, start) in _ENGINES.items() if find_spec(package)}
    if not engines or not find_spec("onnx"):
        return {}
    graphs = {name: (export or _exported)(model) for name, model in models.items()}
    return {
        f"{name}, {title}": start(graph) for title, start in engines.items() for name, graph in graphs.items()
    }


def exported_whole(image: Tensor, model: nn.Module) -> bytes:
    """Export a whole model for this image's size alone, which lets an engine fold the most."""
    graph = graph_for(model).eval()
    graph.register_forward_hook(lambda _, inputs, outputs: outputs[: len(graph.axes)])  # not the features
    return to_onnx(graph, image, {}, graph.axes)


def _exported(model: nn.Module) -> bytes:
    image = torch.zeros(1, 3, 64, 64)
    with folded_blocks(model.eval()):  # it leaves timm's models and `fused=False` as they are
        return to_onnx(model, image, {0: "batch", 2: "height", 3: "width"}, {})


def _onnx_runtime(graph: bytes) -> Run:
    import onnxruntime

    options = session_options()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # it would slow the next in turn
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda image: session.run(None, {"image": image})


@cache
def _openvino_core() -> Any:
    """Return one lasting core. Unloading it frees the stack that it gave to signals, which then crash."""
    # Importing its converter, which is not needed here, sends a report of its use to Intel.
    is_blocked = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        return import_module("openvino").Core()
    finally:
        if is_blocked:
            del sys.modules[_CONVERTER]


def _openvino(graph: bytes) -> Run:
    core = _openvino_core()
    # By default it computes in bfloat16 where it can, and on one thread of each core.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    return lambda image: list(request.infer([image], share_inputs=True, share_outputs=True).values())


_CONVERTER = "openvino.tools.ovc"
_ENGINES = {"ONNX Runtime": ("onnxruntime", _onnx_runtime), "OpenVINO": ("openvino", _openvino)}
