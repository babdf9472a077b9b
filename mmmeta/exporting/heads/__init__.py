"""The models that can be exported. Every `Graph` with a `title` in a file of this folder is found."""

from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import Any

from torch import nn

from mmmeta.exporting.graph import Graph
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import walk


def graph_for(model: Any) -> Graph:
    settings = list(walk(getattr(model, "test_cfg", None)))
    if any(node.get("type", "nms") != "nms" or node.get("class_agnostic") for node in settings):
        raise UserError("export has only plain NMS, class by class; set that in the config's test_cfg.")
    files = [import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__)]
    graphs: list[Any] = [
        item for file in files for _, item in getmembers(file, isclass) if "title" in vars(item)
    ]
    graph = next((graph for graph in graphs if graph.covers(model)), None)
    if graph:
        return graph(model, model.data_preprocessor)
    parts = [
        part for name, part in model.named_children() if name.endswith("head") and name != "auxiliary_head"
    ]
    heads = []
    for part in parts:
        stages = part if isinstance(part, nn.ModuleList) else [part]
        heads += [type(head).__name__ for head in stages]
    if (getattr(model, "test_cfg", None) or {}).get("mode") == "slide":
        sliding = " and a sliding window"
    else:
        sliding = ""
    raise UserError(
        f"ONNX export does not take this {type(model).__name__} with "
        f"{', '.join(heads) or 'no head'}{sliding}. "
        f"It takes {'; '.join(graph.title for graph in graphs)}. "
        "A .safetensors file holds the whole model, and "
        "--backbone-only exports its backbone."
    )
