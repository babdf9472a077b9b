"""What an exported file says of its model: JSON, under one key of the file's own metadata."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import safe_open

from mmmeta.utils.errors import UserError

KEY = "mmmeta"
ORIGIN_KEY = "mmmeta_origin"  # in a file that `convert` wrote, which holds no whole model
SUFFIXES = (".safetensors", ".onnx")

_TUPLE = "tuple"  # the frameworks tell tuples from lists, and JSON does not


def to_text(description: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = list(map(plain, value))
            return {_TUPLE: items} if isinstance(value, tuple) else items
        if not (value is None or isinstance(value, str | int | float)):
            raise UserError(
                f"a model file holds only data, and this config has {value!r}. Name types as text."
            )
        return value

    return json.dumps(plain(description))


def from_text(text: str, path: Path) -> Any:
    try:
        return json.loads(text, object_hook=lambda item: tuple(item[_TUPLE]) if [*item] == [_TUPLE] else item)
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"the description inside {path} is damaged. Export it again.") from error


def require_onnx() -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError('ONNX needs onnx and onnxruntime. In mmmeta\'s folder: pip install ".[export]"')


def description_in(path: Path) -> dict[str, Any] | None:
    """Return what the file says of its model, or None if it has weights or features alone."""
    if path.suffix == ".onnx":
        require_onnx()
    try:
        if path.suffix == ".onnx":
            metadata, outputs = _onnx_header(path)
        else:
            metadata = safe_open(path, "pt").metadata()
            outputs = []
    except Exception as error:  # each reader has its own errors
        cause = getattr(error, "strerror", None) or "it is cut off, damaged or another kind of file"
        raise UserError(f"cannot read {path}: {cause}.") from error
    if KEY in (metadata or {}):
        description = from_text(metadata[KEY], path)
        if not isinstance(description, dict) or not isinstance(description.get("data"), dict):
            raise UserError(f"the description inside {path} is damaged. Export it again.")
        return description
    if not outputs or not {"classes", "resize"} <= metadata.keys():
        return None
    return _from_plain_keys({key: from_text(metadata.get(key, "null"), path) for key in _PLAIN_KEYS}, outputs)


def origin_in(path: Path) -> dict[str, Any] | None:
    """Return the backbone and the classes of converted weights, in a description's form."""
    text = (safe_open(path, "pt").metadata() or {}).get(ORIGIN_KEY)
    return from_text(text, path) if text else None


_PLAIN_KEYS = ("classes", "category_ids", "resize", "range")


def _onnx_header(path: Path) -> tuple[dict[str, str], list[str]]:
    import onnx

    model = onnx.load(path, load_external_data=False)
    return {item.key: item.value for item in model.metadata_props}, [item.name for item in model.graph.output]


def _from_plain_keys(keys: dict[str, Any], outputs: list[str]) -> dict[str, Any]:
    """Return a description from the few keys that the ONNX files of format 1 have."""
    rule = keys["resize"]
    steps = []
    if "longer_side" in rule:
        steps = [{"type": "Resize", "scale": (rule["longer_side"], rule["shorter_side"]), "keep_ratio": True}]
    elif "width" in rule:
        steps = [{"type": "Resize", "scale": (rule["width"], rule["height"])}]
    data = {"classes": keys["classes"], "category_ids": keys["category_ids"], "value_range": keys["range"]}
    task = next((name for name in ("masks", "boxes") if name in outputs), "pixels")
    unscaled = [{"type": "Resize", "scale_factor": 1.0}]
    return {
        "task": task,
        "steps": steps or unscaled,
        "data": {key: tuple(data[key]) for key in data if data[key]},
    }
