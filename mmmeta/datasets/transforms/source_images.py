"""Training images with their labels, decoded once and kept at the largest size that training uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from mmdet.structures.mask import PolygonMasks

from mmmeta.datasets.transforms.image_loading import KEPT_BYTES
from mmmeta.models.accelerated.boxed_masks import BoxedMasks
from mmmeta.utils.cropped_masks import CroppedMask, cut_out


class SourceImage(NamedTuple):
    pixels: np.ndarray  # height x width x bands
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    masks: list[Any] | None  # each is a list of N x 2 points, or a `Patch` of coverage from 0 to 255


class SourceImages:
    """What `steps` make of each item of a data set. It is kept only if the steps do nothing but load."""

    def __init__(self, dataset: Any, steps: Sequence[Any], longest_side: int) -> None:
        self.dataset = dataset
        self.steps = steps
        self.longest_side = longest_side
        only_loads = all(type(step).__name__.startswith("Load") for step in steps)
        self.free_bytes = KEPT_BYTES if only_loads else 0
        self.kept: dict[int, SourceImage] = {}

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> SourceImage:
        if index in self.kept:
            return self.kept[index]
        sample = self.dataset.get_data_info(index)
        for step in self.steps:
            sample = step(sample)
        source = self._shrunk(sample)
        needed_bytes = source.pixels.nbytes
        needed_bytes += sum(
            mask.pixels.nbytes for mask in source.masks or () if isinstance(mask, CroppedMask)
        )
        if needed_bytes <= self.free_bytes:
            self.kept[index] = source
            self.free_bytes -= needed_bytes
        return source

    def _shrunk(self, sample: dict[str, Any]) -> SourceImage:
        sides = np.array(sample["img"].shape[1::-1])
        new_sides = np.maximum((sides * min(1, self.longest_side / sides.max())).round(), 1).astype(int)
        scale = new_sides / sides
        return SourceImage(
            np.atleast_3d(cv2.resize(sample["img"], new_sides.tolist())),
            sample["gt_bboxes"].numpy() * np.tile(scale, 2),
            sample["gt_bboxes_labels"],
            sample["gt_ignore_flags"],
            _scaled_masks(sample["gt_masks"], scale) if "gt_masks" in sample else None,
        )


def _scaled_masks(masks: Any, scale: np.ndarray) -> list[Any]:
    if isinstance(masks, PolygonMasks):
        return [[polygon.reshape(-1, 2) * scale for polygon in polygons] for polygons in masks.masks]
    patches = masks.patches if isinstance(masks, BoxedMasks) else map(cut_out, masks.masks)
    return [_scaled_patch(patch, scale) for patch in patches]


def _scaled_patch(patch: CroppedMask, scale: np.ndarray) -> CroppedMask:
    if not patch.pixels.size:
        return patch
    corner = np.array([patch.left, patch.top]) * scale
    start = np.floor(corner).astype(int)
    size = np.ceil(corner + patch.pixels.shape[::-1] * scale).astype(int) - start
    matrix = np.column_stack([np.diag(scale), corner - start + (scale - 1) / 2])
    coverage = cv2.warpAffine(patch.pixels.astype(np.uint8) * 255, matrix, size.tolist())
    return CroppedMask(int(start[1]), int(start[0]), coverage)


def let_windows_draw(dataset: Any) -> None:
    """Have a step that cuts windows run the earlier steps itself, for each image that it needs."""
    transforms = dataset.pipeline.transforms
    for index, step in enumerate(transforms):
        if hasattr(step, "draw_from"):
            step.draw_from(dataset, transforms[:index])
            dataset.pipeline.transforms = transforms[index:]
