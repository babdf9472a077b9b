"""Which published models a set of tensors belongs to."""

from functools import cache

import torch

from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.models.backbones.variants import ARCHS
from mmmeta.weights.files import StateDict
from mmmeta.weights.keys import STEM, backbone_part, output_norm_of


def names_that_fit(state: StateDict) -> list[str]:
    """Return the models that `state`, in our names, may be. Mixers with no weights give equal shapes."""
    shapes = {key: value.shape for key, value in backbone_part(state).items() if not output_norm_of(key)}
    if len(shapes.get(STEM, ())) != 4:
        return []
    width, in_channels = shapes[STEM][:2]
    blocks = len({tuple(key.split(".")[:4]) for key in shapes if ".blocks." in key})
    likely = [name for name, arch in ARCHS.items() if (arch.widths[0], sum(arch.depths)) == (width, blocks)]
    return [name for name in likely if in_channels and _shapes(name, in_channels) == shapes]


@cache
def _shapes(name: str, in_channels: int) -> dict[str, torch.Size]:
    with torch.device("meta"):
        model = Skeleton(ARCHS[name], in_channels=in_channels, out_norm=False)
    return {key: value.shape for key, value in model.state_dict().items()}
