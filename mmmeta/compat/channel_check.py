"""Fault: the hosts never compare a neck with its backbone, so a mismatch fails deep inside a convolution."""

from types import ModuleType

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from mmmeta.errors import UserError


def _check(model: nn.Module, name: str, part: nn.Module | None) -> None:
    if name not in ("neck", "decode_head", "auxiliary_head") or part is None:
        return
    backbone = model._modules.get("backbone")
    # A model of the user's own may put anything between the two.
    if not (_is_from(backbone, "mmmeta.") and _is_from(model, "mmdet.", "mmseg.")):
        return
    if name != "neck" and model._modules.get("neck") is not None:
        return
    part = part[0] if isinstance(part, nn.Sequential) else part
    channels, taken = getattr(backbone, "out_channels"), getattr(part, "in_channels", None)  # noqa: B009
    if isinstance(indices := getattr(part, "in_index", None), list | tuple):
        if not all(-len(channels) <= index < len(channels) for index in indices):
            return
        channels = [channels[index] for index in indices]
    if isinstance(taken, list | tuple) and _is_from(part, "mmdet.", "mmseg."):
        unused = getattr(part, "start_level", 0)
        fits = len(taken) == len(channels) and list(taken[unused:]) == channels[unused:]
        if not fits and list(taken) != channels[::-1]:  # YOLOv3's neck lists them from the top
            raise UserError(
                f"the {name} takes {list(taken)} channels, which is not what the backbone gives. "
                f"Set model.{name}.in_channels={channels}."
            )


def _is_from(module: nn.Module | None, *packages: str) -> bool:
    return type(module).__module__.startswith(packages)


def repair(skeleton: ModuleType) -> None:
    register_module_module_registration_hook(_check)
