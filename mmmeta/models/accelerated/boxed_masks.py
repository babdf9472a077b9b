"""Instance masks that stay inside their boxes, from the loader to the mask head's targets."""

from collections.abc import Callable, Sequence
from typing import Any

import mmcv
import numpy as np
import torch
from mmcv.ops import roi_align
from mmdet.structures.mask import BitmapMasks
from torch import Tensor
from torch.nn.modules.utils import _pair

from mmmeta.ops.devices import is_supported, send
from mmmeta.ops.polygons import draw_in_boxes
from mmmeta.utils.cropped_masks import CroppedMask

_CANVAS_PIXELS = 2**25  # of whole masks at a time


class BoxedMasks(BitmapMasks):
    """`BitmapMasks` with the same pixels, which resizes, flips, pads and pickles only each object's patch.

    The first use of `masks`, as by any other transform, turns it into the ordinary class for good.
    """

    def __init__(self, patches: Sequence[CroppedMask], height: int, width: int) -> None:
        self.patches = list(patches)
        self.height = height
        self.width = width

    def __getattr__(self, name: str) -> np.ndarray:
        if name != "masks":
            raise AttributeError(name)
        masks = np.zeros((len(self), self.height, self.width), np.uint8)
        for mask, patch in zip(masks, self.patches, strict=True):
            mask[patch.window] = patch.pixels
        self.masks = masks
        return masks

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "masks":
            del self.patches
            self.__class__ = BitmapMasks

    def __len__(self) -> int:
        return len(self.patches)

    def __getitem__(self, index: Any) -> "BoxedMasks":
        chosen = np.arange(len(self))[index].reshape(-1)
        return BoxedMasks([self.patches[number] for number in chosen], self.height, self.width)

    @classmethod
    def cat(cls, masks: Sequence[BitmapMasks]) -> BitmapMasks:
        return BitmapMasks.cat(masks)

    def rescale(self, scale: Any, interpolation: str = "nearest") -> BitmapMasks:
        width, height = mmcv.rescale_size((self.width, self.height), scale)
        return self.resize((height, width), interpolation)

    def resize(self, out_shape: Sequence[int], interpolation: str = "nearest") -> BitmapMasks:
        if interpolation != "nearest":
            return super().resize(out_shape, interpolation)
        rows = _nearest_sources(self.height, out_shape[0])
        columns = _nearest_sources(self.width, out_shape[1])

        def resized(patch: CroppedMask) -> CroppedMask:
            old_rows, old_columns = patch.window
            top, bottom = rows.searchsorted([old_rows.start, old_rows.stop])
            left, right = columns.searchsorted([old_columns.start, old_columns.stop])
            wide = patch.pixels.take(columns[left:right] - patch.left, 1)
            return CroppedMask(int(top), int(left), wide.take(rows[top:bottom] - patch.top, 0))

        return self._each(resized, *out_shape)

    def flip(self, flip_direction: str = "horizontal") -> "BoxedMasks":
        axes = {"vertical": (0,), "horizontal": (1,), "diagonal": (0, 1)}[flip_direction]

        def flipped(patch: CroppedMask) -> CroppedMask:
            top = self.height - patch.window[0].stop if 0 in axes else patch.top
            left = self.width - patch.window[1].stop if 1 in axes else patch.left
            return CroppedMask(top, left, np.flip(patch.pixels, axes))

        return self._each(flipped, self.height, self.width)

    def pad(self, out_shape: Sequence[int], pad_val: int = 0) -> BitmapMasks:
        if pad_val != 0 or out_shape[0] < self.height or out_shape[1] < self.width:
            return super().pad(out_shape, pad_val)
        return BoxedMasks(self.patches, *out_shape)

    def crop(self, bbox: np.ndarray) -> "BoxedMasks":
        left, top, right, bottom = np.clip(bbox, 0, [self.width, self.height] * 2).tolist()

        def cropped(patch: CroppedMask) -> CroppedMask:
            rows = slice(max(top - patch.top, 0), max(bottom - patch.top, 0))
            pixels = patch.pixels[rows, max(left - patch.left, 0) : max(right - patch.left, 0)]
            corner = (max(patch.top - top, 0), max(patch.left - left, 0)) if pixels.size else (0, 0)
            return CroppedMask(*corner, pixels if pixels.size else pixels[:0, :0])

        return self._each(cropped, max(bottom - top, 1), max(right - left, 1))

    def _each(self, change: Callable[[CroppedMask], CroppedMask], height: int, width: int) -> "BoxedMasks":
        return BoxedMasks([change(patch) for patch in self.patches], height, width)


def _nearest_sources(old_length: int, new_length: int) -> np.ndarray:
    """Return the old line that each new one copies, by mmcv's own rounding."""
    lines = np.arange(old_length, dtype=np.float32)[None]
    return mmcv.imresize(lines, (new_length, 1), interpolation="nearest")[0].astype(int)


def mask_targets(masks: Any, boxes: Tensor, owners: np.ndarray, size: int | tuple[int, int]) -> Tensor:
    """Compute mmdet's `mask_target_single`, which would copy a whole mask to the device for each box."""
    device = boxes.device
    shape = _pair(size)
    boxes = torch.minimum(boxes.clamp(min=0), send([masks.width, masks.height] * 2, device, boxes.dtype))
    if not isinstance(masks, BitmapMasks):
        own_boxes = boxes if is_supported(device) else boxes.cpu()  # Apple's MPS has no float64
        return draw_in_boxes(masks.masks, own_boxes, owners, shape).to(device)
    targets = boxes.new_empty(len(boxes), *shape, dtype=torch.bool)
    used, slots = np.unique(owners, return_inverse=True)
    step = max(1, _CANVAS_PIXELS // (masks.height * masks.width))
    for start in range(0, len(used), step):
        canvas = boxes.new_zeros(len(used[start : start + step]), 1, masks.height, masks.width)
        for (layer,), number in zip(canvas, used[start:], strict=False):
            if isinstance(masks, BoxedMasks):
                patch = masks.patches[number]
            else:
                patch = CroppedMask(0, 0, masks.masks[number])
            layer[patch.window] = send(patch.pixels.copy(), device)
        mine = np.flatnonzero((start <= slots) & (slots < start + step))
        rows, layers = send(np.stack([mine, slots[mine] - start]), device, torch.long)
        rois = torch.cat([layers[:, None].to(boxes.dtype), boxes[rows]], 1)
        targets[rows] = roi_align(canvas, rois, shape, 1.0, 0, "avg", True)[:, 0] >= 0.5
    return targets
