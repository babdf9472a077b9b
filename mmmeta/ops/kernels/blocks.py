"""A stage's blocks as one autograd function, since at a small batch Python sets the time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops.block_parts import BlockKind, BlockWeights, Drop, needs_backward
from mmmeta.ops.kernels import mixing, mlp, norm
from mmmeta.ops.kernels.launching import Grid
from mmmeta.ops.precision import Precision, cast_together, products_as_convolutions
from mmmeta.ops.rows import channels_last

_MIXING_WARPS = 8  # with fewer, a window's loads take so many registers that few programs run at once
_WHOLE_MLP_BYTES = 256  # of one pixel; wider MLPs do not fit the registers
_WHOLE_MLP_ROWS = 64
_WHOLE_MLP_COLUMNS = 32


class _Kept(NamedTuple):
    """What one block keeps for the backward pass."""

    x: Tensor | None
    stats: Tensor | None
    middle: Tensor
    middle_stats: Tensor
    normal: Tensor
    hidden: Tensor
    branch: Tensor | None
    w1: Tensor
    w2: Tensor


class _Run:
    """The settings that every launch shares. It holds no map, so autograd alone decides what is kept."""

    def __init__(self, x: Tensor, kind: BlockKind, precision: Precision, drops: Sequence[Drop]) -> None:
        self.grid = Grid(x)
        self.kind = kind
        self.precision = precision
        self.drops = drops
        self.input_dtype = x.dtype
        self.pools = kind.pool_size > 0
        self.sizes = (self.grid.height, self.grid.width, kind.eps)
        self.mixer = (kind.pool_size // 2, kind.shift_group, kind.distance)

    def drop(self, block: int, half: int, spare: Tensor) -> tuple[Tensor, float]:
        """Return draws and a rate. Where nothing drops, `spare` stands in unread, so one binary serves."""
        draws = self.drops[block].draws[half]
        return (spare, 0.0) if draws is None else (draws, self.drops[block].rate)

    def forward(self, x: Tensor, blocks: Sequence[BlockWeights], kept: list[_Kept] | None) -> Tensor:
        grid = self.grid
        stats = None
        matrices = cast_together(
            [w.flatten(1) for block in blocks for w in (block.w1, block.w2)], self.precision.dtype
        )
        if self.pools:
            stats = grid.new_parts()
            norm.measure[grid.programs](x, stats, grid.pixels, *grid.tile)
        for index, block in enumerate(blocks):
            middle = grid.new_map(torch.float32)
            middle_stats = grid.new_parts()
            mixing.mix[grid.programs](
                x, stats, block.gamma1, block.scale1, *self.drop(index, 0, middle_stats),
                middle, middle_stats, *self.sizes, *self.mixer, *grid.tile, num_warps=_MIXING_WARPS,
            )  # fmt: skip
            old_x, old_stats = (x, stats) if self.pools and kept is not None else (None, None)
            del x  # the next map may take its place
            x = grid.new_map(torch.float32)
            stats = grid.new_parts() if self.pools else None
            w1, w2 = matrices[2 * index : 2 * index + 2]
            finish = (block.b2, block.scale2, *self.drop(index, 1, middle_stats), x, stats)
            if kept is None and self._fits_registers(w1):
                self._whole_mlp(middle, middle_stats, block, w1, w2, finish)
                continue
            normal, hidden, branch = self._branch(middle, middle_stats, block, w1, w2, kept is not None)
            mixing.add_branch[grid.programs](middle, branch, *finish, grid.pixels, *grid.tile)
            if kept is not None and hidden is not None:
                for_scale = None if block.scale2 is None else branch
                kept.append(_Kept(old_x, old_stats, middle, middle_stats, normal, hidden, for_scale, w1, w2))
        return x

    def _fits_registers(self, w1: Tensor) -> bool:
        return self.precision.tensor_cores and w1.shape[1] * w1.element_size() <= _WHOLE_MLP_BYTES

    def _whole_mlp(
        self, x: Tensor, stats: Tensor, block: BlockWeights, w1: Tensor, w2: Tensor, finish: tuple[Any, ...]
    ) -> None:
        grid = self.grid
        wide, channels = w1.shape
        lanes = max(16, 1 << (channels - 1).bit_length())
        mlp.whole_mlp[1, grid.parts, grid.samples](
            x, stats, block.gamma2, block.beta2, w1, block.b1, w2, *finish, grid.pixels, self.kind.eps,
            channels, wide, _WHOLE_MLP_ROWS, lanes, _WHOLE_MLP_COLUMNS, num_warps=4, num_stages=2,
        )  # fmt: skip

    def _branch(
        self, x: Tensor, stats: Tensor, block: BlockWeights, w1: Tensor, w2: Tensor, keep_hidden: bool
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        grid = self.grid
        wide, channels = w1.shape
        normal = grid.new_rows(channels, w1.dtype)
        active = grid.new_rows(wide, w1.dtype)
        hidden = torch.empty_like(active) if keep_hidden else None
        norm.normalise[grid.programs](
            x, stats, block.gamma2, block.beta2, normal, grid.pixels, self.kind.eps, *grid.tile
        )
        mlp.widen(normal, w1, block.b1, hidden, active, self.precision.tensor_cores)
        return normal, hidden, torch.mm(active, w2.T)

    def backward(
        self, grad: Tensor, blocks: Sequence[BlockWeights], kept: Sequence[_Kept]
    ) -> tuple[Tensor, list[BlockWeights]]:
        grid = self.grid
        count = len(blocks)
        rows, wide = kept[0].hidden.shape
        sums = grid.new_sums(count, 3 if self.pools else 2)
        hidden_sums = sums.new_empty(count, -(-rows // mlp.BACKWARD_ROWS), wide)
        of_matrices = kept[0].w1.new_empty(count, 2, kept[0].w1.numel())
        # Launches run in order, so every block can use the same temporaries.
        grad_branch, grad_normal = (torch.empty_like(kept[0].normal) for _ in range(2))
        active, grad_hidden = (torch.empty_like(kept[0].hidden) for _ in range(2))
        grad_middle = grid.new_map(torch.float32)
        between = grid.new_map(torch.float32) if count > 1 else None
        through_2 = grid.new_parts()
        through_1 = grid.new_parts()
        common = (*self.sizes, *self.mixer, *grid.tile)

        def into_branch(index: int) -> tuple[Any, ...]:
            block = blocks[index]
            drop = self.drop(index, 1, through_2)
            return kept[index].branch, block.b2, block.scale2, *drop, grad_branch, sums[index, 0]

        mixing.cross_blocks[grid.programs](grad, *(None,) * 8, *into_branch(count - 1), *common)
        for index in reversed(range(count)):
            block = blocks[index]
            saved = kept[index]
            of_w1, of_w2 = of_matrices[index]
            mlp.widen_back(
                grad_branch, saved.w2, saved.hidden, active, grad_hidden, hidden_sums[index],
                self.precision.tensor_cores,
            )  # fmt: skip
            torch.mm(grad_branch.T, active, out=of_w2.view(-1, wide))
            torch.mm(grad_hidden.T, saved.normal, out=of_w1.view(wide, -1))
            torch.mm(grad_hidden, saved.w1, out=grad_normal)
            norm.gather_gradient[grid.programs](
                grad_normal, saved.middle, saved.middle_stats, block.gamma2, sums[index, 1], through_2,
                grid.pixels, self.kind.eps, *grid.tile,
            )  # fmt: skip
            first_half = (block.gamma1, block.scale1, *self.drop(index, 0, through_2))
            mixing.join_gradients[grid.programs](
                grad, grad_normal, saved.middle, saved.middle_stats, through_2, block.gamma2, grad_middle,
                saved.x, saved.stats, *first_half, sums[index, -1], through_1,
                *self.sizes, self.mixer[0], self.kind.distance, *grid.tile, num_warps=_MIXING_WARPS,
            )  # fmt: skip
            grad = between if index and between is not None else grid.new_map(self.input_dtype)
            onward = into_branch(index - 1) if index else (None,) * 7
            mixing.cross_blocks[grid.programs](
                grad_middle, saved.x, saved.stats, through_1, *first_half, grad, *onward, *common,
                num_warps=_MIXING_WARPS,
            )  # fmt: skip
        return grad, self._gradients(
            blocks, sums.sum(2), hidden_sums.sum(1), of_matrices.to(blocks[0].w1.dtype)
        )

    def _gradients(
        self, blocks: Sequence[BlockWeights], vectors: Tensor, of_b1: Tensor, matrices: Tensor
    ) -> list[BlockWeights]:
        # Pooling cancels the first norm's bias, but optimisers and DDP expect a gradient for it.
        of_beta1 = torch.zeros_like(vectors[:, 0, 0]) if self.pools else [None] * len(blocks)
        gradients = []
        for block, block_vectors, b1, (w1, w2), beta1 in zip(
            blocks, vectors, of_b1, matrices, of_beta1, strict=True
        ):
            b2, scale2, gamma2, beta2, *pooling = block_vectors.flatten(0, 1)
            gamma1, scale1 = pooling or (None, None)
            w1 = w1.view_as(block.w1)
            w2 = w2.view_as(block.w2)
            gradients.append(BlockWeights(gamma1, beta1, scale1, gamma2, beta2, w1, b1, w2, b2, scale2))
        return gradients


def _in_groups(record: Any, values: Sequence[Any]) -> list[Any]:
    size = len(record._fields)
    return [record(*values[start : start + size]) for start in range(0, len(values), size)]


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: _Run, x: Tensor, *weights: Tensor | None) -> Tensor:
        kept: list[_Kept] = []
        y = run.forward(x, _in_groups(BlockWeights, weights), kept)
        ctx.run = run
        ctx.weight_count = len(weights)
        ctx.save_for_backward(*weights, *(tensor for block_tensors in kept for tensor in block_tensors))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        count = ctx.weight_count
        blocks = _in_groups(BlockWeights, saved[:count])
        kept = _in_groups(_Kept, saved[count:])
        with torch.cuda.device_of(grad_y), products_as_convolutions():
            grad_x, grads = ctx.run.backward(channels_last(grad_y), blocks, kept)
        flat = [grad for block_grads in grads for grad in block_grads]
        wanted = ctx.needs_input_grad[2:]
        return None, grad_x, *(grad if needed else None for grad, needed in zip(flat, wanted, strict=True))


def run_blocks(
    x: Tensor, kind: BlockKind, blocks: Sequence[BlockWeights], drops: Sequence[Drop], precision: Precision
) -> Tensor:
    """Compute `plain.blocks` in float32. Only the products and the hidden layer take the `precision`."""
    x, run = channels_last(x), _Run(x, kind, precision, drops)
    blocks = [BlockWeights._make(w if w is None else w.contiguous() for w in block) for block in blocks]
    with torch.cuda.device_of(x), products_as_convolutions():
        if needs_backward(x, blocks):
            return _Blocks.apply(run, x, *(weight for block in blocks for weight in block))
        with torch.no_grad():
            return run.forward(x, blocks, None)
