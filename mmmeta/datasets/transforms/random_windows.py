"""A detector's training samples: windows of scaled images, alone or four to a mosaic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from mmdet.structures.bbox import HorizontalBoxes

from mmmeta.datasets.outlines import patch_of
from mmmeta.datasets.transforms.source_images import SourceImage, SourceImages
from mmmeta.models.accelerated.boxed_masks import BoxedMasks
from mmmeta.utils.cropped_masks import CroppedMask
from mmmeta.utils.errors import UserError

Sample = dict[str, Any]
Size = tuple[int, int]  # width, height

PIECES = "pieces"  # the key of a sample's
GREY = 114
_ON_AN_OBJECT = 0.7  # the share of windows that are placed around an object's centre


class Piece(NamedTuple):
    """Where a part of a training sample is from. Each pair is an x and a y."""

    image: int  # its index in the data set
    corner: tuple[int, int]  # in that image, once it is scaled
    target: tuple[int, int]  # in the sample
    size: Size


class RandomWindows:
    """Scale an image's longer side to `size`, give or take the factor `jitter`, and cut out `crop_size`.

    With the probability `mosaic`, windows of four images meet at a point instead. A window seldom reaches
    past its image, so little work goes to padding. The steps before this one load an image and its labels.
    """

    least_visible = 0.2  # of a box's area; an object with less in view counts as background

    def __init__(self, size: int, crop_size: Size, jitter: float = 1.0, mosaic: float = 0.0) -> None:
        self.size = size
        self.crop_size = crop_size
        self.jitter = jitter
        self.mosaic = mosaic
        self.sources: SourceImages | None = None

    def draw_from(self, dataset: Any, loading_steps: Sequence[Any]) -> None:
        self.sources = SourceImages(dataset, loading_steps, longest_side=round(self.size * self.jitter))

    def __call__(self, sample: Sample) -> Sample:
        if self.sources is None:
            raise UserError("mmmeta.RandomWindows works only in the pipeline of an mmmeta.CocoDataset.")
        width, height = self.crop_size
        regions = [(0, 0, width, height)]
        indices = [sample["sample_idx"]]
        if np.random.rand() < self.mosaic:
            x, y = (self._snapped(side * np.random.uniform(0.25, 0.75)) for side in self.crop_size)
            regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
            indices += np.random.randint(len(self.sources), size=3).tolist()
        sources = [self.sources[index] for index in indices]

        canvas = np.empty((height, width, sources[0].pixels.shape[2]), sources[0].pixels.dtype)
        boxes, labels, ignored, patches, pieces = [], [], [], [], []
        for image, source, (left, top, right, bottom) in zip(indices, sources, regions, strict=True):
            size = (right - left, bottom - top)
            scale, shift = self._placement(source, size)
            canvas[top:bottom, left:right] = warped(source.pixels, scale, shift, size, GREY)
            pieces.append(Piece(image, (round(-shift[0]), round(-shift[1])), (left, top), size))
            visible, kept = _visible_parts(
                source.boxes * np.tile(scale, 2) + np.tile(shift, 2), size, self.least_visible
            )
            boxes.append(visible[kept] + (left, top, left, top))
            labels.append(source.labels[kept])
            ignored.append(source.ignored[kept])
            if source.masks is not None:
                patches += [
                    _patch(source.masks[index], scale, shift, size).moved(top, left) for index in kept
                ]

        sample["img"] = canvas
        sample[PIECES] = pieces
        sample["img_shape"] = sample["ori_shape"] = (height, width)
        sample["scale_factor"] = (1.0, 1.0)
        sample["gt_bboxes"] = HorizontalBoxes(np.concatenate(boxes).astype(np.float32))
        sample["gt_bboxes_labels"] = np.concatenate(labels)
        sample["gt_ignore_flags"] = np.concatenate(ignored)
        if sources[0].masks is not None:
            sample["gt_masks"] = BoxedMasks(patches, height, width)
        return sample

    def _snapped(self, length: float) -> int:
        return round(length)

    def _placement(self, source: SourceImage, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors and then the shift, in x and y, that take the image's points to the window's."""
        sides = np.array(source.pixels.shape[1::-1])
        scale = np.full(2, self.size / sides.max() * self.jitter ** np.random.uniform(-1, 1))
        spare = sides * scale - size
        corner = np.random.rand(2) * spare
        if len(source.boxes) and np.random.rand() < _ON_AN_OBJECT:
            box = source.boxes[np.random.randint(len(source.boxes))]
            corner = (box[:2] + box[2:]) / 2 * scale - np.random.uniform(0.2, 0.8, 2) * size
        return scale, -corner.clip(np.minimum(spare, 0), np.maximum(spare, 0))


def warped(pixels: np.ndarray, scale: np.ndarray, shift: np.ndarray, size: Size, fill: int) -> np.ndarray:
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
    return np.atleast_3d(cv2.warpAffine(pixels, matrix, size, borderValue=(fill,) * 4))


def _visible_parts(boxes: np.ndarray, size: Size, least_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes cut to the window, and the indices of those of which enough is left."""
    visible = boxes.clip(0, size * 2)
    visible_areas = (visible[:, 2:] - visible[:, :2]).prod(1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return visible, np.flatnonzero(visible_areas > least_share * areas)


def _patch(
    mask: list[np.ndarray] | CroppedMask, scale: np.ndarray, shift: np.ndarray, size: Size
) -> CroppedMask:
    """Draw the part of an object's polygons or bitmap that lies in the window."""
    if not isinstance(mask, CroppedMask):
        (rows, columns), pixels = patch_of([(points * scale + shift).ravel() for points in mask], size)
        return CroppedMask(rows.start, columns.start, pixels.astype(np.uint8))
    corner = np.array([mask.left, mask.top]) * scale + shift
    start = np.floor(corner).clip(0, size).astype(int)
    end = np.ceil(corner + mask.pixels.shape[::-1] * scale).clip(0, size).astype(int)
    if (end <= start).any() or not mask.pixels.size:
        return CroppedMask(0, 0, np.zeros((0, 0), np.uint8))
    coverage = warped(mask.pixels, scale, corner - start, tuple((end - start).tolist()), 0)
    return CroppedMask(int(start[1]), int(start[0]), (coverage[..., 0] > 127).astype(np.uint8))
