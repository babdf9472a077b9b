"""NMS with ONNX's own axes for images and classes.

The usual way moves each class's boxes apart, and makes one list of all. TensorRT then looks at only 5,000
boxes of a whole batch, and the offsets overflow in float16.
"""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms

from mmmeta.exporting.box_decoding import Candidates, with_spare

_NO_LIMIT = 2**31 - 1
_EMPTY = -1.0  # the score of a place that holds no box
_LOWEST_SCORE = -0.5


class _Suppress(torch.autograd.Function):
    """From images x N x 4 boxes and images x classes x N scores to rows of an image, a class and a box."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, most: int, iou: float) -> Tensor:
        rows = [torch.zeros(0, 3, dtype=torch.long)]
        for image, label in (scores.amax(2) > _LOWEST_SCORE).nonzero().tolist():
            positions = (scores[image, label] > _LOWEST_SCORE).nonzero()[:, 0]
            kept = positions[nms(boxes[image, positions], scores[image, label, positions], iou)[:most]]
            rows.append(torch.stack([torch.full_like(kept, image), torch.full_like(kept, label), kept], 1))
        return torch.cat(rows)

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, most: int, iou: float) -> Any:
        limits = (torch.tensor([most]), torch.tensor([float(iou)]), torch.tensor([_LOWEST_SCORE]))
        constants = [graph.op("Constant", value_t=limit) for limit in limits]
        rows = graph.op("NonMaxSuppression", boxes, scores, *constants)
        return rows.setType(boxes.type().with_dtype(torch.long).with_sizes([None, 3]))


def suppress(detections: Candidates, image: Tensor, classes: int, iou: float, most: int | None) -> Candidates:
    """Keep each image's `most` best boxes, the best first."""
    return best_first(_kept(detections, detections.boxes, image, classes, iou, most), image, most)


def best_first(detections: Candidates, image: Tensor, most: int | None = None) -> Candidates:
    """Sort by an NMS on boxes with no area. A sort would be a TopK of varying K, which TensorRT refuses."""
    return _kept(detections, torch.zeros_like(detections.boxes), image, 1, 0.5, most)


def _kept(
    detections: Candidates, boxes: Tensor, image: Tensor, classes: int, iou: float, most: int | None
) -> Candidates:
    numbers = _by_image(detections.images, image)
    scores = torch.cat([detections.scores, torch.tensor([_EMPTY])])[numbers][:, None]
    if classes > 1:
        is_of_class = with_spare(detections.labels)[numbers][:, None] == torch.arange(classes)[:, None]
        scores = torch.where(is_of_class, scores, torch.tensor(_EMPTY))
    rows = _Suppress.apply(with_spare(boxes)[numbers], scores, most or _NO_LIMIT, iou)
    return detections.at(numbers.flatten()[rows[:, 0] * numbers.shape[1] + rows[:, 2]])


def _by_image(images: Tensor, image: Tensor) -> Tensor:
    """Return a row of box numbers for each image. Rows are filled up with the number after the last."""
    is_own = with_spare((images[:, None] == torch.arange(image.shape[0])).long())
    width: Any = is_own.sum(0).max() + 1
    slots = ((is_own.cumsum(0) - 1) * is_own).sum(1)[:-1]
    count: Any = is_own.sum()
    table = count.expand(image.shape[0] * width)
    return table.scatter(0, images * width + slots, torch.arange(count)).reshape(image.shape[0], -1)
