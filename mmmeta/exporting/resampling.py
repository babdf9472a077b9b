"""Antialiased bicubic resizing for a traced graph. timm fits a transformer's positions to each input so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = -0.5  # Keys' constant, as torch has it when it antialiases


@contextmanager
def resampling_by_products() -> Iterator[None]:
    """Have that resizing traced as two matrix products, since opset 17 has no operator for it."""
    usual = F.interpolate

    def interpolate(x: Tensor, size: Any = None, *arguments: Any, **options: Any) -> Tensor:
        if options.get("antialias") and options.get("mode") == "bicubic":
            return bicubic(x, size)
        return usual(x, size, *arguments, **options)

    with patch.object(F, "interpolate", interpolate):
        yield


def bicubic(x: Tensor, size: Sequence[Any]) -> Tensor:
    rows, columns = (_weights(int(old), new) for old, new in zip(x.shape[2:], size, strict=True))
    return rows @ x @ columns.T


def _weights(old: int, new: Any) -> Tensor:
    """Return the new x old weights along one axis. While tracing, `new` is a tensor."""
    positions = torch.arange(new).float()
    step = old / torch.ones_like(positions).sum()
    centres = (positions + 0.5) * step
    distance = ((torch.arange(old) + 0.5 - centres[:, None]) / step.clamp(min=1)).abs()
    near = ((_SHARPNESS + 2) * distance - (_SHARPNESS + 3)) * distance.square() + 1
    far = _SHARPNESS * (((distance - 5) * distance + 8) * distance - 4)
    weights = torch.where(distance < 1, near, far * (distance < 2))
    return weights / weights.sum(1, keepdim=True)
