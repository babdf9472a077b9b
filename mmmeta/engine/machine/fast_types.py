"""Build our faster subclasses in place of the frameworks' own models and heads."""

from copy import deepcopy
from typing import Any

from mmengine.registry import MODELS as ALL_MODELS

from mmmeta.registry import FASTER_TWINS, MODELS
from mmmeta.utils.nodes import type_of, walk
from mmmeta.utils.packages import package_of


def with_fast_types(model: Any) -> Any:
    """Return a copy of a model's config that names each `FasterTwin`. The saved config never does."""
    model = deepcopy(model)
    with ALL_MODELS.switch_scope_and_registry(model.get("_scope_")) as registry:
        for node in walk(model):
            name = type_of(node)
            if name not in FASTER_TWINS or node.get("_scope_", registry.scope) != registry.scope:
                continue
            # A user, or another package, may have registered a class of their own under the same name.
            named_class = registry.get(node["type"])
            is_stock = package_of(named_class) in ("mmdet", "mmseg")
            twin: Any = MODELS.get(name)
            if is_stock and twin.load().__bases__[-1] is named_class:
                node["type"] = f"mmmeta.{name}"
    return model
