"""Faster 3 x 3 convolutions for any neck or head on a CPU. On a GPU, cuDNN keeps them."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from mmmeta.models.backbones.fusion import has_full_precision, is_run_eagerly, is_unmodified
from mmmeta.ops import winograd
from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import autocast_dtype
from mmmeta.ops.sparse_convolution import Layer
from mmmeta.registry import FasterTwin


class Conv2d(FasterTwin, nn.Conv2d):
    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if _is_plain(self) and takes_cpu_route([x], weight):
            return winograd.convolve([x], weight, bias)[0]
        return super()._conv_forward(x, weight, bias)


def use_fast_convolutions(model: nn.Module) -> None:
    """Turn the plain 3 x 3 convolutions outside the backbone into our subclass."""
    for name, module in model.named_modules():
        if type(module) is nn.Conv2d and _is_plain(module) and "backbone" not in name.split("."):
            module.__class__ = Conv2d


def takes_cpu_route(maps: Sequence[Tensor], weight: Tensor) -> bool:
    """Say whether our convolutions serve these maps. In 16 bits, their transforms would lose too much."""
    is_counted = torch._C._len_torch_dispatch_stack() > 0  # as by a FLOP counter
    return not is_counted and has_full_precision(weight) and all(_fits(x, weight) for x in maps)


def plain_layers(modules: Sequence[Any]) -> list[Layer] | None:
    """Describe a stack of 3 x 3 convolutions and ReLUs. Return None if it has a hook or anything else."""
    layers = []
    for module in modules:
        convolution = module
        relu = False
        if is_unmodified(module, ConvModule):
            convolution = module.conv
            relu = module.with_activation
            is_in_order = module.order.index("conv") < module.order.index("act")
            if module.with_norm or module.with_explicit_padding or not is_in_order:
                return None
            if relu and not is_unmodified(module.activate, nn.ReLU):
                return None
        is_known = is_unmodified(convolution, nn.Conv2d) or is_unmodified(convolution, Conv2d)
        if not (is_known and _is_plain(convolution)):
            return None
        layers.append(Layer(convolution.weight, convolution.bias, relu))
    return layers


def _is_plain(convolution: nn.Conv2d) -> bool:
    return (
        convolution.kernel_size == (3, 3)
        and convolution.stride == convolution.dilation == convolution.padding == (1, 1)
        and convolution.groups == 1
        and convolution.padding_mode == "zeros"
    )


def _fits(x: Tensor, weight: Tensor) -> bool:
    return (
        type(x) is Tensor
        and is_run_eagerly(x)
        and on_cpu(x)
        and autocast_dtype(x) is None
        and x.ndim == 4
        and (x.dtype, x.shape[1]) == (weight.dtype, weight.shape[1])
    )
