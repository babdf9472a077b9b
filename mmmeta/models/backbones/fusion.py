"""When a fused op may stand in for the modules that it replaces. Otherwise the plain twin runs."""

from typing import TypeGuard, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from mmmeta.ops.devices import is_supported

_Module = TypeVar("_Module", bound=nn.Module)
_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling  # before torch 2.3


class Fusable:
    """A module with a fused path, which the backbone's `fused` option switches."""

    fused = True

    def may_fuse(self, x: Tensor) -> bool:
        return self.fused and is_run_eagerly(x)


def is_run_eagerly(x: Tensor) -> bool:
    """Say whether we have ops for `x`, and no compiler, exporter or torch.func needs to see the formula."""
    is_watched = _is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
    return not is_watched and is_supported(x.device)


def has_full_precision(weight: Tensor) -> bool:
    return weight.dtype in (torch.float32, torch.float64)


def is_unmodified(module: nn.Module, expected: type[_Module]) -> TypeGuard[_Module]:
    """Say whether the module's `forward` can be skipped without skipping a hook, adapter or pruning mask."""
    return type(module) is expected and not (
        "forward" in vars(module)
        or module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
    )
