"""What lies between a backbone's last map and a classifier's linear layer."""

from collections.abc import Callable

from torch import Tensor, nn

from mmmeta.models.backbones.arch import changed
from mmmeta.models.backbones.norms import init_normal
from mmmeta.models.backbones.variants import find_arch
from mmmeta.registry import MODELS


@MODELS.register_module()
class ClassifierNeck(nn.Module):
    """The authors' final norm, pooling and, for ConvFormer and CAFormer, hidden layer.

    `arch` is a backbone's full name. `in_channels` and `norm` follow a backbone that changes them.
    """

    def __init__(
        self, arch: str, in_channels: int | None = None, norm: str | None = None, dropout: float = 0.0
    ) -> None:
        super().__init__()
        row = changed(find_arch(arch), {"norm": norm} if norm else {})
        self.kind = row.head
        self.in_channels = in_channels or row.widths[-1]
        width = self.in_channels
        self.norm = row.norm.build(width) if self.kind == "norm_first" else nn.LayerNorm(width, eps=1e-6)
        if self.kind == "mlp":
            self.fc = nn.Linear(width, 4 * width)
            self.hidden_norm = nn.LayerNorm(4 * width)
            init_normal(self.fc)
        self.dropout = nn.Dropout(dropout)
        self.out_channels = 4 * width if self.kind == "mlp" else width

    def forward(self, features: tuple[Tensor, ...]) -> tuple[Tensor]:
        return (self.features(features[-1], lambda x: x.mean((2, 3), keepdim=True)).flatten(1),)

    def features(self, x: Tensor, pool: Callable[[Tensor], Tensor]) -> Tensor:
        """Map NCHW to NCHW, whatever size `pool` leaves."""
        if self.kind == "norm_first":
            return self.dropout(pool(self.norm(x)))
        x = self.norm(pool(x).permute(0, 2, 3, 1))
        if self.kind == "mlp":
            x = self.hidden_norm(self.fc(x).relu().square())
        return self.dropout(x).permute(0, 3, 1, 2)
