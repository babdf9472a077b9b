"""The one backbone that every family is a row of."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from mmmeta.models.backbones.arch import Arch
from mmmeta.models.backbones.fusion import Fusable
from mmmeta.models.backbones.layers import PatchEmbedding, Stage
from mmmeta.models.backbones.norms import NormSpec
from mmmeta.ops.devices import is_supported
from mmmeta.ops.precision import autocast_dtype
from mmmeta.utils.errors import UserError


class Skeleton(Fusable, nn.Module):
    """A stem and four stages of blocks.

    Takes N x `in_channels` x H x W, with any H and W from 32 up, and returns a tuple of contiguous
    NCHW features, which `out_channels` and `out_strides` describe.

    `frozen_stages` counts as in mmdet's ResNet: -1 freezes nothing, 0 the stem, k the stem and k stages.
    """

    output_format = torch.contiguous_format  # compiled mmcv's RoIAlign silently misreads any other

    def __init__(
        self,
        arch: Arch,
        *,
        in_channels: int = 3,
        out_indices: Sequence[int] = (0, 1, 2, 3),
        out_norm: bool = True,
        drop_path_rate: float = 0.0,
        frozen_stages: int = -1,
        with_cp: bool = False,
        fused: bool = True,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        self.init_cfg = deepcopy(init_cfg)  # this and the next are as in MMEngine's BaseModule
        self.is_init = False
        _check_options(in_channels, out_indices, drop_path_rate, frozen_stages)
        self.arch = arch
        self.in_channels = in_channels
        self.out_indices = tuple(out_indices)
        self.out_channels = [arch.widths[index] for index in self.out_indices]
        self.out_strides = [arch.strides[index] for index in self.out_indices]
        self.frozen_stages = frozen_stages

        self.stem = PatchEmbedding(in_channels, arch.widths[0], arch.stem)
        self.stages = nn.ModuleList(Stage(arch, index, drop_path_rate, with_cp) for index in range(4))
        normed = self.out_indices if out_norm else ()
        norm = NormSpec("LN" if arch.norm.kind == "LN" else "GN")
        self.out_norms = nn.ModuleDict({str(index): norm.build(arch.widths[index]) for index in normed})
        for module in self.modules():
            if isinstance(module, Fusable):
                module.fused = fused
        for module in self._frozen_modules():
            module.requires_grad_(False)
        self.train()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.features(x, self.out_indices)

    def features(self, x: Tensor, indices: Sequence[int]) -> tuple[Tensor, ...]:
        """Return the outputs of some of `out_indices`."""
        if x.ndim != 4 or x.shape[1] != self.in_channels or x.shape[2] < 32 or x.shape[3] < 32:
            raise UserError(
                f"expected images of shape N x {self.in_channels} x H x W with H and W from 32 up, "
                f"got {tuple(x.shape)}"
            )
        dtype = autocast_dtype(x) if self.may_fuse(x) else None
        if dtype:  # the stem would cast it in a second pass
            x = x.to(dtype, memory_format=torch.channels_last)
        elif self.fused and is_supported(x.device):
            x = x.contiguous(memory_format=torch.channels_last)
        x = self.stem(x)
        outputs = []
        for index in range(max(indices) + 1):
            x = self.stages[index](x)
            if index in indices:
                output = self.out_norms[str(index)](x) if self.out_norms else x
                outputs.append(output.contiguous(memory_format=self.output_format))
        return tuple(outputs)

    def train(self, mode: bool = True) -> "Skeleton":
        super().train(mode)
        for module in self._frozen_modules():
            module.eval()
        return self

    def _frozen_modules(self) -> list[nn.Module]:
        frozen: list[nn.Module] = [self.stem] if self.frozen_stages >= 0 else []
        frozen += [norm for index, norm in self.out_norms.items() if int(index) < self.frozen_stages]
        # Stages after the last output never run, and DDP refuses parameters that wait for a gradient.
        last = self.out_indices[-1]
        return frozen + [stage for i, stage in enumerate(self.stages) if not self.frozen_stages <= i <= last]


def _check_options(
    in_channels: int, out_indices: Sequence[int], drop_path_rate: float, frozen_stages: int
) -> None:
    if not isinstance(in_channels, int) or in_channels < 1:
        raise UserError(f"in_channels must be a whole number from 1 up, not {in_channels!r}")
    if (
        not isinstance(out_indices, Sequence)
        or not out_indices
        or list(out_indices) != [index for index in range(4) if index in out_indices]
    ):
        raise UserError(
            f"out_indices must list stages from 0 to 3 in rising order, such as (0, 1, 2, 3), "
            f"not {out_indices!r}"
        )
    if not isinstance(drop_path_rate, int | float) or not 0 <= drop_path_rate < 1:
        raise UserError(f"drop_path_rate must be at least 0 and below 1, not {drop_path_rate!r}")
    if frozen_stages not in range(-1, 5):
        raise UserError(f"frozen_stages must be from -1 (nothing) to 4 (everything), not {frozen_stages!r}")
