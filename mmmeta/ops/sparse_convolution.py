"""A stack of 3 x 3 convolutions, computed only where its result is read. That is exact with no norm.

The plain twin is the whole stack on every cell.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmmeta.ops import winograd

_MOST_SPARSE = 0.2  # the share of a map's cells above which all of them cost less time, or less memory


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    relu: bool


class _Cells(NamedTuple):
    """Some cells of a map."""

    rows: Tensor  # cells x channels
    mask: Tensor  # N x H x W, true at those cells

    @classmethod
    def of(cls, x: Tensor) -> "_Cells":
        return cls(x.permute(0, 2, 3, 1).flatten(0, 2), torch.ones_like(x[:, 0], dtype=torch.bool))

    def around(self, wanted: Tensor) -> Tensor:
        """Return the 3 x 3 cells around each wanted one, as a row. They must all be here, or be padding."""
        numbers = self.mask.flatten().cumsum(0).view_as(self.mask) - 1
        windows = F.pad(numbers, (1, 1, 1, 1), value=-1).unfold(1, 3, 1).unfold(2, 3, 1)
        indices = windows[wanted].flatten()
        neighbours = self.rows.index_select(0, indices.clamp(min=0))
        neighbours.index_fill_(0, (indices < 0).nonzero()[:, 0], 0)
        return neighbours.view(-1, 9 * self.rows.shape[1])

    def as_map(self) -> Tensor:
        cells = self.rows.new_zeros(*self.mask.shape, self.rows.shape[1])
        return cells.index_put((self.mask,), self.rows).permute(0, 3, 1, 2)


def convolve_everywhere(maps: Sequence[Tensor], layers: Sequence[Layer]) -> list[Tensor]:
    for layer in layers:
        maps = winograd.convolve(maps, *layer)
    return list(maps)


def convolve_at(maps: Sequence[Tensor], layers: Sequence[Layer], wanted: Sequence[Tensor]) -> list[Tensor]:
    """Return maps that are right where the N x H x W masks are true, and zero or right elsewhere."""
    needed = [list(wanted)]
    for _ in layers[1:]:
        needed.insert(0, list(map(_with_neighbours, needed[0])))

    # Each layer needs fewer cells than the one before, so a map that has become sparse stays so.
    dense = dict(enumerate(maps))
    sparse: dict[int, _Cells] = {}
    for layer, masks in zip(layers, needed, strict=True):
        for level in list(dense):
            if masks[level].sum() <= _MOST_SPARSE * masks[level].numel():
                sparse[level] = _Cells.of(dense.pop(level))
        dense = dict(zip(dense, winograd.convolve(list(dense.values()), *layer), strict=True))
        for level, cells in sparse.items():
            rows = convolve_rows(cells.around(masks[level]), layer)
            sparse[level] = _Cells(rows, masks[level])
    return [dense[level] if level in dense else sparse[level].as_map() for level in range(len(maps))]


def convolve_rows(neighbourhoods: Tensor, layer: Layer) -> Tensor:
    """Apply a layer to rows of 3 x 3 x channels values."""
    rows = F.linear(neighbourhoods, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)
    return rows.relu() if layer.relu else rows


def neighbourhoods_at(maps: Sequence[Tensor], cells: Tensor) -> Tensor:
    """Return N x k rows of 3 x 3 x channels values, around N x k cells that are numbered through all maps.

    No shape depends on the cells, so a GPU does not wait.
    """
    device = cells.device
    steps = torch.arange(-1, 2, device=device)
    images = torch.arange(len(cells), device=device).view(-1, 1, 1, 1)
    cells = cells[..., None, None]
    found = maps[0].new_zeros(())
    for x in maps:
        height, width = x.shape[2:]
        rows = cells.div(width, rounding_mode="floor") + steps[:, None]
        columns = cells % width + steps
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        is_inside &= (cells >= 0) & (cells < height * width)
        indices = ((images * height + rows) * width + columns) * is_inside
        values = x.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, indices.flatten())
        found = torch.where(is_inside[..., None], values.unflatten(0, indices.shape), found)
        cells = cells - height * width
    return found.flatten(2)


def _with_neighbours(mask: Tensor) -> Tensor:
    return F.max_pool2d(mask[:, None].float(), 3, stride=1, padding=1)[:, 0].bool()
