"""A detector's neck that learns much in few steps."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn

_BRANCH_SCALE = 0.3  # a new residual branch starts as a small change


def _layer(in_channels: int, out_channels: int, kernel_size: int, activated: bool = True) -> ConvModule:
    return ConvModule(
        in_channels,
        out_channels,
        kernel_size,
        padding=kernel_size // 2,
        norm_cfg={"type": "BN"},
        act_cfg={"type": "SiLU", "inplace": True} if activated else None,
    )


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        last = _layer(channels, channels, 3, activated=False)
        nn.init.constant_(last.norm.weight, _BRANCH_SCALE)
        super().__init__(_layer(channels, channels, 3), last)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class TopDownNeck(nn.Module):
    """An FPN that mixes each level before it passes it down, so that fine levels gain from the coarse ones.

    The `deep_levels` coarsest get a residual block, which costs little there. One last convolution serves all
    levels, each with its own BatchNorm, in place of a head's separate towers for classes and boxes.
    With `context`, the coarsest level also gets the mean of the whole image's features.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, deep_levels: int = 0, context: bool = False
    ) -> None:
        super().__init__()
        self.in_channels = list(in_channels)
        self.laterals = nn.ModuleList(_layer(channels, out_channels, 1) for channels in in_channels)
        self.context = nn.Conv2d(in_channels[-1], out_channels, 1) if context else None
        first_deep = len(in_channels) - deep_levels
        self.mixers = nn.ModuleList(
            _Residual(out_channels) if level >= first_deep else _layer(out_channels, out_channels, 3)
            for level in range(len(in_channels))
        )
        self.tower = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.tower_norms = nn.ModuleList(nn.BatchNorm2d(out_channels) for _ in in_channels)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = []
        coarser = None
        for level in reversed(range(len(self.laterals))):
            x = self.laterals[level](features[level])
            if coarser is not None:
                x = x + F.interpolate(coarser, x.shape[2:])
            elif self.context is not None:
                x = x + self.context(features[level].mean((2, 3), keepdim=True))
            coarser = self.mixers[level](x)
            levels.append(F.silu(self.tower_norms[level](self.tower(coarser)), inplace=True))
        return tuple(reversed(levels))
