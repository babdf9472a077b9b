"""Check that this environment can train, and say what to do if it cannot."""

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch
from mmengine.device import get_device

from mmmeta.cli.console import describe_device, new_console, table
from mmmeta.compat.mmcv_ext import is_supplied
from mmmeta.engine.host_output import capture_host_output
from mmmeta.errors import UserError
from mmmeta.models import PoolFormer
from mmmeta.runtime.paths import describe_path
from mmmeta.version import __version__
from mmmeta.weights.sources import cache_folder


def add_arguments(parser: ArgumentParser) -> None:
    """This command takes none."""


def run(args: Namespace) -> None:
    console = new_console()
    checks: dict[str, Callable[[], str]] = {
        **{name: partial(_version, name) for name in ("torch", "torchvision", "mmengine", "mmcv")},
        **{name: partial(_version, name, "models", "datasets", "evaluation") for name in ("mmdet", "mmseg")},
        "device": describe_device,
        "mmcv ops": _ops,
        "backbone path": _path,
    }
    rows, failed = [("mmmeta", __version__), ("python", platform.python_version())], []
    with capture_host_output(console.print):
        for name, check in checks.items():
            try:
                rows.append((name, check()))
            except Exception as error:  # a broken install can raise anything
                rows.append((name, f"FAILED: {type(error).__name__}: {error}"))
                failed.append(name)
    console.print(table(("part", "found"), [*rows, ("weights cache", str(cache_folder()))]))
    if failed:
        raise UserError(
            f"not working: {', '.join(failed)}. With no mmcv of your own, run pip install '.[all]' in "
            "mmmeta's folder. Otherwise see docs/install.md."
        )
    console.print("Everything works.")


def _version(package: str, *modules: str) -> str:
    for module in modules:
        import_module(f"{package}.{module}")
    return str(import_module(package).__version__)


def _path() -> str:
    """On a GPU, this compiles one stage's kernels and checks them."""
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
