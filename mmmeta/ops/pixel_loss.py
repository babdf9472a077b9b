"""A segmentor's enlargement, cross-entropy and accuracy, with no full-size map of the classes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops import plain, self_test
from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import widened, without_autocast
from mmmeta.ops.rows import as_map, channels_last

_MOST_CLASSES = 4096  # the kernel holds all of a pixel's
_CPU_TILE = 2**20  # elements
_GPU_TILE = 2**25


def pixel_loss(
    logits: Tensor, labels: Tensor, class_weights: Tensor | None, ignored: int, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Compute `plain.pixel_loss`, in 32 bits or more."""
    classes = logits.shape[1]
    settings = (labels.long(), class_weights, ignored, align_corners)
    covered = classes <= _MOST_CLASSES and self_test.is_candidate(logits)
    if covered and self_test.passes(logits, _check, classes, class_weights is not None):
        from mmmeta.ops.kernels.pixel_loss import PixelLoss

        known = ((labels >= 0) & (labels < classes)) | (labels == ignored)
        torch._assert_async(known.all(), f"a label lies outside the model's {classes} classes")
        return PixelLoss.apply(logits, *settings)
    with without_autocast(logits):
        return _InTiles.apply(widened(logits), *settings)


class _InTiles(torch.autograd.Function):
    """Bands of enlarged lines, each with its share of the gradient worked out at once."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        labels: Tensor,
        class_weights: Tensor | None,
        ignored: int,
        align_corners: bool,
    ) -> tuple[Tensor, Tensor]:
        _, classes, height, _ = logits.shape
        _, full_height, full_width = labels.shape
        resize = {"mode": "bilinear", "align_corners": align_corners}
        numbers = torch.arange(height, dtype=logits.dtype, device=logits.device).view(1, 1, -1, 1)
        source = F.interpolate(numbers, (full_height, 1), **resize).view(-1, 1, 1)  # type: ignore[arg-type]
        above = source.flatten().long().clamp(max=height - 1)
        below = (above + 1).clamp(max=height - 1)
        share = source - above.view(-1, 1, 1)
        features = channels_last(logits).permute(0, 2, 3, 1)
        grad = torch.zeros_like(features)
        loss = logits.new_zeros(())
        hits = labels.new_zeros(())
        lines = max(1, (_CPU_TILE if on_cpu(logits) else _GPU_TILE) // (full_width * classes))
        for small, truth, own_grad in zip(features, labels, grad, strict=True):
            for band in (slice(start, start + lines) for start in range(0, full_height, lines)):
                tall = torch.lerp(small[above[band]], small[below[band]], share[band]).requires_grad_()
                with torch.enable_grad():
                    wide = F.interpolate(tall[None].permute(0, 3, 1, 2), (len(tall), full_width), **resize)  # type: ignore[arg-type]
                scores = wide.detach().permute(0, 2, 3, 1).reshape(-1, classes)
                part, right, slopes = _cross_entropy(scores, truth[band].flatten(), class_weights, ignored)
                (slope,) = torch.autograd.grad(wide, tall, as_map(slopes[None], wide))
                own_grad.index_add_(0, below[band], slope * share[band])
                own_grad.index_add_(0, above[band], slope * (1 - share[band]))
                loss += part
                hits += right
        ctx.save_for_backward(grad)
        return loss, hits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return (ctx.saved_tensors[0] * upstream).permute(0, 3, 1, 2), None, None, None, None


def _cross_entropy(
    scores: Tensor, labels: Tensor, class_weights: Tensor | None, ignored: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the summed loss of pixels x classes scores, the right pixels and the gradient, in few passes."""
    is_counted = labels != ignored
    wanted = (labels * is_counted)[:, None]
    # The same errors as from torch's own loss, for a label outside the classes.
    own_scores = -F.nll_loss(scores, labels, ignore_index=ignored, reduction="none")
    weights = is_counted.to(scores.dtype)
    if class_weights is not None:
        weights *= class_weights[wanted[:, 0]]
    best_scores = scores.amax(1)
    probabilities = scores.softmax(1)
    surest = probabilities.amax(1)
    losses = best_scores - own_scores - surest.log()

    is_right = is_counted & (own_scores == best_scores)
    # Of equal scores the first wins. argmax is slow on a CPU, and only an unsure pixel can have a tie.
    unsure = is_right & (surest <= 0.5) if on_cpu(scores) else slice(None)
    is_right[unsure] &= scores[unsure].argmax(1) == labels[unsure]

    slopes = probabilities.mul_(weights[:, None]).scatter_add_(1, wanted, -weights[:, None])
    return (losses * weights).sum(), is_right.sum(), slopes


def _check(device: torch.device, dtype: torch.dtype, classes: int, weighted: bool) -> None:
    from mmmeta.ops.kernels.pixel_loss import PixelLoss

    logits, weights = self_test.noise((2, classes, 3, 2), (classes,))
    labels = torch.arange(70, device="cpu").view(2, 7, 5) % (classes + 1)

    def total(op: Any, logits: Tensor) -> Tensor:
        given = weights.abs().to(logits.device) if weighted else None
        loss, hits = op(logits, labels.to(logits.device), given, classes, False)
        return loss + hits

    self_test.compare(
        "the pixels' loss",
        lambda logits: total(PixelLoss.apply, logits),
        lambda logits: total(plain.pixel_loss, logits),
        [logits.to(dtype)],
        device,
        dtype,
    )
