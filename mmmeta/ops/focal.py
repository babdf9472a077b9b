"""RetinaNet's focal loss: a kernel where there is one, tiles on a CPU, and else the formula."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops import plain, self_test
from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import widened

_TILE_ELEMENTS = 2**17


def focal_loss(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Compute `plain.focal_loss`, in 32 bits or more."""
    classes = logits.shape[1] // labels.shape[3]
    if self_test.is_candidate(logits) and self_test.passes(logits, _check, classes, gamma):
        from mmmeta.ops.kernels.focal import FocalLoss

        return FocalLoss.apply(logits, labels, alpha, gamma)
    if on_cpu(logits):
        rows = widened(logits).permute(0, 2, 3, 1).reshape(labels.numel(), classes)
        return _InTiles.apply(rows, labels.flatten(), alpha, gamma)
    return plain.focal_loss(widened(logits), labels, alpha, gamma)


class _InTiles(torch.autograd.Function):
    """Works out the gradient with the loss, while a tile is in the cache. Autograd takes 30 whole passes."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
        grad = rows.clone()
        classes = rows.shape[1]
        height = max(1, _TILE_ELEMENTS // classes)
        losses = []
        for wrong, wanted in zip(grad.split(height), labels.split(height), strict=True):
            (positives,) = ((wanted >= 0) & (wanted < classes)).nonzero(as_tuple=True)
            hits = (positives, wanted[positives])
            wrong[hits] *= -1
            error = wrong.sigmoid()
            entropy = F.softplus(wrong)
            weight = error**gamma
            at_hits = alpha * weight[hits]
            weight *= (wanted[:, None] >= 0).to(rows.dtype) * (1 - alpha)
            weight[hits] = at_hits
            losses.append((weight * entropy).sum())
            slope = torch.mul(error.addcmul(1 - error, entropy, value=gamma), weight, out=wrong)
            slope[hits] *= -1
        ctx.save_for_backward(grad)
        return torch.stack(losses).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * upstream, None, None, None


def _check(device: torch.device, dtype: torch.dtype, classes: int, gamma: float) -> None:
    from mmmeta.ops.kernels.focal import FocalLoss

    (logits,) = self_test.noise((2, 3 * classes, 3, 5))
    labels = torch.arange(90, device="cpu").view(2, 3, 5, 3) % (classes + 2) - 1
    self_test.compare(
        "the focal loss",
        lambda logits: FocalLoss.apply(logits, labels.to(device), 0.25, gamma),
        lambda logits: plain.focal_loss(logits, labels, 0.25, gamma),
        [(3 * logits).to(dtype)],
        device,
        dtype,
    )
