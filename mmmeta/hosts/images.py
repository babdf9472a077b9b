"""Load images the way up that they were labelled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmmeta.data.images import read_labelled, sizes
from mmmeta.hosts.nodes import kind

Sample = dict[str, Any]


@dataclass
class LoadImage:
    as_stored: bool
    to_float32: bool

    def __call__(self, sample: Sample) -> Sample:
        size = (sample["width"], sample["height"]) if "width" in sample else sizes(sample["seg_map_path"])[0]
        image = read_labelled(Path(sample["img_path"]), size, self.as_stored)
        sample["img"] = image.astype("float32") if self.to_float32 else image
        sample["img_shape"] = sample["ori_shape"] = image.shape[:2]
        return sample


def with_our_loader(pipeline: list[Any], as_stored: bool) -> list[Any]:
    """A step with options for other kinds of image stays as it is."""
    plain = {"type", "_scope_", "to_float32"}
    return [
        LoadImage(as_stored, step.get("to_float32", False))
        if isinstance(step, dict)
        and kind(step) == "LoadImageFromFile"
        and {k for k in step if step[k]} <= plain
        else step
        for step in pipeline
    ]
