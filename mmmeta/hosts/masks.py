"""Instance masks that stay inside their boxes, from the loader to the mask head's targets."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import hotcoco
import mmcv
import numpy as np
import torch
from mmcv.ops import roi_align
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.structures.mask import BitmapMasks
from pycocotools.mask import frPyObjects, merge
from torch import Tensor
from torch.nn.modules.utils import _pair

from mmmeta.ops.devices import send
from mmmeta.patches import Patch

_CANVAS_PIXELS = 2**25  # of whole masks at a time


class BoxedMasks(BitmapMasks):
    """`BitmapMasks` with the same pixels, which resizes, flips, pads and pickles only each object's patch.

    The first use of `masks`, as by any other transform, turns it into the ordinary class for good.
    """

    def __init__(self, patches: Sequence[Patch], height: int, width: int) -> None:
        self.patches, self.height, self.width = list(patches), height, width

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
        # Which old line each new one copies, by the host's own rounding.
        rows, columns = (
            mmcv.imresize(np.arange(old, dtype=np.float32)[None], (new, 1), interpolation="nearest")[
                0
            ].astype(int)
            for old, new in zip((self.height, self.width), out_shape, strict=True)
        )

        def resized(patch: Patch) -> Patch:
            (top, bottom), (left, right) = (
                sources.searchsorted([span.start, span.stop])
                for sources, span in zip((rows, columns), patch.window, strict=True)
            )
            wide = patch.pixels.take(columns[left:right] - patch.left, 1)
            return Patch(int(top), int(left), wide.take(rows[top:bottom] - patch.top, 0))

        return self._each(resized, *out_shape)

    def flip(self, flip_direction: str = "horizontal") -> "BoxedMasks":
        axes = {"vertical": (0,), "horizontal": (1,), "diagonal": (0, 1)}[flip_direction]

        def flipped(patch: Patch) -> Patch:
            top = self.height - patch.window[0].stop if 0 in axes else patch.top
            left = self.width - patch.window[1].stop if 1 in axes else patch.left
            return Patch(top, left, np.flip(patch.pixels, axes))

        return self._each(flipped, self.height, self.width)

    def pad(self, out_shape: Sequence[int], pad_val: int = 0) -> BitmapMasks:
        if pad_val != 0 or out_shape[0] < self.height or out_shape[1] < self.width:
            return super().pad(out_shape, pad_val)
        return BoxedMasks(self.patches, *out_shape)

    def crop(self, bbox: np.ndarray) -> "BoxedMasks":
        left, top, right, bottom = np.clip(bbox, 0, [self.width, self.height] * 2).tolist()

        def cropped(patch: Patch) -> Patch:
            rows = slice(max(top - patch.top, 0), max(bottom - patch.top, 0))
            pixels = patch.pixels[rows, max(left - patch.left, 0) : max(right - patch.left, 0)]
            corner = (max(patch.top - top, 0), max(patch.left - left, 0)) if pixels.size else (0, 0)
            return Patch(*corner, pixels if pixels.size else pixels[:0, :0])

        return self._each(cropped, max(bottom - top, 1), max(right - left, 1))

    def _each(self, change: Callable[[Patch], Patch], height: int, width: int) -> "BoxedMasks":
        return BoxedMasks([change(patch) for patch in self.patches], height, width)


def _cut_out(mask: np.ndarray) -> Patch:
    top, left, height, width = cv2.boundingRect(mask.T)  # COCO stores a mask by columns
    return Patch(top, left, mask[top : top + height, left : left + width].copy())


class LoadBoxedMasks(LoadAnnotations):
    def _poly2mask(self, outline: Any, height: int, width: int) -> np.ndarray:
        """pycocotools draws the outline, as in mmdet. hotcoco unpacks the runs 25 times as fast."""
        if isinstance(outline, list):
            outline = merge(frPyObjects(outline, height, width))
        elif isinstance(outline["counts"], list):
            outline = frPyObjects(outline, height, width)
        return hotcoco.mask.decode(outline)

    def _load_masks(self, results: dict[str, Any]) -> None:
        if not self.poly2mask:
            return super()._load_masks(results)
        shape = tuple(results["ori_shape"])
        patches = []
        for outline in self._process_masks(results):
            if (mask := self._poly2mask(outline, *shape)).shape != shape:
                return super()._load_masks(results)
            patches.append(_cut_out(mask))
        results["gt_masks"] = BoxedMasks(patches, *shape)


def mask_targets(masks: Any, boxes: Tensor, owners: np.ndarray, size: int | tuple[int, int]) -> Tensor:
    """mmdet's `mask_target_single`. That copies a whole mask to the device for each box, and waits thrice."""
    device, shape = boxes.device, _pair(size)
    boxes = torch.minimum(boxes.clamp(min=0), send([masks.width, masks.height] * 2, device, boxes.dtype))
    if not isinstance(masks, BitmapMasks):  # polygons are drawn on the host
        return send(
            masks.crop_and_resize(boxes.cpu().numpy(), shape, owners).to_ndarray(), device, torch.bool
        )
    targets = boxes.new_empty(len(boxes), *shape, dtype=torch.bool)
    used, slots = np.unique(owners, return_inverse=True)
    step = max(1, _CANVAS_PIXELS // (masks.height * masks.width))
    for start in range(0, len(used), step):
        canvas = boxes.new_zeros(len(used[start : start + step]), 1, masks.height, masks.width)
        for (layer,), number in zip(canvas, used[start:], strict=False):
            patch = (
                masks.patches[number] if isinstance(masks, BoxedMasks) else Patch(0, 0, masks.masks[number])
            )
            layer[patch.window] = send(patch.pixels.copy(), device)
        mine = np.flatnonzero((start <= slots) & (slots < start + step))
        rows, layers = send(np.stack([mine, slots[mine] - start]), device, torch.long)
        rois = torch.cat([layers[:, None].to(boxes.dtype), boxes[rows]], 1)
        targets[rows] = roi_align(canvas, rois, shape, 1.0, 0, "avg", True)[:, 0] >= 0.5
    return targets
