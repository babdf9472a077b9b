"""One image's label maps, as the viewer draws them."""

import base64
import math
import zlib
from typing import Any, NamedTuple

import cv2
import numpy as np

from mmmeta.datasets.pixel_labels import IGNORED

_LONGEST_SIDE = 640
_LONGEST_RUN = 255
_LEAST_NAMED = 0.002  # of an image, for a region that gets its name


class SmallMaps(NamedTuple):
    """The truth, the prediction and the labelled borders at every `step`-th pixel, compressed."""

    step: int
    shape: tuple[int, ...]
    content: bytes

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, is_border: np.ndarray) -> "SmallMaps":
        step = math.ceil(max(truth.shape) / _LONGEST_SIDE)
        maps = np.stack([plane[::step, ::step] for plane in (truth, predicted, is_border)])
        return cls(step, maps.shape, zlib.compress(maps.tobytes(), 1))

    def unpacked(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.content), np.uint8).reshape(self.shape)


def layers_of(truth: np.ndarray, predicted: np.ndarray, kinds: np.ndarray) -> dict[str, Any]:
    return {
        "kinds": {"runs": _runs(kinds)},
        "mapSize": [truth.shape[1], truth.shape[0]],
        "truth": {"runs": _runs(truth), "names": _names(truth)},
        "prediction": {"runs": _runs(predicted), "names": _names(predicted)},
    }


def _runs(labels: np.ndarray) -> str:
    """Return pairs of bytes, a label and a count. A picture's values would not survive every browser."""
    line = labels.reshape(-1)
    is_start = np.append(True, line[1:] != line[:-1])
    is_start[::_LONGEST_RUN] = True
    starts = np.flatnonzero(is_start)
    pairs = np.column_stack([line[starts], np.diff(starts, append=len(line))])
    return base64.b64encode(pairs.astype(np.uint8).tobytes()).decode()


def _names(labels: np.ndarray) -> list[list[int]]:
    """Return each class with the point that lies deepest inside it."""
    areas = np.bincount(labels.reshape(-1), minlength=IGNORED + 1)
    positions = []
    for label in np.argsort(-areas)[: np.count_nonzero(areas >= _LEAST_NAMED * labels.size)].tolist():
        depth = cv2.distanceTransform(np.pad(labels == label, 1).astype(np.uint8), cv2.DIST_L1, 3)
        x, y = cv2.minMaxLoc(depth)[3]
        positions.append([label, x - 1, y - 1])
    return positions
