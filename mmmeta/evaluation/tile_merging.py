"""Cut an image into overlapping tiles, and join their results so that what lies on a seam counts once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from mmmeta.results import Detections, Segmentation
from mmmeta.utils.cropped_masks import CroppedMasks, united

Window = tuple[int, int, int, int]  # left, top, right, bottom

OVERLAP = 0.25  # at least, of a tile's side
_EDGE = 0.01  # of a tile's side: a box this near to a seam may be cut off
_SAME = 0.5  # the IoU of two views of one object, within what both tiles see


def windows_of(shape: Sequence[int], tile: int) -> list[Window]:
    """Return the tiles row by row. They are whole unless the image is smaller."""

    def starts(length: int) -> list[int]:
        spare = max(length - tile, 0)
        return (
            np.linspace(0, spare, 1 + int(np.ceil(spare / (tile * (1 - OVERLAP)))))
            .round()
            .astype(int)
            .tolist()
        )

    height, width = shape[:2]
    return [
        (x, y, min(x + tile, width), min(y + tile, height)) for y in starts(height) for x in starts(width)
    ]


def merge_label_maps(parts: Iterable[Segmentation], windows: Sequence[Window]) -> Segmentation:
    """Take each pixel from the tile whose centre is nearest."""
    labels = np.zeros(windows[-1][:1:-1], np.int64)
    shares = []
    for axis in (0, 1):
        spans = sorted({window[axis::2] for window in windows})
        cuts = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), spans[-1][1]]
        shares.append({start: share for (start, _), share in zip(spans, pairwise(cuts), strict=True)})
    for part, (x, y, *_) in zip(parts, windows, strict=True):
        left, right = shares[0][x]
        top, bottom = shares[1][y]
        labels[top:bottom, left:right] = part.labels[top - y : bottom - y, left - x : right - x]
    return Segmentation(labels, part.classes)


def merge_detections(parts: Iterable[Detections], windows: Sequence[Window]) -> Detections:
    """Give each object its best view that no seam cuts, or the union of its views if it is too large."""
    views = list(parts)
    frames = np.array(windows, np.float32)
    tiles = np.repeat(np.arange(len(views)), list(map(len, views)))
    boxes = np.concatenate([view.boxes for view in views]) + frames[tiles][:, [0, 1, 0, 1]]
    scores = np.concatenate([view.scores for view in views])
    labels = np.concatenate([view.labels for view in views])
    is_seam = frames != [0, 0, *windows[-1][2:]]
    margin = max(1.5, _EDGE * (frames[0, 2:] - frames[0, :2]).max())
    cut = (np.abs(boxes - frames[tiles]) < margin) & is_seam[tiles]
    pairs = np.argwhere(np.triu(_areas(_clipped(frames[:, None], frames)) > 0, 1)).tolist()
    members = np.split(np.arange(len(boxes)), np.cumsum(list(map(len, views)))[:-1])

    # A neighbour that sees all of a fragment, and what lies beyond its cut, is the better judge of it.
    for tile, other in (*pairs, *(pair[::-1] for pair in pairs)):
        mine = members[tile]
        room = (boxes[mine] - frames[other]) * [1, 1, -1, -1]
        is_seen = ((room > margin) | ~is_seam[other] | (~cut[mine] & (frames[tile] == frames[other]))).all(1)
        members[tile] = mine[~(cut[mine].any(1) & is_seen)]

    groups = sorted(
        _groups(boxes, scores, labels, frames, members, pairs), key=lambda group: -scores[group].max()
    )
    used = []
    for group in groups:
        whole = [view for view in group if not cut[view].any()]
        used.append([whole[scores[whole].argmax()]] if whole else group)
    joined = [[*boxes[group, :2].min(0), *boxes[group, 2:].max(0)] for group in used]
    masks = None
    if views[0].patches is not None:
        patches = []
        for view, (left, top, _, _) in zip(views, windows, strict=True):
            patches += [patch.moved(top, left) for patch in getattr(view.patches, "items", ())]
        _, _, width, height = windows[-1]
        masks = CroppedMasks([united([patches[view] for view in group]) for group in used], (height, width))
    return Detections(
        np.array(joined, np.float32).reshape(-1, 4),
        np.array([scores[group].max() for group in groups], np.float32),
        labels[[group[0] for group in groups]],
        masks,
        views[0].classes,
    )


def _groups(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    frames: np.ndarray,
    members: Sequence[np.ndarray],
    pairs: Sequence[Sequence[int]],
) -> list[list[int]]:
    """Return the views of each object, one a tile at most. The surest links are made first."""
    links: list[tuple[float, int, int]] = []
    for first, second in pairs:
        ours = members[first]
        theirs = members[second]
        common = _clipped(frames[first], frames[second])
        a = _clipped(boxes[ours], common)[:, None]
        b = _clipped(boxes[theirs], common)
        shared = _areas(_clipped(a, b))
        iou = shared / np.maximum(_areas(a) + _areas(b) - shared, 1e-6)
        rows, columns = ((iou > _SAME) & (labels[ours, None] == labels[theirs])).nonzero()
        strengths = iou[rows, columns] * scores[ours[rows]] * scores[theirs[columns]]
        links += zip(strengths.tolist(), ours[rows].tolist(), theirs[columns].tolist(), strict=True)
    group_of = {view: {tile: view} for tile, views in enumerate(members) for view in views.tolist()}
    for _, one, other in sorted(links, reverse=True):
        if not group_of[one].keys() & group_of[other].keys():
            merged = group_of[one] | group_of[other]
            group_of |= dict.fromkeys(merged.values(), merged)
    groups = defaultdict(list)
    for view, group in group_of.items():
        groups[id(group)].append(view)
    return list(groups.values())


def _clipped(boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(boxes, frames)[..., :2], np.minimum(boxes, frames)[..., 2:]], -1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)
