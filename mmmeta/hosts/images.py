"""Load images in the one way that predicting uses too, and the way up that they were labelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmmeta.data.decoding import Range, Reading, read_labelled
from mmmeta.data.images import header
from mmmeta.hosts.nodes import kind

Sample = dict[str, Any]


@dataclass
class LoadImage:
    as_stored: bool = False
    to_float32: bool = False
    bands: int = 3
    value_range: Range | None = None

    def __call__(self, sample: Sample) -> Sample:
        size = (sample["width"], sample["height"]) if "width" in sample else None
        if size is None and "seg_map_path" in sample:
            size = header(sample["seg_map_path"]).size
        image = read_labelled(
            Path(sample["img_path"]), size, self.as_stored, Reading(self.bands, self.value_range)
        )
        sample["img"] = image.astype("float32") if self.to_float32 else image
        sample["img_shape"] = sample["ori_shape"] = image.shape[:2]
        return sample


def is_plain_loader(step: Any) -> bool:
    """A step with options for other kinds of image is left to its host."""
    plain = {"type", "_scope_", "to_float32"}
    return (
        isinstance(step, dict) and kind(step) == "LoadImageFromFile" and {k for k in step if step[k]} <= plain
    )


def with_our_loader(pipeline: list[Any], as_stored: bool, metainfo: Mapping[str, Any] | None) -> list[Any]:
    reading = reading_in(metainfo or {})
    return [
        LoadImage(as_stored, step.get("to_float32", False), reading.bands, reading.range)
        if is_plain_loader(step)
        else step
        for step in pipeline
    ]


def reading_in(metainfo: Mapping[str, Any]) -> Reading:
    """From a data set's metainfo, which its checkpoints keep."""
    stated = metainfo.get("value_range")
    return Reading(metainfo.get("bands") or 3, (stated[0], stated[1]) if stated else None)
