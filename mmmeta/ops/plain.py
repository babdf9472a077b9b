"""The papers' formulas, written for reading."""

from collections.abc import Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from mmmeta.ops.block_parts import BlockKind, BlockWeights, Drop, keep_factors


def pool(x: Tensor, size: int, dilation: int = 1) -> Tensor:
    """Return PoolFormer's mixer: each pixel's neighbourhood mean, padding not counted, minus the pixel."""
    if dilation == 1:
        return F.avg_pool2d(x, size, stride=1, padding=size // 2, count_include_pad=False) - x
    reach = size // 2 * dilation
    cuts = [slice(start, start - 2 * reach or None) for start in range(0, 2 * reach + 1, dilation)]

    def window_sums(values: Tensor) -> Tensor:
        padded = F.pad(values, [reach] * 4)
        return reduce(torch.add, (padded[..., rows, columns] for rows in cuts for columns in cuts))

    total = window_sums(x)
    count = window_sums(torch.ones_like(x[:1, :1]))
    return total / count - x


def shift(x: Tensor, group: int, distance: int = 1) -> Tensor:
    """Move four groups of channels `distance` pixels left, right, up and down, as ShiftViT's mixer does.

    The vacated edge is zero, and the other channels stay.
    """
    g = group
    d = distance
    if g == 0 or d == 0:
        return x.clone()
    padded = F.pad(x[:, : 4 * g], (d, d, d, d))
    left = padded[:, :g, d:-d, 2 * d :]
    right = padded[:, g : 2 * g, d:-d, : -2 * d]
    up = padded[:, 2 * g : 3 * g, 2 * d :, d:-d]
    down = padded[:, 3 * g :, : -2 * d, d:-d]
    return torch.cat([left, right, up, down, x[:, 4 * g :]], dim=1)


def blocks(x: Tensor, kind: BlockKind, weights: Sequence[BlockWeights], drops: Sequence[Drop]) -> Tensor:
    """Run PoolFormer's or ShiftViT's blocks, one after another."""

    def add(x: Tensor, branch: Tensor, scale: Tensor | None, keep: Tensor | None) -> Tensor:
        if scale is not None:
            branch = branch * scale.view(-1, 1, 1)
        return x + (branch if keep is None else branch * keep.view(-1, 1, 1, 1))

    for w, drop in zip(weights, drops, strict=True):
        keep_1, keep_2 = (keep_factors(draws, drop.rate, x.dtype) for draws in drop.draws)
        if kind.pool_size:
            mixed = pool(F.group_norm(x, 1, w.gamma1, w.beta1, kind.eps), kind.pool_size, kind.distance)
            x = add(x, mixed, w.scale1, keep_1)
        else:
            x = shift(x, kind.shift_group, kind.distance)
        hidden = F.conv2d(F.group_norm(x, 1, w.gamma2, w.beta2, kind.eps), w.w1, w.b1)
        x = add(x, F.conv2d(F.gelu(hidden), w.w2, w.b2), w.scale2, keep_2)
    return x


def focal_loss(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Sum RetinaNet's loss. Logits are N x (anchors x classes) x H x W, and labels N x H x W x anchors.

    A label past the last class is background, and one below 0 is ignored.
    """
    logits = logits.permute(0, 2, 3, 1).reshape(labels.numel(), -1)
    hit = labels.reshape(-1, 1) == torch.arange(logits.shape[1], device=logits.device)
    wrong = torch.where(hit, -logits, logits)
    weight = torch.where(hit, alpha, (labels.reshape(-1, 1) >= 0).to(logits.dtype) * (1 - alpha))
    return (weight * wrong.sigmoid() ** gamma * F.softplus(wrong)).sum()


def pixel_loss(
    logits: Tensor, labels: Tensor, class_weights: Tensor | None, ignored: int, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Sum the cross-entropy of logits enlarged to the labels' size, and count the right pixels."""
    enlarged = F.interpolate(logits, labels.shape[1:], mode="bilinear", align_corners=align_corners)
    loss = F.cross_entropy(enlarged, labels, class_weights, ignore_index=ignored, reduction="sum")
    return loss, ((enlarged.argmax(1) == labels) & (labels != ignored)).sum()
