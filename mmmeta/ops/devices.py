"""What the ops ask about a tensor's device."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

_posing = False


def is_supported(device: torch.device) -> bool:
    """Say whether we have fast forms for a device. Any other, such as Apple's MPS, runs the plain twins."""
    return device.type in ("cpu", "cuda", "meta")


def on_cpu(x: Tensor) -> bool:
    """Say whether to take a CPU's route, with small tiles and branches on values. GPUs lose by both."""
    return x.device.type == "cpu" and not _posing


@contextmanager
def cpu_as_gpu() -> Iterator[None]:
    """Have CPU tensors take a GPU's route, so that it can be counted and tested with no GPU."""
    global _posing
    before = _posing
    _posing = True
    try:
        yield
    finally:
        _posing = before


@cache
def is_ampere_or_later(device: torch.device) -> bool:
    """Say whether a card has bfloat16 and TF32, and tensor cores that Triton uses: capability 8.0 on."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether it multiplies in bfloat16 itself. Elsewhere that type is emulated, and slower."""
    if device.type == "cuda":
        return is_ampere_or_later(device)
    check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # from torch 2.5 on
    return device.type == "cpu" and check is not None and check()


def send(values: object, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Put Python's or NumPy's values on a device. `torch.tensor(..., device=...)` would wait for it."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return (tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor).to(
        device, non_blocking=True
    )
