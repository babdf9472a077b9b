"""Load images in the one way that predicting uses too, and the way up that they were labelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.data.decoding import Range, Reading, read_labelled
from mmmeta.data.images import header
from mmmeta.hosts.nodes import kind

Sample = dict[str, Any]

_KEPT_BYTES = 2**29  # in each worker


@dataclass
class LoadImage:
    as_stored: bool = False
    to_float32: bool = False
    bands: int = 3
    value_range: Range | None = None
    remembers: bool = False  # decoding a large photo for each tile would take longer than the training
    kept: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, sample: Sample) -> Sample:
        size = (sample["width"], sample["height"]) if "width" in sample else None
        if size is None and "seg_map_path" in sample:
            size = header(sample["seg_map_path"]).size
        if (image := self.kept.get(path := sample["img_path"])) is None:
            image = read_labelled(Path(path), size, self.as_stored, Reading(self.bands, self.value_range))
            if self.remembers and sum(other.nbytes for other in (image, *self.kept.values())) <= _KEPT_BYTES:
                self.kept[path] = image
        image = image.copy() if path in self.kept else image  # later steps work in place
        sample["img"] = image.astype("float32") if self.to_float32 else image
        sample["img_shape"] = sample["ori_shape"] = image.shape[:2]
        return sample


def is_plain_loader(step: Any) -> bool:
    """A step with options for other kinds of image is left to its host."""
    plain = {"type", "_scope_", "to_float32"}
    return (
        isinstance(step, dict) and kind(step) == "LoadImageFromFile" and {k for k in step if step[k]} <= plain
    )


def is_random_tile(step: Any) -> bool:
    return isinstance(step, dict) and kind(step) in ("RandomTile", "RandomLabelTile")


def with_our_loader(pipeline: list[Any], as_stored: bool, metainfo: Mapping[str, Any] | None) -> list[Any]:
    reading, is_tiled = reading_in(metainfo or {}), any(map(is_random_tile, pipeline))
    return [
        LoadImage(as_stored, step.get("to_float32", False), reading.bands, reading.range, is_tiled)
        if is_plain_loader(step)
        else step
        for step in pipeline
    ]


def reading_in(metainfo: Mapping[str, Any]) -> Reading:
    """From a data set's metainfo, which its checkpoints keep."""
    stated = metainfo.get("value_range")
    return Reading(metainfo.get("bands") or 3, (stated[0], stated[1]) if stated else None)
