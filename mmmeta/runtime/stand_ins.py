"""Put the code of `mmmeta.hosts` in place of the hosts' own, wherever it covers a part's settings."""

from typing import Any

from torch import nn

from mmmeta.hosts.preprocessing import Preprocess


def use_stand_ins(model: nn.Module) -> None:
    for module in model.modules():
        for method, stand_in in _candidates(module):
            if method not in vars(module) and stand_in.covers(module):
                vars(module)[method] = stand_in(module)


def _candidates(module: nn.Module) -> list[tuple[str, Any]]:
    """Only the model's own host is imported; the other may be absent."""
    host = type(module).__module__.partition(".")[0]
    if host == "mmdet":
        from mmmeta.hosts.anchor_heads import RetinaLoss, RpnLoss
        from mmmeta.hosts.two_stage import TwoStageLoss

        losses = [("loss_by_feat", RetinaLoss), ("loss_by_feat", RpnLoss), ("loss", TwoStageLoss)]
        return [*losses, ("forward", Preprocess)]
    if host == "mmseg":
        from mmmeta.hosts.decode_heads import DecodeLoss

        return [("loss_by_feat", DecodeLoss), ("forward", Preprocess)]
    return []
