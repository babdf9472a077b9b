"""Training samples whose features can be cut from those of whole images, which are then computed once.

Each image has one scale, and is cut only along the features' cells. `whole` gives it at that scale.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmmeta.datasets.pixel_labels import IGNORED
from mmmeta.datasets.transforms.image_loading import KEPT_BYTES
from mmmeta.datasets.transforms.random_windows import GREY, PIECES, Piece, RandomWindows, Sample, Size, warped
from mmmeta.datasets.transforms.source_images import SourceImage

_MULTIPLE = 32  # to which a tested image is padded too


_REPEATABLE = ("LoadImage", "LoadAnnotations", "LoadBoxedMasks", "_load_labels", "Resize", "ResizeToMultiple")


def grid_step_of(dataset: Any) -> "GridWindows | GridCrop | None":
    """Return the step that cuts a data set's samples, if their pieces tell where each pixel is from."""
    windows, *later = getattr(getattr(dataset, "pipeline", None), "transforms", [None])
    if not isinstance(windows, GridWindows | GridCrop) or not windows.is_repeatable:
        return None
    moving = [step for step in later[:-1] if getattr(step, "direction", None) != "horizontal"]
    is_on_the_grid = not any(side % windows.grid for side in windows.crop_size)
    return windows if is_on_the_grid and not moving and len(later) <= 2 else None


def _are_repeatable(steps: Sequence[Any]) -> bool:
    return all(getattr(step, "__name__", type(step).__name__) in _REPEATABLE for step in steps)


class GridWindows(RandomWindows):
    """`RandomWindows` along a `grid` of so many pixels."""

    least_visible = 0.03  # the features have seen the whole object, so even a sliver is not background

    def __init__(self, size: int, crop_size: Size, grid: int, mosaic: float = 0.0) -> None:
        super().__init__(size, crop_size, mosaic=mosaic)
        self.grid = grid

    def draw_from(self, dataset: Any, loading_steps: Sequence[Any]) -> None:
        super().draw_from(dataset, loading_steps)
        self.is_repeatable = _are_repeatable(loading_steps)

    def whole(self, index: int) -> np.ndarray:
        assert self.sources is not None
        pixels = self.sources[index].pixels
        scale = self.size / max(pixels.shape[:2])
        width, height = (-(-round(side * scale) // _MULTIPLE) * _MULTIPLE for side in pixels.shape[1::-1])
        return warped(pixels, np.full(2, scale), np.zeros(2), (width, height), GREY)

    def _snapped(self, length: float) -> int:
        return self.grid * max(1, round(length / self.grid))

    def _placement(self, source: SourceImage, size: Size) -> tuple[np.ndarray, np.ndarray]:
        scale, shift = super()._placement(source, size)
        return scale, self.grid * np.round(shift / self.grid)


class GridCrop:
    """A segmentor's random crop along a `grid`."""

    def __init__(self, crop_size: Size, grid: int) -> None:
        self.crop_size = crop_size
        self.grid = grid
        self.kept: dict[int, Sample] = {}
        self.free_bytes = KEPT_BYTES

    def draw_from(self, dataset: Any, loading_steps: Sequence[Any]) -> None:
        self.dataset = dataset
        self.steps = loading_steps
        self.is_repeatable = _are_repeatable(loading_steps)

    def whole(self, index: int) -> np.ndarray:
        return self._loaded(index)["img"]

    def __call__(self, sample: Sample) -> Sample:
        index = sample["sample_idx"]
        loaded = self._loaded(index)
        width, height = self.crop_size
        spare = np.maximum(np.subtract(loaded["img"].shape[1::-1], self.crop_size), 0)
        left, top = (self.grid * np.random.randint(spare // self.grid + 1)).tolist()
        cropped = {
            **loaded,
            PIECES: [Piece(index, (left, top), (0, 0), (width, height))],
            "img_shape": (height, width),
        }
        for key, fill in (("img", GREY), ("gt_seg_map", IGNORED)):
            part = loaded[key][top : top + height, left : left + width]
            cropped[key] = np.full((height, width, *part.shape[2:]), fill, part.dtype)
            cropped[key][: part.shape[0], : part.shape[1]] = part
        return cropped

    def _loaded(self, index: int) -> Sample:
        if index in self.kept:
            return self.kept[index]
        sample = self.dataset.get_data_info(index)
        for step in self.steps:
            sample = step(sample)
        needed_bytes = sample["img"].nbytes + sample["gt_seg_map"].nbytes
        if self.is_repeatable and needed_bytes <= self.free_bytes:
            self.kept[index] = sample
            self.free_bytes -= needed_bytes
        return sample
