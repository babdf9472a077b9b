"""The parts of the skeleton. Their attribute names are the keys of every saved checkpoint."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmmeta.models.arch import Arch, Embedding
from mmmeta.models.fusion import Fusable, is_wide, untouched
from mmmeta.models.mixers import Pooling, Shift, build_mixer, dilates_itself, mix_sub_grids
from mmmeta.models.norms import ACTIVATIONS, GroupNorm, init_normal
from mmmeta.ops import blocks as kernel_blocks
from mmmeta.ops import gate
from mmmeta.ops.block_parts import BlockKind, BlockWeights, Drop, keep_factors, needs_backward
from mmmeta.ops.mlp import mlp_residual
from mmmeta.ops.pool import pool_residual
from mmmeta.ops.precision import at_least_32


class PatchEmbedding(nn.Module):
    """With a `dilation`, which is that of its input, it keeps the resolution."""

    def __init__(self, in_channels: int, channels: int, spec: Embedding, dilation: int | None = None) -> None:
        super().__init__()
        self.pre_norm = spec.pre_norm.build(in_channels) if spec.pre_norm else nn.Identity()
        stride, step = (1, dilation) if dilation else (spec.stride, 1)
        self.conv = nn.Conv2d(
            in_channels, channels, spec.kernel, stride, spec.padding * step, step, bias=spec.bias
        )
        # An even kernel reaches right and down only.
        self.far_padding = (spec.kernel - 1 - 2 * spec.padding) * step if dilation else 0
        self.post_norm = spec.post_norm.build(channels) if spec.post_norm else nn.Identity()
        if spec.init_std is not None:
            init_normal(self.conv, std=spec.init_std)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pre_norm(x)
        return self.post_norm(self.conv(F.pad(x, (0, self.far_padding) * 2) if self.far_padding else x))


class Mlp(nn.Module):
    def __init__(self, channels: int, hidden: int, act: str, bias: bool) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, hidden, 1, bias=bias)
        self.act = ACTIVATIONS[act]()
        self.fc2 = nn.Conv2d(hidden, channels, 1, bias=bias)
        init_normal(self.fc1, self.fc2)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.act(self.fc1(x)))

    def is_standard(self) -> bool:
        """Whether the fused op computes what `forward` would."""
        convs = all(untouched(fc, nn.Conv2d) and fc.bias is not None for fc in (self.fc1, self.fc2))
        return convs and untouched(self.act, nn.GELU) and self.act.approximate == "none"


class Block(Fusable, nn.Module):
    """Mix tokens, then mix channels."""

    # Users replace these, so the fused paths check what each one is.
    norm1: Any
    norm2: Any
    mixer: Any

    def __init__(self, arch: Arch, stage: int, drop_path: float) -> None:
        super().__init__()
        channels, res_scale = arch.widths[stage], 1.0 if stage in arch.res_scale_stages else None

        def new_scale(value: float | None) -> nn.Parameter | None:
            return None if value is None else nn.Parameter(torch.full((channels,), float(value)))

        mixer = build_mixer(arch, stage)
        self.mixer_replaces_input = getattr(mixer, "replaces_input", False)
        if not self.mixer_replaces_input:
            self.norm1 = arch.norm.build(channels)
            self.layer_scale_1, self.res_scale_1 = new_scale(arch.layer_scale), new_scale(res_scale)
        self.mixer, self.sub_grids = mixer, 1 if dilates_itself(mixer) else arch.dilation(stage)
        self.has_mlp = arch.mlp_ratio > 0
        if self.has_mlp:
            self.norm2 = arch.norm.build(channels)
            self.mlp = Mlp(channels, max(1, int(channels * arch.mlp_ratio)), arch.act, arch.bias)
            self.layer_scale_2, self.res_scale_2 = new_scale(arch.layer_scale), new_scale(res_scale)
        self.residual = arch.residual
        self.drop_path = drop_path

    def forward(self, x: Tensor) -> Tensor:
        if (y := _through_kernels([self], x)) is not None:
            return y
        keep_1 = None if self.mixer_replaces_input else self._draw_keep(x)
        return self.mix(x, keep_1, self._draw_keep(x) if self.has_mlp else None)

    def drop_for_kernels(self, x: Tensor) -> Drop:
        return Drop(self.drop_path, (None if self.mixer_replaces_input else self._draw(x), self._draw(x)))

    def for_kernels(self, x: Tensor) -> tuple[BlockKind, BlockWeights] | None:
        """None unless this is PoolFormer's or ShiftViT's block, untouched and not compiled."""
        if "mix" in vars(self) or not self.has_mlp or not self._fuses_mlp(x):
            return None
        norm, fc1, fc2, mixer, scale = self.norm2, self.mlp.fc1, self.mlp.fc2, self.mixer, self.layer_scale_2
        shared = (fc1.in_channels, fc1.out_channels, scale is not None, fc1.weight.dtype, norm.eps)
        second: Any = (norm.weight, norm.shift(), fc1.weight, fc1.bias, fc2.weight, fc2.bias, scale)
        if norm.weight.dtype != fc1.weight.dtype:
            return None
        if untouched(mixer, Shift):
            kind = BlockKind(*shared, shift_group=mixer.group, distance=mixer.distance)
            return kind, BlockWeights(None, None, None, *second)
        if self._fuses_pooling(x) and self.norm1.eps == norm.eps:
            first = (self.norm1.weight, self.norm1.shift(), self.layer_scale_1)
            kind = BlockKind(*shared, pool_size=mixer.pool_size, distance=mixer.dilation)
            return kind, BlockWeights(*first, *second)
        return None

    def mix(self, x: Tensor, keep_1: Tensor | None, keep_2: Tensor | None) -> Tensor:
        """All but the drop rate, which differs by block: compiled, this serves a whole stage."""
        x = self._run_mixer(x) if self.mixer_replaces_input else self._mix_tokens(x, keep_1)
        # A mixer of someone else's may return its input, or keep its output.
        may_overwrite = not self.mixer_replaces_input or untouched(self.mixer, Shift)
        return self._mix_channels(x, keep_2, may_overwrite) if self.has_mlp else x

    def _run_mixer(self, x: Tensor) -> Tensor:
        return self.mixer(x) if self.sub_grids == 1 else mix_sub_grids(self.mixer, x, self.sub_grids)

    def _mix_tokens(self, x: Tensor, keep: Tensor | None) -> Tensor:
        norm, mixer, scale = self.norm1, self.mixer, self.layer_scale_1
        if not (self._fuses_pooling(x) and is_wide(norm.weight)):
            return self._add_branch(x, self._run_mixer(norm(x)), self.res_scale_1, scale, keep)
        gain = norm.weight if scale is None else norm.weight * scale
        gain = gain if keep is None else gain * keep.view(-1, 1, 1)
        return pool_residual(x, gain, norm.shift(), mixer.pool_size, norm.eps, mixer.dilation)

    def _mix_channels(self, x: Tensor, keep: Tensor | None, may_overwrite: bool) -> Tensor:
        norm, mlp, scale = self.norm2, self.mlp, self.layer_scale_2
        if not (self._fuses_mlp(x) and is_wide(norm.weight)):
            return self._add_branch(x, mlp(norm(x)), self.res_scale_2, scale, keep)
        fc1, fc2 = ((layer.weight, layer.bias) for layer in (mlp.fc1, mlp.fc2))
        return mlp_residual(x, (norm.weight, norm.shift()), fc1, fc2, scale, keep, norm.eps, may_overwrite)

    def _fuses_pooling(self, x: Tensor) -> bool:
        return untouched(self.mixer, Pooling) and self._fuses(x, self.norm1, self.res_scale_1)

    def _fuses_mlp(self, x: Tensor) -> bool:
        return (
            self._fuses(x, self.norm2, self.res_scale_2)
            and untouched(self.mlp, Mlp)
            and self.mlp.is_standard()
        )

    def _fuses(self, x: Tensor, norm: nn.Module, res_scale: Tensor | None) -> bool:
        return (
            self.may_fuse(x)
            and self.residual
            and res_scale is None
            and untouched(norm, GroupNorm)
            and norm.fused
        )

    def _draw(self, x: Tensor) -> Tensor | None:
        return torch.rand(x.shape[0], device=x.device) if self.training and self.drop_path > 0 else None

    def _draw_keep(self, x: Tensor) -> Tensor | None:
        return keep_factors(self._draw(x), self.drop_path, at_least_32(x.dtype))

    def _add_branch(
        self, x: Tensor, branch: Tensor, res_scale: Tensor | None, scale: Tensor | None, keep: Tensor | None
    ) -> Tensor:
        if scale is not None:
            branch = branch * scale.view(-1, 1, 1)
        if keep is not None:
            branch = branch * keep.to(branch.dtype).view(-1, 1, 1, 1)
        if not self.residual:
            return branch
        return x + branch if res_scale is None else torch.addcmul(branch, x, res_scale.view(-1, 1, 1))


def plan_for_kernels(blocks: Sequence[Block], x: Tensor) -> tuple[BlockKind, list[BlockWeights]] | None:
    """None where the Triton kernels cannot give these blocks' result."""
    if not (blocks and blocks[0].may_fuse(x) and gate.is_candidate(x)):
        return None
    described = [found for block in blocks if (found := block.for_kernels(x))]
    if len(described) < len(blocks) or any(kind != described[0][0] for kind, _ in described):
        return None
    kind, weights = described[0][0], [own for _, own in described]
    return (kind, weights) if kernel_blocks.are_ready(x, kind, needs_backward(x, weights)) else None


