"""How kernels are declared, and how a map is shared among their programs."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
from torch import Tensor

MOST_PARTS = 1024  # programs that share one sample
_PROGRAMS = 2048  # a few for each of a large GPU's processors
_TILE_ELEMENTS = 2048


def kernel(function: Callable[..., None]) -> Any:
    """Compile for the CONSTANTS and the Pointers' alignment, never for a lower_case argument's value.

    So one binary serves every image size.
    """
    varying = [name for name in inspect.signature(function).parameters if name.islower()]
    return triton.jit(function, do_not_specialize=varying)


class Grid:
    """Programs by (channels, pixels, sample). Each strides through its sample in tiles of ROWS x LANES."""

    def __init__(self, like: Tensor) -> None:
        self.samples, channels, self.height, self.width = like.shape
        self.pixels = self.height * self.width
        self.device = like.device
        lanes = 64 if channels % 64 == 0 else 32
        rows = _TILE_ELEMENTS // lanes
        across = -(-channels // lanes)
        wanted = min(_PROGRAMS // self.samples, MOST_PARTS) // across
        self.down = max(1, min(wanted, -(-self.pixels // rows)))
        self.parts = across * self.down
        self.programs = (across, self.down, self.samples)
        self.tile = (channels, rows, lanes)

    def new_map(self, dtype: torch.dtype) -> Tensor:
        shape = (self.samples, self.tile[0], self.height, self.width)
        return torch.empty(shape, dtype=dtype, device=self.device, memory_format=torch.channels_last)

    def new_rows(self, width: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(self.samples * self.pixels, width, dtype=dtype, device=self.device)

    def new_parts(self) -> Tensor:
        """Return three numbers for each program of each sample."""
        return torch.empty(self.samples, 3, self.parts, dtype=torch.float32, device=self.device)

    def new_sums(self, *count: int) -> Tensor:
        """Allocate `count` pairs of per-channel gradients, to be summed over the third axis from last."""
        shape = (*count, self.samples * self.down, 2, self.tile[0])
        return torch.empty(shape, dtype=torch.float32, device=self.device)
