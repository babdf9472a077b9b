"""Load images in the one way that predicting uses too, and the way up that they were labelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.datasets.images.decoding import Decoding, Range, read_labelled
from mmmeta.datasets.images.image_files import header
from mmmeta.utils.nodes import type_of

Sample = dict[str, Any]

KEPT_BYTES = 2**29  # in each worker


@dataclass
class LoadImage:
    as_stored: bool = False
    to_float32: bool = False
    bands: int = 3
    value_range: Range | None = None
    remembers: bool = False  # decoding a large photo for each tile would take longer than the training
    as_shown: bool = False
    kept: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, sample: Sample) -> Sample:
        size = (sample["width"], sample["height"]) if "width" in sample else None
        if size is None and "seg_map_path" in sample:
            size = header(sample["seg_map_path"]).size
        path = sample["img_path"]
        image = self.kept.get(path)
        if image is None:
            image = read_labelled(
                Path(path), size, self.as_stored, Decoding(self.bands, self.value_range, self.as_shown)
            )
            if self.remembers and sum(other.nbytes for other in (image, *self.kept.values())) <= KEPT_BYTES:
                self.kept[path] = image
        image = image.copy() if path in self.kept else image  # later steps work in place
        sample["img"] = image.astype("float32") if self.to_float32 else image
        sample["img_shape"] = sample["ori_shape"] = image.shape[:2]
        return sample


def is_plain_loader(step: Any) -> bool:
    """Say whether ours can replace a step. One with options for other kinds of image is its framework's."""
    plain = {"type", "_scope_", "to_float32"}
    return (
        isinstance(step, dict)
        and type_of(step) == "LoadImageFromFile"
        and {k for k in step if step[k]} <= plain
    )


def is_random_tile(step: Any) -> bool:
    return isinstance(step, dict) and type_of(step) in ("RandomTile", "RandomLabelTile")


def with_our_loader(pipeline: list[Any], as_stored: bool, metainfo: Mapping[str, Any] | None) -> list[Any]:
    decoding = decoding_in(metainfo or {})
    is_tiled = any(map(is_random_tile, pipeline))
    steps = []
    for step in pipeline:
        if is_plain_loader(step):
            to_float32 = step.get("to_float32", False)
            step = LoadImage(
                as_stored, to_float32, decoding.bands, decoding.range, is_tiled, decoding.as_shown
            )
        steps.append(step)
    return steps


def decoding_in(metainfo: Mapping[str, Any]) -> Decoding:
    """Read the options in a data set's metainfo, which its checkpoints keep."""
    stated = metainfo.get("value_range")
    return Decoding(
        metainfo.get("bands") or 3, (stated[0], stated[1]) if stated else None, bool(metainfo.get("as_shown"))
    )
