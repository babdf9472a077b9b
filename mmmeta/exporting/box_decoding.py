"""mmdet's box decoding and RoI pooling as tensor code that traces with dynamic sizes.

The boxes of all images of a batch lie in one list, with each one's image beside it.
"""

from collections.abc import Sequence
from math import log
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align

from mmmeta.models.heads.box_voting import voted

Outputs = Sequence[Sequence[Tensor]]  # of a dense head: each level's logits, then its sides, and so on

_LARGEST_LOG_RATIO = log(1000 / 16)
_TENSORRT_K = 3840  # its TopK's limit, which only a very crowded model needs to pass


class Candidates(NamedTuple):
    boxes: Tensor
    scores: Tensor
    labels: Tensor
    images: Tensor
    rows: Tensor  # of the head's outputs, from which each came

    def at(self, rows: Tensor) -> "Candidates":
        return Candidates(*(column[rows] for column in self))

    def where(self, condition: Tensor) -> "Candidates":
        return self.at(condition.nonzero()[:, 0])


def joined(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(*(torch.cat(column) for column in zip(*parts, strict=True)))


def decode(coder: Any, priors: Tensor, deltas: Tensor, size: Tensor) -> Tensor:
    """Return boxes within `size`, a width and a height. Distances start from the priors' centres."""
    centres = (priors[:, :2] + priors[:, 2:]) * 0.5
    sides = priors[:, 2:] - priors[:, :2]
    if type(coder).__name__ == "DistancePointBBoxCoder":
        boxes = torch.cat([centres - deltas[:, :2], centres + deltas[:, 2:]], dim=1)
    else:
        deltas = deltas * deltas.new_tensor(coder.stds) + deltas.new_tensor(coder.means)
        halves = sides * deltas[:, 2:].clamp(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO).exp() * 0.5
        centres = centres + sides * deltas[:, :2]
        boxes = torch.cat([centres - halves, centres + halves], dim=1)
    if coder.clip_border:
        return torch.minimum(boxes.clamp(min=0), size.repeat(2))
    return boxes


def rows_of(features: Tensor, width: int) -> Tensor:
    """Return a row for each prior of each image."""
    return features.permute(0, 2, 3, 1).reshape(-1, width)


def priors_at(generator: Any, level: int, positions: Tensor, columns: Any) -> Tensor:
    """Return priors as boxes; a point is one with no size. `columns` is the map's width."""
    stride = torch.tensor(generator.strides[level]).float()
    is_anchors = hasattr(generator, "base_anchors")
    base = generator.base_anchors[level] if is_anchors else (generator.offset * stride).repeat(1, 2)
    cell = positions // len(base)
    return base[positions % len(base)] + (torch.stack([cell % columns, cell // columns], 1) * stride).repeat(
        1, 2
    )


def candidates(head: Any, outputs: Outputs, size: Tensor, settings: Any) -> list[Candidates]:
    """Return a dense head's best boxes on each level."""
    levels = []
    first_row = 0
    classes = head.cls_out_channels
    most = min(settings.nms_pre, max(_TENSORRT_K, 10 * settings.max_per_img))
    for level, (logits, sides, *factor) in enumerate(zip(*outputs, strict=True)):
        scores = logits.permute(0, 2, 3, 1).flatten(1).sigmoid()
        # TensorRT needs a fixed, small K, so a small map is filled up to it.
        best, chosen = F.pad(scores, (0, most), value=-1.0).topk(most)
        pairs = (best > settings.get("score_thr", -0.5)).nonzero()
        images = pairs[:, 0]
        flat = pairs[:, 0] * most + pairs[:, 1]
        best = best.flatten()[flat]
        chosen = chosen.flatten()[flat]
        rows = (images * scores.shape[1] + chosen) // classes
        if hasattr(head, "integral"):  # GFL predicts a distribution over each distance
            shares = rows_of(sides, 4 * (head.reg_max + 1))[rows].view(-1, 4, head.reg_max + 1).softmax(2)
            deltas = (shares * head.integral.project).sum(2) * head.prior_generator.strides[level][0]
        else:
            deltas = rows_of(sides, 4)[rows]
        priors = priors_at(head.prior_generator, level, chosen // classes, logits.shape[3])
        if factor:
            best = best * factor[0].flatten()[rows].sigmoid()
        boxes = decode(head.bbox_coder, priors, deltas, size)
        detections = Candidates(boxes, best, chosen % classes, images, first_row + rows)
        first_row = first_row + scores.shape[0] * scores.shape[1] // classes
        extent = detections.boxes[:, 2:] - detections.boxes[:, :2]
        levels.append(
            detections.where(torch.minimum(extent[:, 0], extent[:, 1]) > settings.get("min_bbox_size", -1e9))
        )
    return levels


def with_votes(detections: Candidates, head: Any, outputs: Outputs, size: Tensor, iou: float) -> Candidates:
    """Refine the boxes as `NearRTMDetHead` does."""
    every_box = []
    every_score = []
    for level, (logits, sides) in enumerate(zip(*outputs, strict=True)):
        count = logits.shape[2] * logits.shape[3]
        positions = torch.arange(logits.shape[0] * count) % count
        priors = priors_at(head.prior_generator, level, positions, logits.shape[3])
        boxes = decode(head.bbox_coder, priors, rows_of(sides, 4), size)
        every_box.append(boxes.reshape(logits.shape[0], -1, 4))
        every_score.append(logits.flatten(2).flatten(0, 1))
    images = with_spare(detections.images)
    scores = torch.cat(every_score, 1)[images * head.num_classes + with_spare(detections.labels)].sigmoid()
    refined = voted(
        with_spare(detections.boxes), torch.cat(every_box, 1).transpose(1, 2)[images], scores, iou
    )
    return detections._replace(boxes=refined[:-1])


def with_spare(rows: Tensor) -> Tensor:
    """Add one row, since runtimes cannot reshape or convolve an empty batch."""
    return torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])])


