"""Which flips a data set can take, judged by its images and labels and never by the names of its classes.

A flip is left out if it makes one class look like another, as with arrows. Images are turned upside down only
if they are evenly filled, as under a microscope, and show no top or bottom.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from mmmeta.tasks.task_data import LabelledRegion

_SIDE = 48
_FILTERS = 128
_AT_A_TIME = 256  # pictures, whose answers to the filters take 75 MB
_FEWEST_EXAMPLES = 4  # of a class
_MOST = 0.8
_OPPOSITE = -0.4  # a cosine
_LOPSIDED = 3.0  # deviations by which a class's examples must agree on a direction
_UPRIGHT = 0.25  # streets and rooms measure 0.45 and more, and microscope slides 0.15 at most
_A_SCENE = 19  # grey levels; microscope slides measure 15 at most, and everyday photos 26 and more

HORIZONTAL = 1  # the axes of an H x W image
VERTICAL = 0


def changes_a_label(regions: Sequence[LabelledRegion], axes: tuple[int, ...]) -> bool:
    """Say whether some class, once flipped, is more like another class than like itself."""
    labels = np.array([region.label for region in regions])
    classes = [label for label in np.unique(labels) if (labels == label).sum() >= _FEWEST_EXAMPLES]
    if len(classes) < 2:
        return False
    colours = np.array([region.colour for region in regions])
    pictures = [region.pixels for region in regions]
    locations = [region.location for region in regions]
    for describe, items in ((_looks, pictures), (_locations, locations)):
        changes = _changes(describe(items), describe([np.flip(item, axes) for item in items]))
        pointing = [labels == label for label in classes if _points_one_way(changes[labels == label])]
        for first, second in combinations(pointing, 2):
            if _are_opposite(changes[first], changes[second]) and _are_alike(colours[first], colours[second]):
                return True
    return False


def has_a_top(images: Sequence[np.ndarray]) -> bool:
    """Say whether the images have a top and a bottom, as they do without evidence to the contrary."""
    if len(images) < _FEWEST_EXAMPLES or _layout_contrast(images) > _A_SCENE:
        return True
    changes = _changes(_looks(images), _looks([np.flip(image, VERTICAL) for image in images]))
    if _points_one_way(changes):  # a fish on a plain background has a top too
        return True
    thumbnails = np.array(
        [cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA) for image in images], float
    )
    return _asymmetry(thumbnails, 1 + VERTICAL) - _asymmetry(thumbnails, 1 + HORIZONTAL) > _UPRIGHT


def _changes(upright: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """Return what a flip changes in each example, as a direction of length 1."""
    changes = upright - flipped
    changes /= np.sqrt(np.square(changes).mean(0)) + 1e-3 * np.abs(changes).mean() + 1e-9
    return changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9)


def _are_opposite(first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether two classes point opposite ways. Light from one side gives all classes the same way."""
    directions = [examples.mean(0) for examples in (first, second)]
    cosine = directions[0] @ directions[1] / np.prod(np.linalg.norm(directions, axis=1))
    return bool(cosine < _OPPOSITE)


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether two classes have like colours. Those that do not stay apart, however they are flipped."""
    spread = np.sqrt((first.var(0) + second.var(0)) / 2)
    return bool((np.abs(first.mean(0) - second.mean(0)) < 1.5 * spread + 4).all())


def _points_one_way(changes: np.ndarray) -> bool:
    """Say whether most examples agree on a direction, and by more than random signs would."""
    products = changes @ changes.T
    np.fill_diagonal(products, 0)
    deviations = products.sum() / (np.sqrt(2 * np.square(products).sum()) + 1e-9)
    return bool(deviations > _LOPSIDED and (products.sum(1) > 0).mean() >= _MOST)


def _looks(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Return how strongly random filters answer, anywhere in each picture and in each of its quarters."""
    if len(pictures) > _AT_A_TIME:
        starts = range(0, len(pictures), _AT_A_TIME)
        return np.concatenate([_looks(pictures[start : start + _AT_A_TIME]) for start in starts])
    squares = [
        cv2.resize(np.ascontiguousarray(item), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        for item in pictures
    ]
    pixels = torch.from_numpy(np.array(squares, np.float32)).permute(0, 3, 1, 2)
    # The difference from the background, so that a dark shape and a light one are alike.
    shape = (
        (pixels - pixels.flatten(2).median(2).values[..., None, None]).square().sum(1, keepdim=True).sqrt()
    )
    shape /= shape.flatten(1).amax(1).view(-1, 1, 1, 1) + 1
    features = [F.adaptive_avg_pool2d(shape, 6)]
    for scale in (1, 2):
        answers = F.conv2d(F.avg_pool2d(shape, scale), _filters(), stride=2, padding=3).relu().square()
        answers = answers / (answers.mean((1, 2, 3), keepdim=True) + 1e-9)
        features += [F.adaptive_avg_pool2d(answers, 1).sqrt(), F.adaptive_max_pool2d(answers, 1).sqrt()]
    return torch.cat([item.flatten(1) for item in features], 1).numpy()


def _locations(locations: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(
        [
            cv2.resize(location.astype(np.float32), (4, 4), interpolation=cv2.INTER_AREA).ravel()
            for location in locations
        ]
    )


@cache
def _filters() -> torch.Tensor:
    coarse = torch.randn(_FILTERS, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    filters = F.interpolate(coarse, (8, 8), mode="bilinear")
    return filters - filters.mean((2, 3), keepdim=True)


def _layout_contrast(images: Sequence[np.ndarray]) -> float:
    """Return how much the ninths of the usual image differ in colour. A scene's do, and a slide's do not."""
    ninths = np.array([cv2.resize(image, (3, 3), interpolation=cv2.INTER_AREA) for image in images], float)
    return float(np.median(ninths.std((1, 2)).mean(1)))


def _asymmetry(images: np.ndarray, axis: int) -> float:
    """Return how much of the change that a flip makes is the same in every image, from 0 to 1."""
    changes = images - np.flip(images, axis)
    shared = np.square(changes.mean(0)).mean()
    total = np.square(changes).mean()
    return float((shared / max(total, 1e-6)) ** 0.5)
