"""A detector that wavers between two classes reports one object under both."""

import numpy as np
from pycocotools import mask as rle

from mmmeta.datasets.checks.object_checks import SAME_OBJECT_IOU
from mmmeta.utils.cropped_masks import CroppedMasks, united

_SAME_MASK_IOU = 0.5


def is_double_detection(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, masks: CroppedMasks | None = None
) -> np.ndarray:
    """Mark each detection that covers the same object as a better one of another class."""
    is_second = np.zeros(len(boxes), bool)
    if len(set(labels.tolist())) < 2:
        return is_second
    origins_and_sizes = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1).astype(float)
    is_open = np.ones(len(boxes), bool)
    for best in np.argsort(-scores, kind="stable"):
        if not is_open[best]:
            continue
        is_open[best] = False
        overlaps = rle.iou(origins_and_sizes, origins_and_sizes[[best]], [0])[:, 0]
        for other in np.flatnonzero(is_open & (overlaps > SAME_OBJECT_IOU) & (labels != labels[best])):
            if masks is None or _share_their_pixels(masks, int(best), int(other)):
                is_open[other] = False
                is_second[other] = True
    return is_second


def _share_their_pixels(masks: CroppedMasks, first: int, second: int) -> bool:
    """Say whether two masks coincide. A rider and a horse may have one box, and yet two masks."""
    pair = [masks.items[first], masks.items[second]]
    union = united(pair).pixels.sum()
    return sum(patch.pixels.sum() for patch in pair) - union >= _SAME_MASK_IOU * union
