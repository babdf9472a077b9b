"""Find images that show the same scene: copies, near-copies and neighbouring frames of a video.

Two images are linked if they differ by noise alone, or by far less than look-alikes in the same data do.
So slides on one background, which all differ about equally, stay apart. A search tree gives each image's
neighbours, so the work grows as N log N.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from mmmeta.datasets.images.thumbnails import SIDE, Thumbnails, read_square

_NEIGHBOURS = 16
_TURNED_NEIGHBOURS = 2
_TURNS = 8  # four quarter turns, each also mirrored
_OUTLINE_SIDE = SIDE // 2
_SEARCH_TREES: dict[str, Any] = {"algorithm": 1, "trees": 4}  # FLANN's randomised k-d trees
_FULL_SEARCH: dict[str, Any] = {"algorithm": 0}
_FEW = 1000  # images; among so few, the trees save nothing, and may find too few neighbours
_SEARCHED_LEAVES = 128
_AT_A_TIME = 512

# Unrelated outlines lie 1.4 apart. The others are shares of the distance to an ordinary look-alike.
_FARTHEST = 1.0
_CLOSE = 0.55
_CLOSE_WHEN_TURNED = 0.45
_CLOSE_IN_SEQUENCE = 0.8  # for files that also follow one another by name

_CLOSE_WHEN_ALIGNED = 0.35  # after undoing a crop or a tilt
_CLOSE_IN_PLACE = 0.4  # to be sure of a pair in which only something small has moved
_ALIGNED_NEIGHBOURS = 3

_FARTHEST_COPY = 0.3
_MOST_NOISE = 4.0  # grey levels, in a thumbnail
_OUTLIER = 6.0  # deviations of that noise
_MOST_TINT_CHANGE = 10.0
_EVERYWHERE = np.ones((SIDE, SIDE), np.uint8)
_DETAIL_SIDE = 128
_SAME_DETAIL = 0.55  # a correlation


class Link(NamedTuple):
    distance: float
    closeness: float  # that distance, as a share of the distance to an ordinary look-alike
    first: int
    second: int
    turn: int  # of the first, to match the second
    is_copy: bool  # they differ by noise and exposure alone


def find_links(thumbnails: Thumbnails, start: int = 0, among: int | None = None) -> list[Link]:
    """Link each image from `start` on with its near-copies among the first `among`, closest first."""
    outlines = _outlines(thumbnails.grey)
    known = np.flatnonzero(thumbnails.is_read[:among])
    asked = start + np.flatnonzero(thumbnails.is_read[start:])
    if not len(known):
        return []
    cv2.setRNGSeed(0)  # the trees are random, and a split must repeat
    tree = cv2.flann.Index(_coarse(outlines[known]), _SEARCH_TREES if len(known) > _FEW else _FULL_SEARCH)
    links: list[Link] = []
    for offset in range(0, len(asked), _AT_A_TIME):
        links += _links_of(asked[offset : offset + _AT_A_TIME], known, tree, outlines, thumbnails)
    return sorted(links)


def is_certain(link: Link, thumbnails: Thumbnails) -> bool:
    """Say whether the two also share their colours and their fine detail, which mere look-alikes do not."""
    tint = turned(thumbnails.tint[[link.first]], link.turn)[0].astype(float)
    change_by_exposure = np.abs(tint - 128) / 2
    if (np.abs(tint - thumbnails.tint[link.second]) > _MOST_TINT_CHANGE + change_by_exposure).any():
        return False
    first, second = (_large_grey(thumbnails, index) for index in (link.first, link.second))
    first = np.ascontiguousarray(turned(first[None], link.turn)[0])
    if link.is_copy and _differ_by_noise(first, second, 3 * _MOST_NOISE):
        return True
    small = np.ascontiguousarray(turned(thumbnails.grey[[link.first]], link.turn)[0])
    warp = _alignment(small, thumbnails.grey[link.second])[1]
    enlargement = _DETAIL_SIDE / SIDE
    warp[:, 2] = enlargement * warp[:, 2] + (enlargement - 1) / 2 * (1 - warp[:, :2].sum(1))
    is_in_place = np.abs(warp[:, 2]).max() < 1  # then a shared background would share the detail too
    if is_in_place and not link.is_copy and link.closeness > _CLOSE_IN_PLACE:
        return False
    second = cv2.warpAffine(second, warp, second.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.corrcoef(_detail(first), _detail(second))[0, 1] > _SAME_DETAIL


def _large_grey(thumbnails: Thumbnails, index: int) -> np.ndarray:
    pixels = read_square(thumbnails.files[index], _DETAIL_SIDE)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Return the fine texture, with strong edges counting no more than faint ones."""
    texture = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2)
    return np.append(np.clip(texture, -0.3, 0.3), 1e-3)  # the last keeps a blank image from dividing by 0


