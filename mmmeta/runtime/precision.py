"""--amp: 16 bits for the networks, and float32 for what the hosts do with boxes and losses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.utils import apply_to
from torch import Tensor, nn

from mmmeta.ops.devices import is_ampere_or_later

# Heads whose `forward` is only layers. Others may decode boxes there, or call an op that lacks 16 bits.
_NETWORKS = {"RetinaHead", "RPNHead", "Shared2FCBBoxHead", "FCNMaskHead", "FPNHead", "UPerHead", "FCNHead"}


def amp_dtype() -> torch.dtype:
    """bfloat16 wherever it exists, since it needs no loss scale."""
    return torch.bfloat16 if is_ampere_or_later(torch.device(get_device())) else torch.float16


def _is_network(module: nn.Module) -> bool:
    return type(module).__name__ in _NETWORKS and type(module).__module__.startswith(("mmdet.", "mmseg."))


@contextmanager
def mixed_precision(model: Any, dtype: torch.dtype, with_heads: bool) -> Iterator[None]:
    """The backbone and neck run under autocast, and `with_heads`, those heads that are known to bear it."""
    parts = [p for name, p in model.named_children() if name not in ("backbone", "neck", "data_preprocessor")]
    heads = [module for part in parts for module in part.modules() if with_heads and _is_network(module)]

    def autocast(function: Callable[..., Any], widen: bool) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            with torch.autocast(get_device(), dtype):
                outputs = function(*args, **kwargs)
            return apply_to(outputs, torch.is_tensor, Tensor.float) if widen else outputs

        return run

    # Our own losses take 16 bits, which saves a pass over the largest maps.
    stand_ins = [vars(model).get("loss") or vars(head).get("loss_by_feat") for head in heads]
    direct = bool(parts) and all(part in heads for part in parts)
    vars(model)["extract_feat"] = autocast(model.extract_feat, widen=not direct)
    for head, stand_in in zip(heads, stand_ins, strict=True):
        vars(head)["forward"] = autocast(head.forward, widen=not (stand_in and model.training))
    try:
        yield
    finally:
        del vars(model)["extract_feat"]
        for head in heads:
            del vars(head)["forward"]
