"""A frozen backbone's features of each whole image, computed once."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from mmmeta.datasets.transforms.random_windows import PIECES, Piece

Forward = Callable[[Tensor], Sequence[Tensor]]

MOST_BYTES = 3e9  # a plan stays below this; beyond it, features are computed again at each use


class FeatureCache:
    """Images are taken one at a time, so that their features do not depend on the run's history."""

    def __init__(self) -> None:
        self.kept: dict[Hashable, list[Tensor]] = {}
        self.widths: dict[int, int] = {}  # of the whole images, in pixels
        self.free_bytes = MOST_BYTES

    def of_whole_images(self, forward: Forward, dtype: torch.dtype) -> Forward:
        """Return a `forward` that knows an image again by its pixels, and keeps its features in `dtype`."""

        def remembered(images: Tensor) -> Sequence[Tensor]:
            of_each = []
            for image in images.split(1):
                content = hashlib.sha256(image.contiguous().numpy(force=True)).digest()
                of_each.append(self._get((content, image.shape, dtype), partial(forward, image), dtype))
            return tuple(torch.cat(level).to(images.dtype) for level in zip(*of_each, strict=True))

        return remembered

    def of_pieces(
        self, forward: Forward, prepare: Callable[[int], Tensor], samples: Sequence[Any]
    ) -> Forward:
        """Return a `forward` for these samples, in their order. `prepare` gives a whole image's input."""
        remaining = iter(samples)  # --accumulate takes a batch in several passes

        def assembled(images: Tensor) -> Sequence[Tensor]:
            of_each = [
                self._assembled(forward, prepare, sample, images) for sample in islice(remaining, len(images))
            ]
            return tuple(torch.stack(level).permute(0, 3, 1, 2) for level in zip(*of_each, strict=True))

        return assembled

    def of_an_image(
        self, forward: Forward, prepare: Callable[[int], Tensor], index: int, is_mirrored: bool
    ) -> list[Tensor]:
        """Return rows x columns x channels for each level. A mirror image's are turned back."""

        def compute() -> Sequence[Tensor]:
            image = prepare(index)
            self.widths[index] = image.shape[3]
            levels = [level.flip(3) for level in forward(image.flip(3))] if is_mirrored else forward(image)
            return [level[0].permute(1, 2, 0).contiguous() for level in levels]

        return self._get((index, is_mirrored), compute, torch.bfloat16)

    def _assembled(
        self, forward: Forward, prepare: Callable[[int], Tensor], sample: Any, images: Tensor
    ) -> list[Tensor]:
        is_mirrored = bool(sample.get("flip"))
        canvases: list[Tensor] = []
        for piece in sample.get(PIECES):
            levels = self.of_an_image(forward, prepare, piece.image, is_mirrored)
            strides = [self.widths[piece.image] // level.shape[1] for level in levels]
            canvases = canvases or [
                images.new_zeros(images.shape[2] // stride, images.shape[3] // stride, level.shape[2])
                for level, stride in zip(levels, strides, strict=True)
            ]
            for canvas, level, stride in zip(canvases, levels, strides, strict=True):
                _paste(canvas, level, piece, stride)
        for canvas, stride in zip(canvases, strides, strict=True) if is_mirrored else ():
            unpadded = canvas[:, : sample.img_shape[1] // stride]
            unpadded.copy_(unpadded.flip(1))
        return canvases

    def _get(
        self, key: Hashable, compute: Callable[[], Sequence[Tensor]], dtype: torch.dtype
    ) -> list[Tensor]:
        if key in self.kept:
            return self.kept[key]
        features = [level.to(dtype) for level in compute()]
        needed_bytes = sum(level.numel() * level.element_size() for level in features)
        if needed_bytes <= self.free_bytes:
            self.kept[key] = features
            self.free_bytes -= needed_bytes
        return features


def _paste(canvas: Tensor, level: Tensor, piece: Piece, stride: int) -> None:
    """Copy a piece's cells. Those that lie outside its image stay zero."""
    source = []
    target = []
    for axis in (1, 0):  # rows, then columns
        corner, start, length = (pair[axis] // stride for pair in (piece.corner, piece.target, piece.size))
        first = max(corner, 0)
        end = max(min(corner + length, level.shape[1 - axis]), first)
        source.append(slice(first, end))
        target.append(slice(start + first - corner, start + end - corner))
    canvas[tuple(target)] = level[tuple(source)]
