"""What --backbone timm/NAME needs to know of a model."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import torch

from mmmeta.models.backbones.arch import STRIDES
from mmmeta.utils.errors import UserError, suggestion

PREFIX = "timm/"

_MODULES_OF_PLAIN_VITS = ("vision_transformer", "eva", "deit")  # DINOv3 is in eva
_PROBE_SHAPE = (96, 160)


class TimmModel(NamedTuple):
    arch: str
    channels: list[int]
    strides: list[int]
    normalisation: dict[str, list[float]]
    parameters: int
    token_width: int | None = None  # of a plain vision transformer


def find_timm_model(name: str) -> TimmModel:
    if find_spec("timm") is None:
        raise UserError(f"--backbone {name} needs timm: pip install timm")
    import timm

    tagged = name.removeprefix(PREFIX)
    if not tagged.replace(".", "_").replace("-", "_").isidentifier() or not timm.is_model(tagged):
        raise UserError(f"timm has no model {tagged!r}.{suggestion(tagged, timm.list_models())}")
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            return _as_a_plain_vit(tagged) or _as_a_pyramid(tagged)
    except (RuntimeError, AssertionError, AttributeError, NotImplementedError, TypeError) as error:
        raise UserError(f"{name} cannot give features for images of any size: {error}") from error


def _as_a_pyramid(tagged: str) -> TimmModel:
    import timm

    net: Any = timm.create_model(tagged, features_only=True).eval()
    net(torch.zeros(1, 3, *_PROBE_SHAPE))
    return _described(tagged, net, net.feature_info.channels(), net.feature_info.reduction())


def _as_a_plain_vit(tagged: str) -> TimmModel | None:
    import timm

    from mmmeta.models.backbones import timm_vit

    if not timm.models.is_model_in_modules(tagged, _MODULES_OF_PLAIN_VITS):
        return None
    with torch.device("meta"):  # the largest have billions of weights
        vit: Any = timm.create_model(tagged, dynamic_img_size=True, num_classes=0).eval()
        timm_vit.Tokens(vit, pooled=False)(torch.zeros(1, 3, *_PROBE_SHAPE))
    described = _described(tagged, vit, list(timm_vit.CHANNELS), list(STRIDES))
    return described._replace(token_width=vit.num_features)


def _described(tagged: str, net: Any, channels: list[int], strides: list[int]) -> TimmModel:
    stats = {key: [round(255 * value, 3) for value in net.pretrained_cfg[key]] for key in ("mean", "std")}
    parameters = sum(weight.numel() for weight in net.parameters())
    return TimmModel(tagged.partition(".")[0], channels, strides, stats, parameters)