def pool_rois(extractor: Any, features: Sequence[Tensor], boxes: Tensor, images: Tensor) -> Tensor:
    """Return the pooled features, with a spare last row."""
    sides = boxes[:, 2:] - boxes[:, :2]
    rois = torch.cat([images[:, None].float(), boxes], 1)
    levels = (sides[:, 0].sqrt() * sides[:, 1].sqrt() / extractor.finest_scale + 1e-6).log2().floor()
    levels = levels.clamp(0, len(extractor.roi_layers) - 1)
    pooled = []
    positions = torch.zeros_like(images)
    start = 0
    for level, layer in enumerate(extractor.roi_layers):
        is_here = levels == level
        options = (layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned)
        pooled.append(roi_align(features[level], with_spare(rois[is_here.nonzero()[:, 0]]), *options))
        positions = positions + is_here.long() * (start + is_here.long().cumsum(0) - 1)
        start = start + pooled[-1].shape[0]
    return torch.cat(pooled)[with_spare(positions)]


def paste(masks: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Stretch each small mask over its box. Bilinear sampling is one matrix product along each axis."""
    side = int(masks.shape[-1])

    def weights(start: Tensor, end: Tensor, length: int) -> Tensor:
        at = (torch.arange(length).float() + 0.5 - start) / (end - start).clamp(min=1e-6) * side - 0.5
        return (1 - (at[:, :, None] - torch.arange(side).float()).abs()).clamp(min=0)

    x1, y1, x2, y2 = (boxes[:, index : index + 1] for index in range(4))
    return weights(y1, y2, height) @ masks @ weights(x1, x2, width).transpose(1, 2)


def size_of(image: Tensor) -> Tensor:
    """Return the width and height."""
    return torch.stack([torch.as_tensor(image.shape[3]), torch.as_tensor(image.shape[2])]).float()
