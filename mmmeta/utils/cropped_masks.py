"""Instance masks that are kept inside their boxes, so that memory follows the objects' size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_TRIED_POINTS = 64


class CroppedMask(NamedTuple):
    """The part of a mask within its box. It is zero outside."""

    top: int
    left: int
    pixels: np.ndarray

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    def moved(self, down: int, right: int) -> "CroppedMask":
        return CroppedMask(self.top + down, self.left + right, self.pixels)

    def outlines(self) -> list[np.ndarray]:
        """Return N x 2 points for each part, the largest first. A thin cut leads to each hole."""
        import cv2

        if not self.pixels.any():
            return []
        # Contours pass through pixels' centres, which at twice the size lie near the mask's true edge.
        doubled = self.pixels.astype(np.uint8).repeat(2, 0).repeat(2, 1)
        contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parents = hierarchy[0, :, 3]
        rings = []
        for contour in contours:
            simple = cv2.approxPolyDP(contour, 1.0, closed=True)
            points = (simple if len(simple) > 3 else contour)[:, 0]
            rings.append(np.ceil(points / 2) + np.array([self.left, self.top]))
        parts = sorted(
            np.flatnonzero(parents < 0).tolist(), key=lambda index: -cv2.contourArea(contours[index])
        )
        return [
            joined([rings[part], *(rings[hole] for hole in np.flatnonzero(parents == part))])
            for part in parts
        ]


def joined(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Make one polygon of several. It goes to each further ring and back on one line, which has no area."""
    polygon = rings[0]
    for ring in rings[1:]:
        step = 1 + len(ring) // _TRIED_POINTS
        distances = np.square(polygon[:, None] - ring[::step]).sum(2)
        leaving, arriving = np.unravel_index(distances.argmin(), distances.shape)
        around = np.roll(ring, -arriving * step, axis=0)
        polygon = np.concatenate([polygon[: leaving + 1], around, around[:1], polygon[leaving:]])
    return polygon


def cut_out(mask: np.ndarray) -> CroppedMask:
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask.any(0))
    if not len(rows):
        return CroppedMask(0, 0, mask[:0, :0].copy())
    return CroppedMask(
        int(rows[0]), int(columns[0]), mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
    )


def united(patches: Sequence[CroppedMask]) -> CroppedMask:
    filled = [patch for patch in patches if patch.pixels.size]
    if len(filled) < 2:
        return (filled or patches)[0]
    top = min(patch.top for patch in filled)
    left = min(patch.left for patch in filled)
    moved = [patch.moved(-top, -left) for patch in filled]
    pixels = np.zeros([max(patch.window[axis].stop for patch in moved) for axis in (0, 1)], bool)
    for patch in moved:
        pixels[patch.window] |= patch.pixels
    return CroppedMask(top, left, pixels)


@dataclass(frozen=True)
class CroppedMasks:
    """The masks of one image of `shape`."""

    items: Sequence[CroppedMask]
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> "CroppedMasks":
        return CroppedMasks(
            [self.items[position] for position in np.arange(len(self))[index].reshape(-1)], self.shape
        )

    def whole(self) -> np.ndarray:
        masks = np.zeros((len(self), *self.shape), bool)
        for mask, patch in zip(masks, self.items, strict=True):
            mask[patch.window] = patch.pixels
        return masks

    def run_length_codes(self) -> list[dict[str, Any]]:
        """Return COCO's codes, which go down each column in turn."""
        from pycocotools.mask import frPyObjects

        height, width = self.shape
        codes = []
        for patch in self.items:
            changes = _changes(patch, height)
            changes = changes[changes < height * width]
            runs = np.diff(changes, prepend=0, append=height * width).tolist()
            codes.append(frPyObjects({"counts": runs, "size": [height, width]}, height, width))
        return codes


def _changes(patch: CroppedMask, height: int) -> np.ndarray:
    """Return the positions at which the mask turns on or off, counted down each column of the image."""
    own_height, own_width = patch.pixels.shape
    line = np.zeros(1 + own_width * (own_height + 1), bool)  # with a spare pixel before and after each column
    line[1:].reshape(own_width, own_height + 1)[:, :-1] = patch.pixels.T
    column, row = np.divmod(np.flatnonzero(line[1:] != line[:-1]), own_height + 1)
    positions = (column + patch.left) * height + row + patch.top
    joints = np.flatnonzero(positions[1:] == positions[:-1])  # where a run goes on into the next column
    return np.delete(positions, np.concatenate([joints, joints + 1]))


def cut_out_scaled(mask: np.ndarray, scale: np.ndarray, shape: Sequence[int]) -> CroppedMask:
    """Return the patch in an image of `shape`, for a mask of that image enlarged by `scale` in x and y."""
    import cv2

    patch = cut_out(mask)
    corner = np.array([patch.left, patch.top])
    start = np.floor(corner / scale).astype(int)
    end = np.ceil((corner + patch.pixels.shape[::-1]) / scale).astype(int)
    size = np.minimum(end, shape[::-1]) - start
    if size.min() <= 0:
        return CroppedMask(0, 0, mask[:0, :0])
    to_the_mask = np.column_stack([np.diag(scale), (start + 0.5) * scale - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(
        mask.astype(np.uint8) * 255, to_the_mask, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return CroppedMask(int(start[1]), int(start[0]), pixels > 127)
