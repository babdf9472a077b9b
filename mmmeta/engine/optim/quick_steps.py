"""An optimiser's step in few launches and with no wait."""

from typing import Any

import torch
from mmengine.optim import OptimWrapper

from mmmeta.engine.optim.muon import Muon


def speed_up_steps(wrapper: Any) -> None:
    if not isinstance(wrapper, OptimWrapper) or not hasattr(wrapper, "optimizer"):
        return
    if type(wrapper.optimizer) in (torch.optim.AdamW, torch.optim.SGD, Muon):
        _step_equal_groups_together(wrapper.optimizer)
    if getattr(wrapper, "grad_name", None) == "grad_norm":
        # MMEngine reads a norm that is returned to it at once.
        clip = wrapper.clip_func
        hub = wrapper.message_hub
        wrapper.clip_func = lambda *args, **kwargs: hub.update_scalar(
            "train/grad_norm", clip(*args, **kwargs)
        )


def _step_equal_groups_together(optimizer: torch.optim.Optimizer) -> None:
    """Step as one the groups that a `paramwise_cfg` makes of each tensor. Checkpoints keep those."""
    apart: list[list[dict[str, Any]]] = []

    def merge(*_: Any) -> None:
        merged: dict[str, dict[str, Any]] = {}
        for group in optimizer.param_groups:
            settings = {**group, "params": []}
            merged.setdefault(repr(settings), settings)["params"] += group["params"]
        apart.append(optimizer.param_groups)
        optimizer.param_groups = list(merged.values())

    def restore(*_: Any) -> None:
        optimizer.param_groups = apart.pop()

    if len(optimizer.param_groups) > 1:
        optimizer.register_step_pre_hook(merge)
        optimizer.register_step_post_hook(restore)
