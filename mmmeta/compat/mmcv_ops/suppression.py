import torch
import torchvision
from torch import Tensor

from mmmeta.ops.precision import widened

_LINEAR, _GAUSSIAN = 1, 2  # mmcv's methods of soft-NMS; 0 is hard


def _exclusive(boxes: Tensor, offset: int) -> Tensor:
    """Return boxes whose far corners are exclusive. With an offset of 1, they come inclusive."""
    boxes = widened(boxes)
    return torch.cat([boxes[:, :2], boxes[:, 2:4] + offset], dim=1)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = _exclusive(boxes, offset)
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Fill `dets` with boxes and lowered scores in the order picked, and return their indices."""
    corners = _exclusive(boxes, offset)
    scores = widened(scores)
    left = torch.arange(len(boxes))
    picked: list[int] = []
    while len(left):
        best = int(scores.argmax())
        dets[len(picked), 4] = scores[best]
        picked.append(int(left[best]))
        iou = torchvision.ops.box_iou(corners[picked[-1:]], corners[left])[0]
        if method == _GAUSSIAN:
            scores = scores * torch.exp(-iou.square() / sigma)
        else:
            scores = scores * torch.where(iou >= iou_threshold, 1 - iou if method == _LINEAR else 0, 1)
        stay = ~(scores < min_score)
        stay[best] = False
        left = left[stay]
        scores = scores[stay]
    dets[: len(picked), :4] = boxes[picked]
    return torch.tensor(picked, dtype=torch.long)


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    """Return, for each box that NMS keeps, its index and then those of the boxes that it suppresses."""
    left = dets[:, 4].argsort(descending=True)
    groups = []
    while len(left):
        near = torchvision.ops.box_iou(dets[left[:1], :4], dets[left, :4])[0] >= iou_threshold
        near[0] = True
        groups.append(left[near].tolist())
        left = left[~near]
    return groups
