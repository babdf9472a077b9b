"""--amp: 16 bits for the networks, and float32 for what the frameworks do with boxes and losses."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.utils import apply_to
from torch import Tensor, nn

from mmmeta.ops.devices import is_ampere_or_later
from mmmeta.ops.precision import autocast_dtype, without_autocast
from mmmeta.registry import stock_class
from mmmeta.utils.packages import package_of
from mmmeta.utils.replacing import replaced

# Heads whose `forward` is only layers. Others may decode boxes there, or call an op that lacks 16 bits.
_NETWORKS = {
    "mmdet": {"RetinaHead", "RPNHead", "Shared2FCBBoxHead", "FCNMaskHead"},
    "mmseg": {"FPNHead", "UPerHead", "FCNHead"},
    "mmmeta": {"NearRTMDetHead", "PrototypeMaskHead", "TopDownHead"},
}


def amp_dtype() -> torch.dtype:
    """Choose bfloat16 wherever it exists, since it needs no loss scale."""
    if is_ampere_or_later(torch.device(get_device())):
        return torch.bfloat16
    return torch.float16


def _is_network(module: nn.Module) -> bool:
    module_class = stock_class(module)
    return module_class.__name__ in _NETWORKS.get(package_of(module_class), ())


@contextmanager
def mixed_precision(model: Any, dtype: torch.dtype, with_heads: bool) -> Iterator[None]:
    """Run the backbone and neck under autocast, and `with_heads` those heads that are known to bear it."""
    children = model.named_children()
    parts = [part for name, part in children if name not in ("backbone", "neck", "data_preprocessor")]
    heads = [module for part in parts for module in part.modules() if with_heads and _is_network(module)]

    def under_autocast(function: Callable[..., Any], widen: bool) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            with torch.autocast(get_device(), dtype):
                outputs = function(*args, **kwargs)
            if widen:
                return apply_to(outputs, torch.is_tensor, Tensor.float)
            return outputs

        return run

    heads_take_features = bool(parts) and all(part in heads for part in parts)
    padded = _padded_convolutions(model) if get_device() == "cpu" and model.training else []
    with ExitStack() as changes:
        extract_feat = under_autocast(model.extract_feat, widen=not heads_take_features)
        changes.enter_context(replaced(model, "extract_feat", extract_feat))
        for head in heads:
            # Our own losses take 16 bits, which saves a pass over the largest tensors. An RPN's outputs also
            # become proposals, which only our loss for the whole model decodes in float32.
            readers = (model,) if head is getattr(model, "rpn_head", None) else (model, head)
            has_fast_loss = any(getattr(module, "has_fast_loss", False) for module in readers)
            forward = under_autocast(head.forward, widen=not (has_fast_loss and model.training))
            changes.enter_context(replaced(head, "forward", forward))
        for convolution in padded:
            changes.enter_context(
                replaced(convolution, "_conv_forward", partial(_convolve_safely, convolution))
            )
        yield


def _padded_convolutions(model: nn.Module) -> list[nn.Conv2d]:
    convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    return [module for module in convolutions if module.padding not in ((0, 0), "valid")]


def _convolve_safely(module: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve without oneDNN's bfloat16 garbage in the gradient of a filter twice as wide as the map."""
    convolve = partial(type(module)._conv_forward, module)
    dtype = autocast_dtype(x)
    reach = max(module.kernel_size) // 2 * max(module.dilation)
    if dtype is None or min(x.shape[-2:]) > reach:
        return convolve(x, weight, bias)
    with without_autocast(x):
        return convolve(x.to(weight.dtype), weight, bias).to(dtype)
