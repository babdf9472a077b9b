"""YOLO's label lines look alike for boxes, polygons, keypoints and corners. Only many together tell."""

from collections.abc import Sequence

import numpy as np

from mmmeta.utils.errors import UserError

Line = Sequence[float]  # the numbers after the class

_NEARLY_ALL = 0.95
_MARGIN = 0.1  # of a box's side, by which a keypoint may lie outside it
_FEWEST_LINES = 3


def has_keypoints(lines: Sequence[Line], source: object) -> bool:
    """Say whether each line is a box, and then points inside it with a visibility of 0, 1 or 2."""
    lengths = set(map(len, lines))
    if len(lengths) != 1 or max(lengths) <= 4:
        return False
    values = np.array(lines)
    boxes = values[:, :4]
    rest = values[:, 4:]
    if rest.shape[1] % 3 == 0:
        points = rest.reshape(len(lines), -1, 3)
        is_flag = np.isin(points[..., 2], (0, 1, 2))
        if is_flag.all() and _lie_in(points[..., :2], boxes).mean() >= _NEARLY_ALL:
            return True
    if rest.shape[1] % 2 or len(lines) < _FEWEST_LINES:
        return False
    # In a polygon, the second pair of numbers is a corner like the others, and no width and height.
    are_inside = _lie_in(rest.reshape(len(lines), -1, 2), boxes)
    size_is_a_corner = _lie_in(boxes[:, None, 2:], boxes)
    if are_inside.mean() >= _NEARLY_ALL and size_is_a_corner.mean() < 0.8:
        raise UserError(
            f"{source} seems to hold boxes with keypoints, not polygons. State it in data.yaml: `kpt_shape: "
            f"[{rest.shape[1] // 2}, 2]` to train on the boxes, or `task: segment` for polygons."
        )
    return False


def refuse_corners(lines: Sequence[Line], source: object) -> None:
    """Refuse corners in place of a centre and a size. Their far one is beyond the near, and many overflow."""
    boxes = np.array([line for line in lines if len(line) == 4]).reshape(-1, 4)
    if len(boxes) < _FEWEST_LINES or not (boxes[:, 2:] > boxes[:, :2]).all():
        return
    reach = np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2
    leave_the_image = (reach > 0.52).any(1)
    if leave_the_image.mean() > 0.1:
        raise UserError(
            f"{source} seems to give boxes as corners, x1 y1 x2 y2: as YOLO's centre and size, "
            f"{leave_the_image.sum():,} of {len(boxes):,} would pass the image's edge. Convert them to "
            "`class cx cy w h`."
        )


def _lie_in(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Say for each line whether all its points lie in its box. A point at 0, 0 is an absent one."""
    offsets = np.abs(points - boxes[:, None, :2])
    is_inside = (offsets <= (0.5 + _MARGIN) * boxes[:, None, 2:]).all(2)
    return (is_inside | ~points.any(2)).all(1)
