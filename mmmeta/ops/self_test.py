"""A Triton kernel may run only after it has matched its plain twin, in this process and on this device."""

import logging
import os
import shutil
import sysconfig
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from mmmeta.ops.devices import on_cpu
from mmmeta.utils.errors import SlowPathWarning

Op = Callable[..., Tensor]

_MOST_SAMPLES = 65_535  # a grid's last axis
_MOST_PIXELS = 2**30  # a pixel's number has 32 bits
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 6e-2}
_PATIENCE = 2.0  # seconds for which a check may take its time in silence

LOGGER = logging.getLogger(__name__)  # commands show its lines on the console
LOGGER.setLevel(logging.INFO)

_verdicts: dict[Hashable, bool] = {}
_fault: str | None = None


def is_candidate(x: Tensor) -> bool:
    """Check quickly whether a kernel could take `x`. CPU tensors qualify in Triton's interpreter."""
    if isinstance(x, FakeTensor):  # nothing to launch on, except to count launches
        wanted = x.is_cpu and not on_cpu(x) and find_spec("triton") is not None
    else:
        wanted = x.is_cuda or (x.is_cpu and os.environ.get("TRITON_INTERPRET") == "1")
    return (
        wanted
        and not is_switched_off()
        and x.dtype in _TOLERANCES
        and 0 < len(x) <= _MOST_SAMPLES
        and 0 < x.shape[2] * x.shape[3] <= _MOST_PIXELS
    )


def is_switched_off() -> bool:
    return os.environ.get("MMMETA_KERNELS") == "0"


def fault() -> str | None:
    """Say why the kernels were given up, if they were."""
    return _fault


def passes(x: Tensor, check: Callable[..., None], *settings: Hashable) -> bool:
    """Say whether `check(x.device, x.dtype, *settings)` passes. It runs once for each set of arguments.

    The settings are those that the kernels are compiled for, so what was checked is what then runs. After
    one failure, no further kernel is trusted; those that passed stay, as a recomputed block must not change.
    """
    if isinstance(x, FakeTensor):
        return True
    key = (check, x.device, x.dtype, *settings)
    if key not in _verdicts:
        _verdicts[key] = _fault is None and _attempt(check, *key[1:])
    return _verdicts[key]


def _attempt(check: Callable[..., None], *arguments: Hashable) -> bool:
    global _fault

    def isolated() -> None:
        with torch.autograd.set_multithreading_enabled(False):  # the caller may be autograd's own thread
            check(*arguments)

    try:
        # A new thread is outside the caller's autocast, inference mode, checkpointing and profilers.
        with ThreadPoolExecutor(1) as pool:
            checking = pool.submit(isolated)
            if not wait([checking], _PATIENCE).done:
                LOGGER.info(
                    f"Preparing Triton kernels, set {len(_verdicts) + 1}. The first run on a GPU compiles "
                    "about ten sets, and later runs reuse them."
                )
            checking.result()
    except torch.cuda.OutOfMemoryError:
        raise
    except Exception as error:  # a compiler can raise anything
        _fault = _cause(error)
        message = f"mmmeta's Triton kernels are off, and slower torch ops run in their place: {_fault}."
        warnings.warn(message, SlowPathWarning, stacklevel=2)
    return _fault is None


class Mismatch(Exception):
    pass


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "triton":
        return "Triton is not installed"
    if isinstance(error, Mismatch):
        return str(error)
    missing = missing_build_tool()
    if missing:
        return missing
    last_line = str(error).strip().rpartition("\n")[2][:300].rstrip(".")
    return f"Triton cannot compile or launch them ({type(error).__name__}: {last_line})"


def missing_build_tool() -> str | None:
    """Name what Triton would lack to build its small launcher in C on the user's machine."""
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "Triton needs a C compiler: install gcc, as with `apt install gcc`, or name one in CC"
    # Debian's own scheme points at /usr/local, and Triton looks where the headers are.
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").is_file():
        return "Triton needs Python's header files: install them, as with `apt install python3-dev`"
    return None


def noise(*shapes: Sequence[int]) -> list[Tensor]:
    """Return inputs for a check. They leave the run's random numbers alone."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(*shape, generator=generator, dtype=torch.float32, device="cpu") for shape in shapes]


def compare(
    name: str,
    fast: Op,
    twin: Op,
    inputs: Sequence[Tensor],
    device: torch.device,
    coarsest: torch.dtype,
    backward: bool = True,
) -> None:
    """Raise unless `fast` on the device agrees with `twin` in float32 on the CPU."""

    def results(op: Op, tensors: list[Tensor]) -> list[Tensor]:
        output = op(*(tensor.requires_grad_(backward) for tensor in tensors))
        upstream = noise((output.numel(),))[0].view(output.shape).to(output)
        grads = torch.autograd.grad(output, tensors, upstream) if backward else ()
        return [item.detach().cpu().float() for item in (output, *grads)]

    wanted = results(twin, [tensor.to(torch.float32, copy=True) for tensor in inputs])
    computed = results(fast, [tensor.to(device, copy=True) for tensor in inputs])
    for index, (ours, theirs) in enumerate(zip(computed, wanted, strict=True)):
        # The floor is for gradients that are zero but for rounding.
        error = float((ours - theirs).norm() / theirs.norm().clamp(min=0.1))
        if not error <= _TOLERANCES[coarsest]:
            what = "gradient" if index else "output"
            raise Mismatch(f"the {what} of {name} differs from the plain twin's by {error:.2g}")


def coarsest(*dtypes: torch.dtype) -> torch.dtype:
    return max(dtypes, key=_TOLERANCES.__getitem__)
