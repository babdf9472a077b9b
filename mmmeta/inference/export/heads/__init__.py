"""The models that can be exported. Every `Graph` with a `title` in a file of this folder is found."""

from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import Any

from torch import nn

from mmmeta.errors import UserError
from mmmeta.hosts.nodes import walk
from mmmeta.inference.export.graph import Graph


def graph_for(model: Any) -> Graph:
    if any(node.get("type", "nms") != "nms" for node in walk(getattr(model, "test_cfg", None))):
        raise UserError("export has only plain NMS; set that in the config's test_cfg.")
    files = [import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__)]
    graphs: list[Any] = [
        item for file in files for _, item in getmembers(file, isclass) if "title" in vars(item)
    ]
    if graph := next((graph for graph in graphs if graph.covers(model)), None):
        return graph(model, model.data_preprocessor)
    parts = [
        part for name, part in model.named_children() if name.endswith("head") and name != "auxiliary_head"
    ]
    heads = [
        type(head).__name__
        for part in parts
        for head in (part if isinstance(part, nn.ModuleList) else [part])
    ]
    sliding = (
        " and a sliding window" if (getattr(model, "test_cfg", None) or {}).get("mode") == "slide" else ""
    )
    raise UserError(
        f"ONNX export does not take this {type(model).__name__} with "
        f"{', '.join(heads) or 'no head'}{sliding}. "
        f"It takes {'; '.join(graph.title for graph in graphs)}. "
        "A .safetensors file holds the whole model, and "
        "--backbone-only exports its backbone."
    )
