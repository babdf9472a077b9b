"""Token mixers: the one part of a block in which the families differ.

A mixer is a registered module that maps NCHW to NCHW of the same shape. Its constructor receives those of
`channels`, `side` (of the map at the arch's `image_size`) and the arch's mixer options that it names. With
`replaces_input = True`, the block takes its output as it is, with no norm, residual or drop path. In a
dilated stage, a mixer that names `stage_dilation` receives it, and any other is run on each sub-grid in turn.
"""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.models.backbones.arch import Arch
from mmmeta.models.backbones.fusion import Fusable
from mmmeta.models.backbones.norms import StarReLU, init_normal
from mmmeta.ops import plain
from mmmeta.ops.shift import shift
from mmmeta.registry import MODELS
from mmmeta.utils.errors import UserError


def build_mixer(arch: Arch, stage: int) -> nn.Module:
    entry = arch.mixers[stage]
    options = {"type": entry} if isinstance(entry, str) else dict(entry)
    options.pop("_scope_", None)
    mixer_class = _find_mixer(options.pop("type"))
    offered = {
        "channels": arch.widths[stage],
        "side": arch.side(stage),
        "stage_dilation": arch.dilation(stage),
        "proj_bias": arch.bias,
        "pool_size": arch.pool_size,
        "shift_ratio": arch.shift_ratio,
        "shift_distance": arch.shift_distance,
        "image_size": arch.image_size,
    }
    signature = inspect.signature(mixer_class)
    arguments = {name: value for name, value in offered.items() if name in signature.parameters} | options
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UserError(
            f"cannot build the mixer {mixer_class.__name__}: {error}. Its width comes as `channels`. Give "
            "other arguments as in mixers=dict(type=..., NAME=VALUE)."
        ) from None
    return mixer_class(**arguments)


def _find_mixer(name: Any) -> Any:
    """Look in our registry, and then in the current framework's. A class stands for itself."""
    if not isinstance(name, str):
        return name
    with MODELS.switch_scope_and_registry(None) as framework_registry:
        mixer_class = MODELS.get(name) or framework_registry.get(name)
    if mixer_class is None:
        choices = ", ".join(key for key in MODELS.module_dict if key.islower())
        raise UserError(f"unknown mixer {name!r}; choose from {choices}, or register a class of your own")
    return mixer_class


def dilates_itself(mixer: nn.Module) -> bool:
    return isinstance(mixer, nn.Identity) or "stage_dilation" in inspect.signature(type(mixer)).parameters


def is_built_in(mixer: nn.Module) -> bool:
    return type(mixer) is nn.Identity or type(mixer).__module__ == __name__


def _mix(mixer: nn.Module, x: Tensor) -> Tensor:
    """Run a mixer. A user's gets a contiguous tensor, since `view` fails on a channels-last one."""
    if is_built_in(mixer):
        return mixer(x)
    y = mixer(x.contiguous())
    if not (torch.jit.is_tracing() or (isinstance(y, Tensor) and y.shape == x.shape)):
        returned = f"the shape {tuple(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        raise UserError(
            f"the mixer {type(mixer).__name__} must return a tensor of its input's shape, {tuple(x.shape)}, "
            f"and returned {returned}."
        )
    return y


def mix_sub_grids(mixer: nn.Module, x: Tensor, dilation: int) -> Tensor:
    """Run the mixer on each grid of pixels that lie `dilation` apart: the stride that it was made for."""
    if dilation == 1:
        return _mix(mixer, x)
    y = torch.empty_like(x)
    for top in range(min(dilation, x.shape[2])):
        for left in range(min(dilation, x.shape[3])):
            y[..., top::dilation, left::dilation] = _mix(mixer, x[..., top::dilation, left::dilation])
    return y


MODELS.register_module("identity", module=nn.Identity)


@MODELS.register_module("pooling")
class Pooling(nn.Module):
    def __init__(self, pool_size: int = 3, stage_dilation: int = 1) -> None:
        super().__init__()
        self.pool_size = pool_size
        self.dilation = stage_dilation

    def forward(self, x: Tensor) -> Tensor:
        return plain.pool(x, self.pool_size, self.dilation)

    def extra_repr(self) -> str:
        return f"pool_size={self.pool_size}, dilation={self.dilation}"


