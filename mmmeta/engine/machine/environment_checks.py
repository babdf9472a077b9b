"""What `mmmeta doctor` tries. Each check returns what it found, or raises."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch
from mmengine.device import get_device

from mmmeta.compat.mmcv_ext import is_supplied
from mmmeta.engine.machine.backbone_path import describe_path
from mmmeta.engine.machine.fitting import describe_device
from mmmeta.models import PoolFormer
from mmmeta.ops.self_test import missing_build_tool
from mmmeta.utils.errors import UserError
from mmmeta.weights.files import LOADING_IS_SAFE


def _version(package: str, *modules: str) -> str:
    for module in modules:
        import_module(f"{package}.{module}")
    return str(import_module(package).__version__)


def _checkpoints() -> str:
    if LOADING_IS_SAFE:
        return "loaded without running their code"
    return "before torch 2.10, a crafted .pth file can run code: open only trusted ones, or safetensors"


def _compiler() -> str:
    if get_device() != "cuda":
        return "not needed with no GPU"
    missing = missing_build_tool()
    if missing:
        raise UserError(f"{missing}. Until then, the GPU runs slower torch ops")
    return "gcc or clang, and Python.h, for Triton"


def _path() -> str:
    """Name the backbone's path. On a GPU, this compiles one stage's kernels and checks them."""
    return describe_path(PoolFormer(out_indices=[0]).to(get_device()), amp=None, training=True)


def _ops() -> str:
    """Run the two ops that every detector needs, on inputs whose answers are known."""
    ops = import_module("mmcv.ops")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    boxes = torch.tensor([[1.0, 1, 5, 5], [1, 1, 5, 6]], device=device)
    _, kept = ops.nms(boxes, torch.tensor([0.1, 0.9], device=device), 0.5)
    pooled = ops.roi_align(torch.ones(1, 1, 8, 8, device=device), torch.nn.functional.pad(boxes, (1, 0)), 2)
    if kept.tolist() != [1] or not torch.allclose(pooled, torch.ones_like(pooled)):
        raise RuntimeError("NMS or RoIAlign gave a wrong answer")
    return "supplied from torchvision" if is_supplied() else "compiled"


CHECKS: dict[str, Callable[[], str]] = {
    **{name: partial(_version, name) for name in ("torch", "torchvision", "mmengine", "mmcv")},
    **{name: partial(_version, name, "models", "datasets", "evaluation") for name in ("mmdet", "mmseg")},
    "device": describe_device,
    "mmcv ops": _ops,
    "checkpoints": _checkpoints,
    "compiler": _compiler,
    "backbone path": _path,
}
