"""mmdet's box decoding, NMS and RoI pooling as tensor code that traces with dynamic sizes."""

from collections.abc import Sequence
from math import log
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms, roi_align

_LARGEST_LOG_RATIO = log(1000 / 16)


def decode(coder: Any, priors: Tensor, deltas: Tensor, size: Tensor) -> Tensor:
    """`size` is the image's width and height."""
    deltas = deltas * deltas.new_tensor(coder.stds) + deltas.new_tensor(coder.means)
    sides = priors[:, 2:] - priors[:, :2]
    centres = (priors[:, :2] + priors[:, 2:]) * 0.5 + sides * deltas[:, :2]
    halves = sides * deltas[:, 2:].clamp(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO).exp() * 0.5
    boxes = torch.cat([centres - halves, centres + halves], dim=1)
    return torch.minimum(boxes.clamp(min=0), size.repeat(2)) if coder.clip_border else boxes


def candidates(head: Any, maps: Sequence[Tensor], size: Tensor, settings: Any) -> tuple[Tensor, ...]:
    """An anchor head's best boxes on each level, with their scores, labels and levels."""
    found, anchors, classes = [], head.prior_generator, head.cls_out_channels
    for level, (logits, deltas) in enumerate(zip(*head(maps), strict=True)):
        scores = logits.permute(0, 2, 3, 1).flatten().sigmoid()
        chosen = (scores > settings.get("score_thr", -1)).nonzero()[:, 0]
        chosen = chosen[scores[chosen].sort(descending=True).indices[: settings.nms_pre]]
        anchor, base = chosen // classes, anchors.base_anchors[level]
        cell, width = anchor // len(base), logits.shape[3]
        corner = torch.stack([cell % width, cell // width], dim=1) * torch.tensor(anchors.strides[level])
        priors = base[anchor % len(base)] + corner.repeat(1, 2).float()
        boxes = decode(head.bbox_coder, priors, deltas.permute(0, 2, 3, 1).reshape(-1, 4)[anchor], size)
        found.append((boxes, scores[chosen], chosen % classes, torch.full_like(chosen, level)))
    columns = [torch.cat(column) for column in zip(*found, strict=True)]
    sides = columns[0][:, 2:] - columns[0][:, :2]
    large = (torch.minimum(sides[:, 0], sides[:, 1]) > settings.get("min_bbox_size", -1)).nonzero()[:, 0]
    return tuple(column[large] for column in columns)


def suppress(boxes: Tensor, scores: Tensor, groups: Tensor, size: Tensor, settings: Any) -> Tensor:
    """The best boxes' indices. Each group is moved clear of the others."""
    apart = boxes + (groups.float() * (size.max() + 1))[:, None]
    return nms(apart, scores, settings.nms.iou_threshold)[: settings.max_per_img]


def with_spare(rows: Tensor) -> Tensor:
    """One more row, since runtimes cannot reshape or convolve an empty batch."""
    return torch.cat([rows, rows.new_ones(1, *rows.shape[1:])])


def pool_rois(extractor: Any, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
    sides = boxes[:, 2:] - boxes[:, :2]
    levels = ((sides[:, 0] * sides[:, 1]).sqrt() / extractor.finest_scale + 1e-6).log2().floor()
    levels = levels.clamp(0, len(extractor.roi_layers) - 1)
    pooled, places = [], []
    for level, layer in enumerate(extractor.roi_layers):
        places.append((levels == level).nonzero()[:, 0])
        rois = F.pad(with_spare(boxes[places[-1]]), (1, 0))
        options = (layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned)
        pooled.append(roi_align(maps[level], rois, *options)[:-1])
    return torch.cat(pooled)[torch.cat(places).argsort()]


def paste(masks: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Stretch each small mask over its box. Bilinear sampling is one matrix product along each axis."""
    side = int(masks.shape[-1])

    def weights(start: Tensor, end: Tensor, length: int) -> Tensor:
        at = (torch.arange(length).float() + 0.5 - start) / (end - start).clamp(min=1e-6) * side - 0.5
        return (1 - (at[:, :, None] - torch.arange(side).float()).abs()).clamp(min=0)

    x1, y1, x2, y2 = (boxes[:, index : index + 1] for index in range(4))
    return weights(y1, y2, height) @ masks @ weights(x1, x2, width).transpose(1, 2)


def size_of(image: Tensor) -> Tensor:
    """The width and height."""
    return torch.stack([torch.as_tensor(image.shape[3]), torch.as_tensor(image.shape[2])]).float()
