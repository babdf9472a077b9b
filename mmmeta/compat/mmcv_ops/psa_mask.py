"""PSANet's op: each pixel's mask around itself becomes its row in a table of all pixels by all pixels."""

import torch
from torch import Tensor

_DISTRIBUTE = 1  # the other kind, 0, collects: its table is the transpose


def _locations(
    height: int, width: int, h_mask: int, w_mask: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return, for each pair of pixels, the mask's channel that lies there, and whether any does."""
    pixel = torch.arange(height * width, device=device)
    rows = pixel[:, None] // width - pixel // width + (h_mask - 1) // 2
    columns = pixel[:, None] % width - pixel % width + (w_mask - 1) // 2
    inside = (rows >= 0) & (rows < h_mask) & (columns >= 0) & (columns < w_mask)
    return (rows * w_mask + columns) * inside, inside


def psamask_forward(masks: Tensor, output: Tensor, psa_type: int, h_mask: int, w_mask: int, **_: int) -> None:
    channel, inside = _locations(masks.shape[2], masks.shape[3], h_mask, w_mask, masks.device)
    table = masks.flatten(2).gather(1, channel.expand(len(masks), -1, -1)).masked_fill_(~inside, 0)
    output.copy_((table.mT if psa_type == _DISTRIBUTE else table).reshape(output.shape))


def psamask_backward(
    grad: Tensor, grad_masks: Tensor, psa_type: int, h_mask: int, w_mask: int, **_: int
) -> None:
    channel, inside = _locations(grad.shape[2], grad.shape[3], h_mask, w_mask, grad.device)
    table = grad.flatten(2).mT if psa_type == _DISTRIBUTE else grad.flatten(2)
    grad_masks.flatten(2).scatter_add_(1, channel.expand(len(grad), -1, -1), table.masked_fill(~inside, 0))
