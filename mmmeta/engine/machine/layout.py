"""Channels-last for necks, heads and weights, with checkpoints in the ordinary layout."""

from typing import Any

import torch
from mmengine.device import get_device
from torch import Tensor, nn

from mmmeta.compat.mmcv_ext import is_supplied
from mmmeta.models.backbones.block import Block
from mmmeta.models.backbones.mixers import is_built_in
from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.ops.devices import is_supported
from mmmeta.registry import stock_class
from mmmeta.utils.packages import package_of

# Other parts may call `view`, or a compiled op that misreads the layout.
_TAKE_CHANNELS_LAST = {
    "FPN",
    "PAFPN",
    "RetinaHead",
    "NearRTMDetHead",
    "RPNHead",
    "FPNHead",
    "TopDownHead",
    "TopDownNeck",
    "PrototypeMaskHead",
    "PoolingNeck",
    "GlobalAveragePooling",
    "LinearClsHead",
}
_STOCK_PACKAGES = ("mmdet", "mmseg", "mmpretrain", "mmmeta")


def keep_channels_last(model: nn.Module) -> None:
    """Let the neck's and heads' convolutions have the layout that the backbone works in."""
    backbone = _channels_last_backbone(model)
    safe = _TAKE_CHANNELS_LAST | ({"StandardRoIHead"} if is_supplied() else set())
    parts = [part for name, part in model.named_children() if name not in ("backbone", "data_preprocessor")]
    stock = all(type(part).__name__ in safe and package_of(type(part)) in _STOCK_PACKAGES for part in parts)
    if backbone is not None and stock:
        backbone.output_format = torch.channels_last


def lay_out_weights(model: nn.Module, layout: torch.memory_format) -> None:
    """Lay weights out as the features are. Otherwise a convolution copies its weight at each call."""
    backbone = _channels_last_backbone(model)
    if backbone is None:
        return
    is_whole_model = backbone.output_format == torch.channels_last
    if not is_whole_model and not isinstance(backbone, Skeleton):
        return  # timm's backbones work in the layout of their output
    # A user's mixer works in the ordinary layout, and a convolution's output follows its weight.
    mixers = [block.mixer for block in backbone.modules() if isinstance(block, Block)]
    of_the_user = {module for mixer in mixers if not is_built_in(mixer) for module in mixer.modules()}
    for module in (model if is_whole_model else backbone).modules():
        if module in of_the_user:
            continue
        # With one channel or one pixel, the two layouts are the same.
        if not isinstance(module, nn.Conv2d) or stock_class(module) is not nn.Conv2d:
            continue
        if module.weight.shape[1] > 1 and module.kernel_size != (1, 1):
            module.weight.data = module.weight.data.contiguous(memory_format=layout)


def match_weights(optimizer: torch.optim.Optimizer) -> None:
    """Lay a loaded state out as its weights are, since a fused optimiser pairs elements by their address."""
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if (
                isinstance(value, Tensor)
                and value.shape == weight.shape
                and value.stride() != weight.stride()
            ):
                state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def make_contiguous(saved: dict[Any, Any]) -> None:
    """Make the tensors contiguous in place, since a state dict carries versions as an attribute."""
    for key, value in saved.items():
        if isinstance(value, dict):
            make_contiguous(value)
        elif isinstance(value, Tensor) and value.ndim == 4:
            saved[key] = value.contiguous()


def _channels_last_backbone(model: nn.Module) -> Any:
    backbone = getattr(model, "backbone", None)
    is_fused = isinstance(backbone, Skeleton) and backbone.fused
    is_timms = type(backbone).__name__ in ("TimmBackbone", "TimmViT")  # timm may not be installed
    return backbone if (is_fused or is_timms) and is_supported(torch.device(get_device())) else None
