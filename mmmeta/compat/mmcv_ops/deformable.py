"""Deformable convolution and attention. Each backward pass is autograd on the forward formula."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import deform_conv2d

from mmmeta.ops.precision import widened


def _fill_gradients(
    formula: Callable[..., Tensor],
    inputs: Sequence[Tensor],
    grad_output: Tensor,
    targets: Sequence[Tensor | None],
) -> None:
    leaves = [widened(x).detach().requires_grad_(t is not None) for x, t in zip(inputs, targets, strict=True)]
    with torch.enable_grad():
        formula(*leaves).backward(widened(grad_output))
    for leaf, target in zip(leaves, targets, strict=True):
        if target is not None and leaf.grad is not None:
            target.copy_(leaf.grad)


def _plain(sizes: dict[str, Any]) -> Callable[..., Tensor]:
    stride, padding, dilation = ((sizes[f"{name}H"], sizes[f"{name}W"]) for name in ("d", "pad", "dilation"))
    return partial(deform_conv2d, stride=stride, padding=padding, dilation=dilation)


def deform_conv_forward(
    x: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_: Tensor, **sizes: Any
) -> None:
    output.copy_(_plain(sizes)(*map(widened, (x, offset, weight))))


def deform_conv_backward_input(
    x: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_x: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    *_: Tensor,
    **sizes: Any,
) -> None:
    _fill_gradients(_plain(sizes), (x, offset, weight), grad_output, (grad_x, grad_offset, None))


def deform_conv_backward_parameters(
    x: Tensor, offset: Tensor, grad_output: Tensor, grad_weight: Tensor, *_: Tensor, **sizes: Any
) -> None:
    # mmcv does not pass the weight, and its gradient does not depend on it.
    inputs = (x, offset, torch.zeros_like(grad_weight))
    _fill_gradients(_plain(sizes), inputs, grad_output * sizes["scale"], (None, None, grad_weight))


def _modulated(sizes: dict[str, Any], output: Tensor) -> Callable[..., Tensor]:
    steps = [(sizes[f"{name}_h"], sizes[f"{name}_w"]) for name in ("stride", "pad", "dilation")]

    def fitted(values: Tensor) -> Tensor:
        # DyHead passes a larger level's offsets, of which mmcv reads each sample's first values.
        shape = (values.shape[1], *output.shape[2:])
        return values.flatten(1)[:, : prod(shape)].unflatten(1, shape)

    return lambda x, weight, bias, offset, mask: deform_conv2d(
        x, fitted(offset), weight, bias if sizes["with_bias"] else None, *steps, fitted(mask)
    )


def modulated_deform_conv_forward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Tensor,
    **sizes: Any,
) -> None:
    output.copy_(_modulated(sizes, output)(*map(widened, (x, weight, bias, offset, mask))))


def modulated_deform_conv_backward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    columns: Tensor,
    *gradients: Tensor,
    **sizes: Any,
) -> None:
    """Fill the `gradients` of the five inputs. The last of them is the output's."""
    _fill_gradients(
        _modulated(sizes, gradients[5]), (x, weight, bias, offset, mask), gradients[5], gradients[:5]
    )


def _attention(shapes: Tensor) -> Callable[..., Tensor]:
    # mmcv.ops imports this module, and has the formula for its own CPU route.
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch as formula

    return lambda value, locations, weights: formula(value, shapes, locations, weights)


def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    return _attention(shapes)(value, locations, weights)


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    *gradients: Tensor,
    im2col_step: int,
) -> None:
    _fill_gradients(_attention(shapes), (value, locations, weights), grad_output, gradients)
