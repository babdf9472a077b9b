"""What --backbone timm/NAME needs to know of a model."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import torch

from mmmeta.utils.errors import UserError, suggestion

PREFIX = "timm/"

_PROBE_SHAPE = (96, 160)


class TimmModel(NamedTuple):
    arch: str
    channels: list[int]
    strides: list[int]
    normalisation: dict[str, list[float]]
    parameters: int


def find_timm_model(name: str) -> TimmModel:
    if find_spec("timm") is None:
        raise UserError(f"--backbone {name} needs timm: pip install timm")
    import timm

    tagged = name.removeprefix(PREFIX)
    if not tagged.replace(".", "_").replace("-", "_").isidentifier() or not timm.is_model(tagged):
        raise UserError(f"timm has no model {tagged!r}.{suggestion(tagged, timm.list_models())}")
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            net: Any = timm.create_model(tagged, features_only=True).eval()
            net(torch.zeros(1, 3, *_PROBE_SHAPE))
    except (RuntimeError, AssertionError, AttributeError, NotImplementedError) as error:
        raise UserError(f"{name} cannot give features for images of any size: {error}") from error
    stats = {key: [round(255 * value, 3) for value in net.pretrained_cfg[key]] for key in ("mean", "std")}
    parameters = sum(weight.numel() for weight in net.parameters())
    return TimmModel(
        tagged.partition(".")[0], net.feature_info.channels(), net.feature_info.reduction(), stats, parameters
    )