def _through_kernels(blocks: Sequence[Block], x: Tensor) -> Tensor | None:
    plan = plan_for_kernels(blocks, x)
    return None if plan is None else kernel_blocks.blocks(x, *plan, [b.drop_for_kernels(x) for b in blocks])


class Stage(nn.Module):
    def __init__(self, arch: Arch, index: int, drop_path_rate: float, with_cp: bool) -> None:
        super().__init__()
        width, first, side = arch.widths[index], sum(arch.depths[:index]), arch.side(index)
        dilation = arch.dilation(index - 1) if arch.dilation(index) > 1 else None
        self.downsample = (
            PatchEmbedding(arch.widths[index - 1], width, arch.downsample, dilation)
            if index
            else nn.Identity()
        )
        self.pos_embed = nn.Parameter(torch.zeros(1, width, side, side)) if index == arch.pos_embed else None
        self.blocks = nn.ModuleList(
            Block(arch, index, drop_path=drop_path_rate * position / (sum(arch.depths) - 1))
            for position in range(first, first + arch.depths[index])
        )
        self.with_cp = with_cp

    def forward(self, x: Tensor) -> Tensor:
        x = self.downsample(x)
        if self.pos_embed is not None:
            x = x + F.interpolate(self.pos_embed, x.shape[2:], mode="bicubic")
        recompute = self.with_cp and torch.is_grad_enabled()
        blocks = [block for block in self.blocks if untouched(block, Block)]
        if (
            not recompute
            and len(blocks) == len(self.blocks)
            and (y := _through_kernels(blocks, x)) is not None
        ):
            return y
        for block in self.blocks:
            # The reentrant form gives no gradients after a frozen stem.
            x = checkpoint(block, x, use_reentrant=False) if recompute else block(x)
        return x
