"""The second half of a block as one op: norm, MLP, LayerScale, drop path and residual."""

from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.devices import on_cpu
from mmmeta.ops.norm import affine, finish_backward, gradient_sums, statistics
from mmmeta.ops.norm import norm as normalise
from mmmeta.ops.precision import autocast_dtype, cast_together, without_autocast
from mmmeta.ops.product import add_outer, linear
from mmmeta.ops.rows import Tile, as_rows, new_map, tiles

Pair = tuple[Tensor, Any]


def mlp_residual(
    x: Tensor,
    norm: Pair,
    fc1: Pair,
    fc2: Pair,
    scale: Tensor | None,
    keep: Tensor | None,
    eps: float,
    may_overwrite: bool = False,
) -> Tensor:
    """Return `x + keep * scale * fc2(gelu(fc1(norm(x))))`.

    Each pair is a weight and a bias, `scale` is per channel and `keep` per sample. Under autocast, only the
    matrix products and the hidden map take 16 bits.
    """
    x = x.to(norm[0].dtype)
    keep = None if keep is None else keep.to(x.dtype).view(-1, 1, 1)
    dtype = autocast_dtype(x) or x.dtype
    # The tiled route folds LayerScale into a weight and out of a gradient. float16's range holds neither.
    if not on_cpu(x) or dtype == torch.float16:
        with without_autocast(x):
            return _by_convolutions(x, norm, (*fc1, *fc2), scale, keep, eps, dtype)
    tensors = (x, *norm, fc1[0].flatten(1), fc1[1], fc2[0].flatten(1), fc2[1], scale, keep)
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors):
        return _MlpResidual.apply(eps, *tensors)
    y = x if may_overwrite and x.is_contiguous(memory_format=torch.channels_last) else new_map(x)
    _forward(y, tensors, eps, hidden_tiles=None)
    return y


def _by_convolutions(
    x: Tensor,
    norm: Pair,
    layers: tuple[Tensor, ...],
    scale: Tensor | None,
    keep: Tensor | None,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    """Work on whole tensors in few launches, for a GPU that the kernels do not serve."""
    w1, b1, w2, b2 = layers if layers[0].dtype == dtype else _CastTogether.apply(dtype, *layers)
    branch = F.conv2d(F.gelu(F.conv2d(normalise(x, *norm, eps, dtype), w1, b1)), w2, b2)
    factors = [
        item[..., None] for item in (scale if scale is None else scale[:, None], keep) if item is not None
    ]
    if factors:
        return torch.addcmul(x, branch, reduce(torch.mul, factors))
    return x + branch


class _CastTogether(torch.autograd.Function):
    """One launch for all, where autocast takes one for each."""

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.dtype = tensors[0].dtype
        return tuple(cast_together(tensors, dtype))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *cast_together(grads, ctx.dtype)


def _normalised(rows: Tensor, offset: Tensor, gain: Tensor, tile: Tile, dtype: torch.dtype) -> Tensor:
    return torch.addcmul(offset[tile[0]], rows[tile], gain[tile[0]]).flatten(0, 1).to(dtype)


def _forward(y: Tensor, tensors: tuple[Any, ...], eps: float, hidden_tiles: list[Tensor] | None) -> Pair:
    """Fill `y`, which may be `x`, and `hidden_tiles` if given. Return the norm's statistics."""
    x, gamma, beta, w1, b1, w2, b2, scale, keep = tensors
    rows = as_rows(x)
    out = as_rows(y)
    sample_factors = x.new_ones(len(x), 1, 1) if keep is None else keep
    factor = sample_factors * (1 if scale is None else scale)
    mean, rstd = statistics(rows, eps)
    offset, gain = affine(mean, rstd, gamma, beta)
    dtype = autocast_dtype(x) or x.dtype
    w1, b1, w2, b2 = (tensor.to(dtype) for tensor in (w1, b1, w2, b2))
    for tile in tiles(rows, len(b1)):
        hidden = linear(_normalised(rows, offset, gain, tile, dtype), w1, b1, gelu=hidden_tiles is None)
        if hidden_tiles is not None:
            hidden_tiles.append(hidden)
            hidden = F.gelu(hidden)
        branch = linear(hidden, w2, b2).view_as(rows[tile])
        torch.addcmul(rows[tile], branch, factor[tile[0]], out=out[tile])
    return mean, rstd


class _MlpResidual(torch.autograd.Function):
    """Keeps its input and the hidden map before GELU; the backward pass recomputes the rest."""

    @staticmethod
    def forward(ctx: Any, eps: float, *tensors: Any) -> Tensor:
        y = new_map(tensors[0])
        hidden_tiles: list[Tensor] = []
        mean, rstd = _forward(y, tensors, eps, hidden_tiles)
        ctx.save_for_backward(*tensors, mean, rstd, *hidden_tiles)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        x, gamma, beta, w1, b1, w2, b2, scale, keep, mean, rstd, *hidden_tiles = ctx.saved_tensors
        rows = as_rows(x)
        grad = as_rows(grad_y)
        grad_x = new_map(x)
        dtype = hidden_tiles[0].dtype
        offset, gain = affine(mean, rstd, gamma, beta)
        grad_rows = as_rows(grad_x)
        sums = x.new_zeros(2, *gain.shape)
        grad_w1 = grad_w2 = grad_scale = None
        grad_b1 = torch.zeros_like(b1)
        grad_b2 = torch.zeros_like(b2)
        back_w1 = w1.T.to(dtype)
        back_w2 = (w2.T if scale is None else w2.T * scale).to(dtype)
        for tile, hidden in zip(tiles(rows, len(b1)), hidden_tiles, strict=True):
            samples = tile[0]
            kept = (grad[tile] if keep is None else grad[tile] * keep[samples]).flatten(0, 1).to(dtype)
            grad_w2 = add_outer(grad_w2, kept, F.gelu(hidden), x.dtype)
            grad_b2 += kept.sum(0, dtype=x.dtype)
            grad_hidden = linear(kept, back_w2)
            torch.ops.aten.gelu_backward(grad_hidden, hidden, grad_input=grad_hidden)
            grad_w1 = add_outer(grad_w1, grad_hidden, _normalised(rows, offset, gain, tile, dtype), x.dtype)
            grad_b1 += grad_hidden.sum(0, dtype=x.dtype)
            grad_normalised = linear(grad_hidden, back_w1).view_as(rows[tile]).to(x.dtype)
            sums[:, samples] += gradient_sums(grad_normalised, rows[tile], mean[samples])
            torch.addcmul(grad[tile], grad_normalised, gain[samples], out=grad_rows[tile])
        grad_norm = finish_backward(grad_rows, rows, sums, mean, rstd, gamma)
        if scale is not None:  # fc2's gradients were gathered before LayerScale, whose own follows from them
            grad_scale = (grad_w2 * w2).sum(1) + grad_b2 * b2
            grad_w2 = grad_w2 * scale[:, None]
            grad_b2 = grad_b2 * scale
        return None, grad_x, *grad_norm, grad_w1, grad_b1, grad_w2, grad_b2, grad_scale, None
