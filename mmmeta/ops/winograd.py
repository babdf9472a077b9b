"""3 x 3 convolutions on a CPU by Winograd's F(4 x 4, 3 x 3), with a quarter of the multiplications.

Each 6 x 6 tile of the input is transformed to 36 values a channel, and so is each filter. A convolution
is then 36 independent matrix products, whose results transform back to 4 x 4 output cells.
The plain twin is `F.conv2d(x, weight, bias, padding=1)`.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmmeta.ops import product
from mmmeta.ops.winograd_tiles import Chunk, count_tiles, split_into_chunks

# Where the polynomials are evaluated, beside infinity. These lose fewer digits than the usual 0, ±1 and ±2.
_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
_VALUES = 36  # of a transformed tile
_CHUNK_ELEMENTS = 2**16  # tiles times channels, so that the work stays in the cache
_WIDEST_COUNTED = 512  # channels. With fewer tiles at a time, reading the filters would take the longest
_CACHED_FILTERS = 2**23  # elements

# Costs, as the multiplications that torch's own convolution does in the same time. Measured with AVX2.
_PRODUCT_COST = 1.2  # for each multiplication
_INPUT_COST = 4800  # for each channel of a tile
_OUTPUT_COST = 1800
_FILTER_COST = 2600  # for each pair of an input and an output channel
_UNCACHED_FILTER_COST = 7000
_CALL_COST = 2e7
_LEAST_GAIN = 1.1
_LEAST_GAIN_IN_TRAINING = 0.95  # of the forward pass, since the backward pass gains more


class _Transforms(NamedTuple):
    tile: Tensor  # 36 x 36
    filter: Tensor  # 36 x 9
    cells: Tensor  # 16 x 36


def convolve(maps: Sequence[Tensor], weight: Tensor, bias: Tensor | None, relu: bool = False) -> list[Tensor]:
    """Convolve maps of any sizes with one weight and a padding of 1, in whichever way is faster."""
    # A tile would spread one infinite value further than the filter reaches.
    if is_faster(maps, weight) and all(x.detach().sum().isfinite() for x in maps):
        return list(_Convolve.apply(weight, bias, relu, *maps))
    outputs = [F.conv2d(x, weight, bias, padding=1) for x in maps]
    return [y.relu_() for y in outputs] if relu else outputs


def is_faster(maps: Sequence[Tensor], weight: Tensor) -> bool:
    """Say whether this way beats torch's. Only the shapes and the CPU decide, so a run repeats exactly."""
    outputs, inputs = weight.shape[:2]
    tiles = sum(count_tiles(x) for x in maps)
    cells = sum(x.numel() for x in maps) // inputs
    pairs = inputs * outputs
    is_cached = _VALUES * pairs <= _CACHED_FILTERS
    if not is_cached and _filters_outweigh(maps, weight):
        return False
    passes = tiles * (inputs * _INPUT_COST + outputs * _OUTPUT_COST) + _CALL_COST
    passes += pairs * (_FILTER_COST if is_cached else _UNCACHED_FILTER_COST)
    if product.HAS_AVX512:  # wider vectors speed up the multiplications, but not the passes over memory
        passes *= 2
    cost = tiles * _VALUES * pairs * _PRODUCT_COST + passes
    is_training = torch.is_grad_enabled() and weight.requires_grad
    return cost * (_LEAST_GAIN_IN_TRAINING if is_training else _LEAST_GAIN) < 9 * cells * pairs


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor | None, relu: bool, *maps: Tensor
    ) -> tuple[Tensor, ...]:
        outputs = [_new_map(x, len(weight), _layout_of(x, weight)) for x in maps]
        for channels in _output_blocks(maps, weight):
            block_bias = None if bias is None else bias[channels]
            _forward(maps, weight[channels], block_bias, relu, [y[:, channels] for y in outputs])
        ctx.count = len(maps)
        ctx.save_for_backward(weight, *maps, *(outputs if relu else ()))
        return tuple(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Convolve the gradient with the turned filters. Its tiles also serve for the weight's gradient."""
        weight, *saved = ctx.saved_tensors
        maps = saved[: ctx.count]
        if saved[ctx.count :]:
            pairs = zip(grads, saved[ctx.count :], strict=True)
            grads = tuple(torch.ops.aten.threshold_backward(grad, y, 0) for grad, y in pairs)
        needs_weight, needs_bias, _, *needs_maps = ctx.needs_input_grad
        outputs, inputs = weight.shape[:2]
        map_grads = [_new_map(x, inputs, _layout_of(x, x)) for x in maps] if any(needs_maps) else []
        filters = _transformed_filters(weight, turned=True) if map_grads else None
        total = weight.new_zeros(_VALUES, outputs, inputs) if needs_weight else None

        chunks = _chunks(maps, weight)
        space = _Workspace(chunks, weight)
        for chunk in chunks:
            tiles = space.transformed_tiles(chunk, grads)
            if total is not None:
                product.add_outers(total, tiles, space.transformed_cells(chunk, maps))
            if filters is not None:
                chunk.write_cells(space.cells_from(tiles, filters), map_grads)

        weight_grad = None
        if total is not None:
            to_taps = _transforms(weight.dtype).filter.flip(1).T
            taps = torch.bmm(to_taps.expand(outputs, -1, -1), total.transpose(0, 1))
            weight_grad = taps.view(outputs, 3, 3, inputs).permute(0, 3, 1, 2)
        bias_grad = torch.stack([grad.sum((0, 2, 3)) for grad in grads]).sum(0) if needs_bias else None
        no_grads: list[Any] = [None] * ctx.count
        return weight_grad, bias_grad, None, *(map_grads or no_grads)


def _forward(
    maps: Sequence[Tensor], weight: Tensor, bias: Tensor | None, relu: bool, out: list[Tensor]
) -> None:
    filters = _transformed_filters(weight, turned=False)
    chunks = _chunks(maps, weight)
    space = _Workspace(chunks, weight)
    for chunk in chunks:
        cells = space.cells_from(space.transformed_tiles(chunk, maps), filters)
        if bias is not None:
            cells += bias
        chunk.write_cells(cells.relu_() if relu else cells, out)


def _output_blocks(maps: Sequence[Tensor], weight: Tensor) -> list[slice]:
    """Split a wide layer's outputs in two, where its transformed filters would outweigh its maps."""
    outputs, inputs = weight.shape[:2]
    if _VALUES * inputs * outputs > _CACHED_FILTERS // 2 and _filters_outweigh(maps, weight):
        return [slice(outputs // 2), slice(outputs // 2, None)]
    return [slice(None)]


def _filters_outweigh(maps: Sequence[Tensor], weight: Tensor) -> bool:
    """Say whether the transformed filters take more memory than the inputs and the outputs together."""
    outputs, inputs = weight.shape[:2]
    cells = sum(x.numel() for x in maps) // inputs
    return _VALUES * inputs * outputs > cells * (inputs + outputs)


class _Workspace:
    """Buffers that all chunks share, since fresh memory costs a page fault for every 4 kB."""

    def __init__(self, chunks: Sequence[Chunk], weight: Tensor) -> None:
        size = max((chunk.tiles for chunk in chunks), default=0) * max(weight.shape[:2])
        self.transforms = _transforms(weight.dtype)
        self.tiles = weight.new_empty(_VALUES * size)
        self.values = weight.new_empty(_VALUES * size)

    def transformed_tiles(self, chunk: Chunk, maps: Sequence[Tensor]) -> Tensor:
        """Return 36 x tiles x channels, which last until the next chunk."""
        raw = _shaped(self.values, chunk.tiles, _VALUES, maps[0].shape[1])
        chunk.read_tiles(maps, raw, spare=self.tiles)
        return _transform(self.transforms.tile, raw, self.tiles).transpose(0, 1)

    def transformed_cells(self, chunk: Chunk, maps: Sequence[Tensor]) -> Tensor:
        raw = self.values.new_empty(chunk.tiles, 16, maps[0].shape[1])
        chunk.read_cells(maps, raw)
        return _transform(self.transforms.cells.T.contiguous(), raw, self.values).transpose(0, 1)

    def cells_from(self, tiles: Tensor, filters: Tensor) -> Tensor:
        """Return tiles x 16 x output channels, in the memory of `tiles`."""
        values = _shaped(self.values, *tiles.shape[:2], filters.shape[1])
        product.linears(tiles, filters, out=values)
        return _transform(self.transforms.cells, values.transpose(0, 1), self.tiles)


def _transform(matrix: Tensor, values: Tensor, buffer: Tensor) -> Tensor:
    """Multiply tile by tile. Each then fits the first cache, which is twice as fast as one long product."""
    result = _shaped(buffer, len(values), len(matrix), values.shape[2])
    return torch.bmm(matrix.expand(len(values), -1, -1), values, out=result)


def _shaped(buffer: Tensor, *shape: int) -> Tensor:
    return buffer[: math.prod(shape)].view(shape)


def _transformed_filters(weight: Tensor, turned: bool) -> Tensor:
    """Return 36 x output channels x input channels. Nothing is kept, so a new weight counts at once.

    The `turned` filters lead back from the outputs to the inputs.
    """
    matrix = _transforms(weight.dtype).filter
    taps = weight.permute(0, 2, 3, 1).flatten(1, 2).contiguous()
    values = torch.bmm((matrix.flip(1) if turned else matrix).expand(len(weight), -1, -1), taps)
    return values.permute(1, 2, 0) if turned else values.transpose(0, 1)


def _chunks(maps: Sequence[Tensor], weight: Tensor) -> list[Chunk]:
    channels = min(max(weight.shape[:2]), _WIDEST_COUNTED)
    return split_into_chunks(maps, max(1, _CHUNK_ELEMENTS // channels))


def _layout_of(x: Tensor, weight: Tensor) -> torch.memory_format:
    """Return the layout that torch would give the output. Code that follows may rely on it."""
    is_ordinary = x.stride(1) != 1 and weight.stride(1) != 1
    return torch.contiguous_format if is_ordinary else torch.channels_last


def _new_map(like: Tensor, channels: int, layout: torch.memory_format) -> Tensor:
    return torch.empty((len(like), channels, *like.shape[2:]), dtype=like.dtype, memory_format=layout)


@cache
def _transforms(dtype: torch.dtype) -> _Transforms:
    """Derive the matrices by Toom and Cook's method: evaluate, multiply and interpolate, all transposed."""

    def evaluation(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1:]
        return np.concatenate([np.vander(_POINTS, terms, increasing=True), at_infinity])

    along_one_axis = (np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T)
    with torch.inference_mode(False):
        return _Transforms(
            *(torch.from_numpy(np.kron(axis, axis)).to(dtype).contiguous() for axis in along_one_axis)
        )
