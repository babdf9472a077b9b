"""The models that can be exported. Every subclass of `Graph` in a file of this folder is found."""

from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import Any

from mmmeta.errors import UserError
from mmmeta.hosts.nodes import walk
from mmmeta.inference.export.graph import Graph


def graph_for(model: Any) -> Graph:
    if any(node.get("type", "nms") != "nms" for node in walk(getattr(model, "test_cfg", None))):
        raise UserError("export has only plain NMS; set that in the config's test_cfg.")
    for file in iter_modules(__path__):
        for _, graph in getmembers(import_module(f"{__name__}.{file.name}"), isclass):
            if issubclass(graph, Graph) and graph.covers(model):
                return graph(model, model.data_preprocessor)
    raise UserError(
        "export takes RetinaNet, Faster and Mask R-CNN and whole-image segmentors, not this "
        f"{type(model).__name__}. --backbone-only exports its backbone."
    )
