"""Fit a detector's or segmentor's neck and heads to the channels of another backbone."""

from collections.abc import Sequence
from typing import Any

from mmengine.config import ConfigDict

from mmmeta.utils.nodes import type_of, walk


def fit_channels(model: ConfigDict, old: list[int], new: list[int]) -> list[str]:
    """Return a few words for each change."""
    neck = model.get("neck")
    if neck:
        consumers = {"neck": [neck[0] if isinstance(neck, Sequence) else neck]}
    else:
        consumers = {name: _readers(head) for name, head in model.items() if name.endswith("head") and head}
    changes = []
    neck_type = type_of(neck) if isinstance(neck, dict) else ""
    passed_on = {"SSDNeck": new, "JPU": new[:-1]}.get(neck_type)
    if passed_on:
        _fit_behind_neck(model, passed_on)
        changes.append("the heads' channels")
    for name, parts in consumers.items():
        for part in parts:
            changes += [f"{name} {key} {part[key]}" for key in _refit(part, old, new)]
    return changes


def _fit_behind_neck(model: ConfigDict, passed_on: list[int]) -> None:
    """Fit the heads to a neck that passes the backbone's own features on as its first outputs."""
    if "out_channels" in model.neck:
        model.neck.out_channels = (*passed_on, *model.neck.out_channels[len(passed_on) :])
    new_channels = dict(enumerate(passed_on))
    for head in walk([part for name, part in model.items() if name.endswith("head")]):
        channels = head.get("in_channels")
        if isinstance(channels, int):
            head.in_channels = new_channels.get(head.get("in_index", -1), channels)
        elif channels:
            indices = head.get("in_index", range(len(channels)))
            head.in_channels = [new_channels.get(*pair) for pair in zip(indices, channels, strict=True)]


def _readers(head: Any) -> list[ConfigDict]:
    """Return the parts of a head that read the backbone's features."""
    if not isinstance(head, dict):
        return list(head)
    inner_parts = [part for name, part in head.items() if name.endswith(("_head", "_extractor"))]
    return [head, *walk(inner_parts)]


def _refit(part: ConfigDict, old: list[int], new: list[int]) -> list[str]:
    index = part.get("in_index", -1 if isinstance(part.get("in_channels"), int) else range(len(old)))

    def pick(channels: list[int]) -> Any:
        return channels[index] if isinstance(index, int) else [channels[i] for i in index]

    values = {"in_channels": (pick(old), pick(new)), "c1_in_channels": (old[0], new[0])}
    if part.get("input_transform") == "resize_concat":
        values["channels"] = (sum(pick(old)), sum(pick(new)))
    elif part.get("num_convs") == 0:
        values["channels"] = values["in_channels"]
    if "roi_layer" in part:
        values["out_channels"] = (old[-1], new[-1])
    changed = []
    for key, (before, after) in values.items():
        value = list(part[key]) if isinstance(part.get(key), tuple) else part.get(key)
        if isinstance(value, list) and isinstance(before, list) and value != before:
            # YOLOv3's neck lists them from the top. Any other list was wrong where the neck does not look.
            if value == before[::-1]:
                after = after[::-1]
            before = value
        if value == before:
            part[key] = tuple(after) if isinstance(part[key], tuple) else after
            changed.append(key)
    return changed
