"""Cut maps into blocks of 4 x 4 cells for `winograd`. A block with the cells around it is a 6 x 6 tile."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

_SIDE = 4


class _Band(NamedTuple):
    """Whole rows of tiles, from some images of one map."""

    map: int
    images: range
    rows: range
    columns: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.images), len(self.rows), self.columns

    def cells_of(self, maps: Sequence[Tensor], margin: int = 0) -> Tensor:
        """Return a view of images x height x width x channels, with a margin as far as the map has one."""
        top = max(_SIDE * self.rows.start - margin, 0)
        bottom = _SIDE * self.rows.stop + margin
        return maps[self.map][self.images.start : self.images.stop, :, top:bottom].permute(0, 2, 3, 1)


@dataclass
class Chunk:
    """Bands that share one matrix product. A buffer is tiles x (a tile's values) x channels."""

    bands: list[_Band]
    tiles: int

    def read_tiles(self, maps: Sequence[Tensor], buffer: Tensor, spare: Tensor) -> None:
        """Fill the buffer with 6 x 6 tiles. `spare` is flat memory of its size."""
        for band, part in self._parts(buffer):
            cells = band.cells_of(maps, margin=1)
            images, height, width, channels = cells.shape
            shape = (images, _SIDE * len(band.rows) + 2, _SIDE * band.columns + 2, channels)
            padded = spare[: math.prod(shape)].view(shape)
            top = int(band.rows.start == 0)
            padded[:, top : top + height, 1 : 1 + width] = cells
            for border in (
                padded[:, :top],
                padded[:, top + height :],
                padded[:, :, 0],
                padded[:, :, 1 + width :],
            ):
                border.zero_()
            tiles = padded.unfold(1, _SIDE + 2, _SIDE).unfold(2, _SIDE + 2, _SIDE)
            part.copy_(tiles.movedim(3, 5))

    def read_cells(self, maps: Sequence[Tensor], buffer: Tensor) -> None:
        for band, part in self._parts(buffer):
            cells = band.cells_of(maps)
            part[:, -1, :, cells.shape[1] % _SIDE or _SIDE :] = 0
            part[:, :, -1, :, cells.shape[2] % _SIDE or _SIDE :] = 0
            for in_map, in_buffer in _matching_views(cells, part):
                in_buffer.copy_(in_map)

    def write_cells(self, buffer: Tensor, maps: Sequence[Tensor]) -> None:
        for band, part in self._parts(buffer):
            for in_map, in_buffer in _matching_views(band.cells_of(maps), part):
                in_map.copy_(in_buffer)

    def _parts(self, buffer: Tensor) -> Iterator[tuple[_Band, Tensor]]:
        """Yield each band's part, as images x rows x columns x side x side x channels."""
        side = math.isqrt(buffer.shape[1])
        parts = buffer.split([math.prod(band.shape) for band in self.bands])
        for band, part in zip(self.bands, parts, strict=True):
            yield band, part.view(*band.shape, side, side, -1)


def count_tiles(x: Tensor) -> int:
    return len(x) * math.ceil(x.shape[2] / _SIDE) * math.ceil(x.shape[3] / _SIDE)


def split_into_chunks(maps: Sequence[Tensor], most_tiles: int) -> list[Chunk]:
    """Return chunks of up to so many tiles, but of one row at least."""
    chunks: list[Chunk] = []
    for band in _bands(maps, most_tiles):
        tiles = math.prod(band.shape)
        if not chunks or chunks[-1].tiles + tiles > most_tiles:
            chunks.append(Chunk([], 0))
        chunks[-1].bands.append(band)
        chunks[-1].tiles += tiles
    return chunks


def _bands(maps: Sequence[Tensor], most_tiles: int) -> Iterator[_Band]:
    for index, x in enumerate(maps):
        rows = math.ceil(x.shape[2] / _SIDE)
        columns = math.ceil(x.shape[3] / _SIDE)
        for images in _even_ranges(len(x), most_tiles // (rows * columns)):
            for some_rows in _even_ranges(rows, most_tiles // columns):
                yield _Band(index, images, some_rows, columns)


def _even_ranges(length: int, longest: int) -> list[range]:
    count = math.ceil(length / max(longest, 1))
    return [range(length * index // count, length * (index + 1) // count) for index in range(count)]


def _matching_views(cells: Tensor, part: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the same cells in a band and in a buffer: the whole blocks, and those that an edge cuts."""
    blocks = part.transpose(2, 3)
    for top, rows, height in _spans(cells.shape[1]):
        for left, columns, width in _spans(cells.shape[2]):
            in_map = cells.narrow(1, _SIDE * top, rows * height).narrow(2, _SIDE * left, columns * width)
            in_buffer = blocks[:, top : top + rows, :height, left : left + columns, :width]
            yield in_map.unflatten(2, (columns, width)).unflatten(1, (rows, height)), in_buffer


def _spans(length: int) -> list[tuple[int, int, int]]:
    """Return the first block, the number of blocks and the cells in each, for the whole ones and the last."""
    whole, rest = divmod(length, _SIDE)
    return [span for span in ((0, whole, _SIDE), (whole, 1, rest)) if span[1] and span[2]]
