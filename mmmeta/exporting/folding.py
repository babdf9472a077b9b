"""Blocks in the form that engines run fastest: constants folded into weights, and norms as plain means.

GroupNorm would become InstanceNormalization on a reshaped tensor, which costs two changes of layout.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.models.backbones.fast_block import FastBlock
from mmmeta.models.backbones.fusion import is_unmodified
from mmmeta.models.backbones.layers import Stage

_ON_THE_CPU = torch.empty(0)


@contextmanager
def folded_blocks(model: nn.Module) -> Iterator[None]:
    """Give `model` a `FoldedBlock` for each block with GroupNorm and a GELU MLP, while this is open."""
    replaced = []
    for stage in [module for module in model.modules() if isinstance(module, Stage)]:
        for index, block in enumerate(stage.blocks):
            if is_unmodified(block, FastBlock) and block.has_mlp and block.can_fuse_mlp(_ON_THE_CPU):
                stage.blocks[index] = FoldedBlock(block).eval()
                replaced.append((stage, index, block))
    try:
        yield
    finally:
        for stage, index, block in replaced:
            stage.blocks[index] = block


class FoldedBlock(nn.Module):
    gain: Tensor

    @torch.no_grad()
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block
        self.pools = block.can_fuse_pooling(_ON_THE_CPU) and block.mixer.dilation == 1
        if self.pools:
            gain = block.norm1.weight * _or_one(block.layer_scale_1)
            self.register_buffer("gain", gain.view(1, -1, 1, 1))
        first = block.mlp.fc1.weight.flatten(1)
        second = block.mlp.fc2.weight.flatten(1)
        scale = _or_one(block.layer_scale_2)
        self.fc1 = _pointwise(first * block.norm2.weight, block.mlp.fc1.bias + first @ block.norm2.shift())
        self.fc2 = _pointwise(second * scale[:, None], block.mlp.fc2.bias * scale)

    def forward(self, x: Tensor) -> Tensor:
        x = self._pooling_half(x) if self.pools else self.block.mixer_half(x, None)
        centred = x - _mean(x)
        standardised = centred * (_mean(centred * centred) + self.block.norm2.eps).rsqrt()
        return x + self.fc2(F.gelu(self.fc1(standardised)))

    def _pooling_half(self, x: Tensor) -> Tensor:
        """Add the pooling mixer. It subtracts its input, so the norm's mean and bias cancel."""
        mean = _mean(x)
        variance = (_mean(x * x) - mean * mean).relu()
        return x + self.block.mixer(x) * (self.gain / (variance + self.block.norm1.eps).sqrt())


def _mean(x: Tensor) -> Tensor:
    """Average by global pooling, which engines have for their own layout."""
    return F.adaptive_avg_pool2d(x, 1).mean(1, keepdim=True)


def _or_one(scale: Tensor | None) -> Tensor:
    return torch.ones(1) if scale is None else scale


def _pointwise(weight: Tensor, bias: Tensor) -> nn.Conv2d:
    layer = nn.Conv2d(weight.shape[1], weight.shape[0], 1, device="meta")
    layer.weight = nn.Parameter(weight[:, :, None, None])
    layer.bias = nn.Parameter(bias)
    return layer
