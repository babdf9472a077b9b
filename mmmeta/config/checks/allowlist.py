"""A model file is data. Only settings that import, fetch and evaluate nothing are allowed in it."""

import re
from importlib import import_module
from typing import Any

from mmmeta import registry
from mmmeta.utils.errors import UserError

# With no dot, slash or bracket, a word is no path, address, module or expression.
_WORD = re.compile(r"[\w -]{0,80}")
_LOADING_KEYS = ("init_cfg", "pretrained", "checkpoint", "checkpoint_path", "custom_imports")
_RESIZING = ("Resize", "FixScaleResize", "ResizeToMultiple", "ResizeEdge", "CenterCrop", "Pad")
_SUPPRESSION = ("nms", "soft_nms")  # mmcv evaluates this type's name
# Where the types that are only layers, losses and assigners live. Others wrap hubs and language models.
_HOMES = re.compile(
    r"torch\.nn\.|mmcv\.(cnn|ops)\.|mmmeta\.|mmengine\.(model\.|utils\.dl_utils\.parrots_wrapper)|"
    r"mmdet\.models\.(?!language_models|detectors\.(glip|grounding_dino|kd_one_stage|lad))|"
    r"mmseg\.structures\.sampler\.|mmseg\.models\.(?!text_encoder|backbones\.(vpd|timm_backbone))|"
    r"mmpretrain\.models\.(classifiers\.image|heads|losses|necks|utils\.(data_preprocessor|batch_augments))"
)
_OPERATORS = ("RoIAlign", "RoIPool", "SimpleRoIAlign")  # mmdet takes these from mmcv.ops by name


def without_loading(node: Any) -> Any:
    """Return a copy with no settings that fetch initial weights."""
    if isinstance(node, dict):
        kept = {key: without_loading(value) for key, value in node.items() if key not in _LOADING_KEYS}
        return kept | {key: None for key in ("init_cfg",) if key in node}
    if isinstance(node, list | tuple):
        return type(node)(map(without_loading, node))
    return node


def require_plain_steps(steps: Any, source: object) -> None:
    for step in steps:
        if step.get("type") not in _RESIZING:
            raise UserError(
                f"{source} cannot hold the step {step.get('type')!r}, only {', '.join(_RESIZING)}."
            )
    _check(steps, "steps", set(_RESIZING), "", source)


def require_plain_model(model: Any, framework: str, source: object) -> None:
    import_module(f"{framework}.models")
    import_module("mmmeta.models")
    theirs = import_module(f"{framework}.registry")
    known = {*_OPERATORS}
    scopes = [(theirs.MODELS.parent, ""), (theirs.MODELS, ""), (theirs.MODELS, f"{framework}.")]
    scopes += [(theirs.TASK_UTILS, ""), (theirs.TASK_UTILS, f"{framework}."), (registry.MODELS, "mmmeta.")]
    if hasattr(theirs, "BATCH_AUGMENTS"):  # mmpretrain's Mixup and CutMix
        scopes.append((theirs.BATCH_AUGMENTS, ""))
    for types, prefix in scopes:
        known |= {prefix + name for name, item in types.module_dict.items() if _HOMES.match(item.__module__)}
    _check(
        model,
        "model",
        known | {name for name in registry.MODELS.module_dict if name.islower()},
        framework,
        source,
    )


def _check(node: Any, key: str, types: set[str], framework: str, source: object, parent: str = "") -> None:
    if isinstance(node, dict):
        for name, value in node.items():
            _check(name, "a key", types, framework, source)
            _check(value, name, types, framework, source, key)
    elif isinstance(node, list | tuple):
        for item in node:
            _check(item, key, types, framework, source, parent)
    elif isinstance(node, str):
        allowed = {"type": _SUPPRESSION if "nms" in parent else types, "_scope_": {framework}}.get(key)
        if key in _LOADING_KEYS or not (_WORD.fullmatch(node) if allowed is None else node in allowed):
            raise UserError(
                f"{source} cannot hold {key}={node[:80]!r}: a model file has only numbers, "
                "plain words and the "
                "model types that mmmeta and its frameworks register."
            )
