"""The number format of matrix products. They replace 1 x 1 convolutions, so they follow those."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmmeta.ops.devices import is_ampere_or_later

_ONE_AUTOCAST_QUERY = hasattr(torch, "get_autocast_dtype")  # from torch 2.4
# From torch 2.9. The older switches then raise if anyone has used the newer.
_CONVOLUTIONS: Any = getattr(torch.backends.cudnn, "conv", None)


class Precision(NamedTuple):
    dtype: torch.dtype
    tensor_cores: bool  # without them, cuBLAS multiplies far faster than a Triton kernel


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    if x.is_meta or x.dtype == torch.float64:
        return None
    if _ONE_AUTOCAST_QUERY:
        if torch.is_autocast_enabled(x.device.type):
            return torch.get_autocast_dtype(x.device.type)
        return None
    if x.is_cuda:
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def without_autocast(x: Tensor) -> AbstractContextManager[Any]:
    if autocast_dtype(x):
        return torch.autocast(x.device.type, enabled=False)
    return nullcontext()


def at_least_32(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.float64 else torch.float32


def widened(x: Tensor) -> Tensor:
    """Return 32 bits at least. Sums and coordinates need them, and so does torchvision on a CPU."""
    return x.to(at_least_32(x.dtype))


def cast_together(tensors: Sequence[Tensor], dtype: torch.dtype) -> Sequence[Tensor]:
    """Cast all the tensors in one launch. Autograd cannot follow it."""
    if all(tensor.dtype == dtype for tensor in tensors):
        return tensors
    copies = [torch.empty_like(tensor, dtype=dtype) for tensor in tensors]
    torch._foreach_copy_(copies, list(tensors))
    return copies


def precision_for(x: Tensor, weight_dtype: torch.dtype) -> Precision:
    dtype = autocast_dtype(x) or weight_dtype
    return Precision(
        dtype, is_ampere_or_later(x.device) and (dtype != torch.float32 or _convolutions_use_tf32())
    )


def _convolutions_use_tf32() -> bool:
    if _CONVOLUTIONS:
        return _CONVOLUTIONS.fp32_precision == "tf32"
    return bool(torch.backends.cudnn.allow_tf32)


@contextmanager
def products_as_convolutions() -> Iterator[None]:
    """Give matrix products the TF32 that torch by default gives only to a GPU's convolutions."""
    products = torch.backends.cuda.matmul
    tf32 = _convolutions_use_tf32()
    wanted: str | bool
    if _CONVOLUTIONS:
        name = "fp32_precision"
        wanted = "tf32" if tf32 else "ieee"
    else:
        name = "allow_tf32"
        wanted = tf32
    before = getattr(products, name)
    setattr(products, name, wanted)
    try:
        yield
    finally:
        setattr(products, name, before)
