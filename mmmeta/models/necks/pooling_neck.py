"""A classifier's neck for few images: what several stages found anywhere in the image."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmmeta.registry import MODELS


@MODELS.register_module()
class PoolingNeck(nn.Module):
    """It gives the mean and the maximum of each channel, standardised, so `2 * sum(in_channels)` values.

    The last stage is tied to ImageNet's classes, and the one before it carries over better. The maximum keeps
    a small detail that the mean would drown.
    """

    def __init__(self, in_channels: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(2 * sum(in_channels), affine=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor]:
        means = [stage.mean((2, 3)) for stage in features]
        maxima = [stage.amax((2, 3)) for stage in features]
        pooled = torch.cat([*means, *maxima], 1)
        if self.training and len(pooled) > 1:  # one image has no spread
            standardised = self.norm(pooled)
        else:  # written out, since ONNX's exporter cannot tell a transformer's width
            spread = (self.norm.get_buffer("running_var") + self.norm.eps).sqrt()
            standardised = (pooled - self.norm.get_buffer("running_mean")) / spread
        return (self.dropout(standardised),)
