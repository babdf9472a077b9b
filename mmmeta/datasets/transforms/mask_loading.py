"""Load instance masks as patches inside their boxes."""

from typing import Any

import cv2
import hotcoco
import numpy as np
from mmdet.datasets.transforms import LoadAnnotations
from pycocotools.mask import frPyObjects, merge

from mmmeta.models.accelerated.boxed_masks import BoxedMasks
from mmmeta.utils.cropped_masks import CroppedMask


class LoadBoxedMasks(LoadAnnotations):
    def _poly2mask(self, outline: Any, height: int, width: int) -> np.ndarray:
        """Draw an outline with pycocotools, as mmdet does. hotcoco unpacks the runs 25 times as fast."""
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
            mask = self._poly2mask(outline, *shape)
            if mask.shape != shape:
                return super()._load_masks(results)
            patches.append(_cut_out(mask))
        results["gt_masks"] = BoxedMasks(patches, *shape)


def _cut_out(mask: np.ndarray) -> CroppedMask:
    top, left, height, width = cv2.boundingRect(mask.T)  # COCO stores a mask by columns
    return CroppedMask(top, left, mask[top : top + height, left : left + width].copy())