@MODELS.register_module("shift")
class Shift(Fusable, nn.Module):
    replaces_input = True

    def __init__(
        self, channels: int, shift_ratio: float = 1 / 3, shift_distance: int = 1, stage_dilation: int = 1
    ) -> None:
        super().__init__()
        # The margin keeps a product that should be whole from rounding down.
        self.group = int(channels * shift_ratio / 4 + 1e-6)
        self.distance = shift_distance * stage_dilation
        if shift_ratio > 0 and self.group == 0:
            raise UserError(f"shift_ratio {shift_ratio} moves none of {channels} channels; raise it")

    def forward(self, x: Tensor) -> Tensor:
        if self.may_fuse(x):
            return shift(x, self.group, self.distance)
        return plain.shift(x, self.group, self.distance)

    def extra_repr(self) -> str:
        return f"group={self.group}, distance={self.distance}"


@MODELS.register_module("attention")
class Attention(nn.Module):
    def __init__(self, channels: int, head_dim: int = 32, proj_bias: bool = True) -> None:
        super().__init__()
        self.heads = max(1, channels // head_dim)
        self.head_dim = head_dim
        self.qkv = nn.Linear(channels, 3 * self.heads * head_dim, bias=False)
        self.proj = nn.Linear(self.heads * head_dim, channels, bias=proj_bias)
        init_normal(self.qkv, self.proj)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        qkv = self.qkv(x.flatten(2).transpose(1, 2)).reshape(batch, -1, 3, self.heads, self.head_dim)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self.proj(mixed).reshape(batch, height, width, channels).permute(0, 3, 1, 2)


class _OneSize(nn.Module):
    """It mixes with a matrix that has a row for each position."""

    def __init__(self, side: int, image_size: int) -> None:
        super().__init__()
        self.side = side
        self.image_size = image_size

    def mix(self, x: Tensor, matrix: Tensor) -> Tensor:
        if x.shape[2] != self.side or x.shape[3] != self.side:
            raise UserError(
                f"{type(self).__name__} is tied to images of {self.image_size} x {self.image_size}: "
                f"it needs a {self.side} x {self.side} map, and got {x.shape[2]} x {x.shape[3]}. Resize the "
                "images, set the backbone's image_size, or choose a mixer that takes any size."
            )
        return F.linear(x.flatten(2), matrix).view(x.shape)


@MODELS.register_module("spatial_fc")
class SpatialFC(_OneSize):
    def __init__(self, side: int, image_size: int) -> None:
        super().__init__(side, image_size)
        self.fc = nn.Linear(side**2, side**2, bias=False)
        init_normal(self.fc)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x, self.fc.weight)


@MODELS.register_module("random")
class Random(_OneSize):
    def __init__(self, side: int, image_size: int) -> None:
        super().__init__(side, image_size)
        self.random_matrix = nn.Parameter(torch.rand(side**2, side**2).softmax(1), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x, self.random_matrix)


@MODELS.register_module("depthwise_conv")
class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel_size: int = 3, stage_dilation: int = 1) -> None:
        padding = kernel_size // 2 * stage_dilation
        super().__init__(channels, channels, kernel_size, 1, padding, stage_dilation, groups=channels)
        init_normal(self)


@MODELS.register_module("separable_conv")
class SeparableConv(nn.Module):
    def __init__(self, channels: int, kernel_size: int = 7, stage_dilation: int = 1) -> None:
        super().__init__()
        hidden = 2 * channels
        padding = kernel_size // 2 * stage_dilation
        self.pwconv1 = nn.Conv2d(channels, hidden, 1, bias=False)
        self.act1 = StarReLU()
        self.dwconv = nn.Conv2d(
            hidden, hidden, kernel_size, 1, padding, stage_dilation, groups=hidden, bias=False
        )
        self.pwconv2 = nn.Conv2d(hidden, channels, 1, bias=False)
        init_normal(self.pwconv1, self.dwconv, self.pwconv2)

    def forward(self, x: Tensor) -> Tensor:
        return self.pwconv2(self.dwconv(self.act1(self.pwconv1(x))))
