"""Draw polygons into small square targets on the device, with the pixels that pycocotools gives them.

It rounds the corners to a fifth of a pixel, and notes where each edge crosses the middle of each column.
A pixel is inside if an odd number of crossings lies above it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmmeta.ops.devices import send

_FINENESS = 5


def draw_in_boxes(
    objects: Sequence[Sequence[np.ndarray]], boxes: Tensor, owners: np.ndarray, shape: tuple[int, int]
) -> Tensor:
    """Draw for each box the polygons of the object that `owners` names, scaled from the box to `shape`.

    A polygon is x, y, x, y and so on. Nothing here waits for the device.
    """
    device = boxes.device
    height, width = shape
    edges_of = {owner: [_edges(polygon) for polygon in objects[owner]] for owner in set(owners.tolist())}
    polygons = [edges for owner in owners.tolist() for edges in edges_of[owner]]
    targets = torch.zeros(len(boxes), width, height, dtype=torch.int32, device=device)
    if polygons:
        box_of_polygon = np.repeat(np.arange(len(owners)), [len(objects[owner]) for owner in owners])
        polygon_of_edge = np.repeat(np.arange(len(polygons)), [len(edges) for edges in polygons])
        own_boxes = boxes[send(box_of_polygon[polygon_of_edge], device)]
        scales = send([width, height], device) / (own_boxes[:, 2:] - own_boxes[:, :2]).clamp(min=1)
        edges = (send(np.concatenate(polygons), device) - own_boxes[:, None, :2]) * scales[:, None]
        rows, crosses = _crossings((edges * _FINENESS + 0.5).trunc(), width)

        columns = send(polygon_of_edge, device)[:, None] * width + torch.arange(width, device=device)
        positions = columns * (height + 1) + rows.clamp(0, height).long()
        counts = targets.new_zeros(len(polygons), width, height + 1)
        counts.view(-1).scatter_add_(0, positions.flatten(), crosses.flatten().int())
        targets.index_add_(
            0, send(box_of_polygon, device), counts[..., :height].cumsum(2, dtype=torch.int32) & 1
        )
    return (targets > 0).mT


def _edges(polygon: np.ndarray) -> np.ndarray:
    """Return edges x their two ends x (x, y)."""
    corners = np.asarray(polygon, np.float64).reshape(-1, 2)
    return np.stack([corners, np.concatenate([corners[1:], corners[:1]])], 1)


def _crossings(edges: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return, for each edge and column, the first row below the edge, and whether it reaches there."""
    is_steep = (edges[:, 1, 1] - edges[:, 0, 1]).abs() > (edges[:, 1, 0] - edges[:, 0, 0]).abs()
    # A steep edge is walked downwards, and any other to the right.
    is_backwards = torch.where(is_steep, edges[:, 0, 1] > edges[:, 1, 1], edges[:, 0, 0] > edges[:, 1, 0])
    edges = torch.where(is_backwards[:, None, None], edges.flip(1), edges)
    x1, y1, x2, y2 = edges.flatten(1)[:, :, None].unbind(1)
    middles = (torch.arange(width, device=edges.device) + 0.5) * _FINENESS
    crosses = (x1 < middles) != (x2 < middles)
    # The walk steps over the middle between two points, and the upper of them counts.
    across = torch.where(x1 == x2, 1, x2 - x1)
    drop = (middles - x1) * (y2 - y1) / across
    on_steep = torch.where(x2 > x1, drop.ceil() - 1, drop.floor())
    on_flat = (drop - 0.5 * ((y2 - y1) / across).abs() + 0.5).floor()
    y = y1 + torch.where(is_steep[:, None], on_steep, on_flat)
    return ((y + 0.5) / _FINENESS - 0.5).ceil(), crosses
