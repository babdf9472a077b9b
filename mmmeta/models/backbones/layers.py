"""The patch embeddings and the stages. Their attribute names are the keys of every saved checkpoint."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmmeta.models.backbones.arch import Arch, Embedding
from mmmeta.models.backbones.fast_block import FastBlock, run_kernels
from mmmeta.models.backbones.fusion import Fusable, is_unmodified
from mmmeta.models.backbones.norms import init_normal
from mmmeta.ops import strided_convolution


class PatchEmbedding(Fusable, nn.Module):
    """A strided convolution between optional norms. Given its input's `dilation`, it keeps the resolution."""

    def __init__(self, in_channels: int, channels: int, spec: Embedding, dilation: int | None = None) -> None:
        super().__init__()
        stride = 1 if dilation else spec.stride
        spacing = dilation or 1
        padding = spec.padding * spacing
        self.pre_norm = spec.pre_norm.build(in_channels) if spec.pre_norm else nn.Identity()
        self.conv = nn.Conv2d(in_channels, channels, spec.kernel, stride, padding, spacing, bias=spec.bias)
        # An even kernel reaches right and down only.
        self.far_padding = (spec.kernel - 1 - 2 * spec.padding) * spacing if dilation else 0
        self.post_norm = spec.post_norm.build(channels) if spec.post_norm else nn.Identity()
        if spec.init_std is not None:
            init_normal(self.conv, std=spec.init_std)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pre_norm(x)
        if self.far_padding:
            x = F.pad(x, (0, self.far_padding, 0, self.far_padding))
        return self.post_norm(self._convolve(x))

    def _convolve(self, x: Tensor) -> Tensor:
        conv: Any = self.conv
        is_plain = self.may_fuse(x) and is_unmodified(conv, nn.Conv2d) and conv.dilation == (1, 1)
        is_plain = is_plain and conv.groups == 1 and conv.padding_mode == "zeros"
        if is_plain and strided_convolution.is_faster(x, conv.weight, conv.stride):
            return strided_convolution.convolve(x, conv.weight, conv.bias, conv.stride, conv.padding)
        return conv(x)


class Stage(nn.Module):
    """A downsampling layer, except in the first stage, and then blocks of one width."""

    def __init__(self, arch: Arch, index: int, drop_path_rate: float, with_cp: bool) -> None:
        super().__init__()
        width = arch.widths[index]
        self.with_cp = with_cp
        self.downsample: nn.Module = nn.Identity()
        if index > 0:
            dilation = arch.dilation(index - 1) if arch.dilation(index) > 1 else None
            self.downsample = PatchEmbedding(arch.widths[index - 1], width, arch.downsample, dilation)
        self.pos_embed = None
        if index == arch.pos_embed:
            self.pos_embed = nn.Parameter(torch.zeros(1, width, arch.side(index), arch.side(index)))
        # Drop path rises evenly from the backbone's first block to its last.
        first_block = sum(arch.depths[:index])
        self.blocks = nn.ModuleList(
            FastBlock(arch, index, drop_path=drop_path_rate * position / (sum(arch.depths) - 1))
            for position in range(first_block, first_block + arch.depths[index])
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.downsample(x)
        if self.pos_embed is not None:
            x = x + F.interpolate(self.pos_embed, x.shape[2:], mode="bicubic")
        if self.with_cp and torch.is_grad_enabled():
            for block in self.blocks:
                x = checkpoint(block, x, use_reentrant=False)  # reentrant, it fails behind a frozen stem
            return x
        # The kernels are quicker on a whole stage, but that skips the blocks' own hooks.
        unmodified = [block for block in self.blocks if is_unmodified(block, FastBlock)]
        output = run_kernels(unmodified, x) if len(unmodified) == len(self.blocks) else None
        if output is not None:
            return output
        for block in self.blocks:
            x = block(x)
        return x