def turned(images: np.ndarray, turn: int) -> np.ndarray:
    if turn >= 4:
        images = images[:, :, ::-1]
    return np.rot90(images, turn % 4, axes=(1, 2))


def _links_of(
    asked: np.ndarray, known: np.ndarray, tree: Any, outlines: np.ndarray, thumbnails: Thumbnails
) -> Iterator[Link]:
    ordinary = np.zeros(len(asked))
    for turn in range(_TURNS):
        queries = turned(outlines[asked], turn).astype(np.float32)
        count = min(1 + (_TURNED_NEIGHBOURS if turn else _NEIGHBOURS), len(known))
        indices = tree.knnSearch(_coarse(queries), count, params={"checks": _SEARCHED_LEAVES})[0]
        neighbours = known[indices]
        distances = np.sqrt(np.square(outlines[neighbours] - queries[:, None]).sum((2, 3)))
        limits = np.full(neighbours.shape, _CLOSE_WHEN_TURNED if turn else _CLOSE)
        if not turn:
            ordinary = np.quantile(distances, 0.75, axis=1) + 1e-6
            limits[np.abs(neighbours - asked[:, None]) == 1] = _CLOSE_IN_SEQUENCE
        is_close = distances < np.minimum(limits * ordinary[:, None], _FARTHEST)
        is_candidate = (is_close | (distances < _FARTHEST_COPY)) & (neighbours != asked[:, None])
        for row, column in zip(*is_candidate.nonzero(), strict=True):
            first = int(asked[row])
            second = int(neighbours[row, column])
            distance = float(distances[row, column])
            grey = turned(thumbnails.grey[[first]], turn)[0]
            is_copy = distance < _FARTHEST_COPY and _differ_by_noise(
                grey, thumbnails.grey[second], _MOST_NOISE
            )
            if is_copy or is_close[row, column]:
                yield Link(distance, distance / ordinary[row], first, second, turn, is_copy)
        if not turn:
            is_nearest = distances.argsort(1).argsort(1) <= _ALIGNED_NEIGHBOURS
            is_open = is_nearest & ~is_close & (distances >= _FARTHEST_COPY)
            for row, column in zip(*is_open.nonzero(), strict=True):
                first = int(asked[row])
                second = int(neighbours[row, column])
                distance = _alignment(thumbnails.grey[first], thumbnails.grey[second])[0]
                link = Link(distance, distance / ordinary[row], first, second, 0, False)
                # A warp can make any two plain shapes alike, so their detail must agree too.
                if link.closeness < _CLOSE_WHEN_ALIGNED and is_certain(link, thumbnails):
                    yield link


def _alignment(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the distance after the best slight warp of the second onto the first, and that warp."""
    unmoved = np.eye(2, 3, dtype=np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 3e-3)
    try:
        match, warp = cv2.findTransformECC(
            first, second, unmoved.copy(), cv2.MOTION_AFFINE, stop, _EVERYWHERE, 3
        )
    except cv2.error:  # it found none
        return np.inf, unmoved
    if np.abs(warp[:, :2] - np.eye(2)).max() > 0.5 or np.abs(warp[:, 2]).max() > SIDE / 3:
        return np.inf, unmoved
    return (2 * max(0, 1 - match)) ** 0.5, warp


def _outlines(grey: np.ndarray) -> np.ndarray:
    """Return blurred thumbnails with a mean of 0 and a length of 1, which a small shift hardly changes."""
    outlines = np.empty((len(grey), _OUTLINE_SIDE, _OUTLINE_SIDE), np.float16)
    for outline, thumbnail in zip(outlines, grey, strict=True):
        blurred = cv2.GaussianBlur(thumbnail.astype(np.float32), (0, 0), 1.0)
        small = cv2.resize(blurred, outline.shape, interpolation=cv2.INTER_AREA)
        small -= small.mean()
        outline[:] = small / max(float(np.linalg.norm(small)), _OUTLINE_SIDE)  # a blank one stays short
    return outlines


def _coarse(outlines: np.ndarray) -> np.ndarray:
    """Halve the sides once more, since a search tree works best in few dimensions."""
    side = _OUTLINE_SIDE // 2
    cells = outlines.reshape(len(outlines), side, 2, side, 2).sum((2, 4), dtype=np.float32)
    return cells.reshape(len(outlines), -1)


def _differ_by_noise(first: np.ndarray, second: np.ndarray, most_noise: float) -> bool:
    """Say whether, after a change of exposure, the rest is small and even. An object would stand out."""
    first = first - first.mean()
    second = second - second.mean()
    gain = np.clip((second.std() + 1) / (first.std() + 1), 0.5, 2)
    rest = np.abs(second - gain * first)
    noise = 1.25 * float(rest.mean())  # the deviation, if it is Gaussian
    return noise < most_noise and float(rest.max()) < max(_OUTLIER * noise, most_noise)
