"""Read checkpoints, building only tensors and inert objects."""

import re
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.utils import digit_version
from safetensors.torch import load_file
from torch import Tensor

from mmmeta.utils.errors import UserError
from mmmeta.weights.described import description_in, origin_in
from mmmeta.weights.old_torch import load_listed

StateDict = dict[str, Tensor]

_SAFE_LOADING_IS_DEFAULT = digit_version(torch.__version__) >= digit_version("2.6.0rc0")
# Before this, a crafted file could still run code: CVE-2025-32434 and CVE-2026-24747.
LOADING_IS_SAFE = digit_version(torch.__version__) >= digit_version("2.10.0rc0")


class _OneCycle:
    """It stands in for the scheduler whose saved state names one of its own methods."""


def _trainer_state() -> dict[str, Any]:
    """Return the inert objects that trainers save, by the names that pickles give them."""
    classes = [Namespace, HistoryBuffer, np.ndarray, np.dtype]
    allowed: dict[str, Any] = {f"{item.__module__}.{item.__name__}": item for item in classes}
    allowed |= {f"{module}.getattr": _history_statistic for module in ("builtins", "__builtin__")}
    allowed["mmengine.optim.scheduler.param_scheduler.OneCycleParamScheduler"] = _OneCycle
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # numpy 1 and 2
        allowed[f"{module}._reconstruct"] = np.empty(0).__reduce__()[0]
        allowed[f"{module}.scalar"] = np.float64(0).__reduce__()[0]
    return allowed


def allow_trainer_state() -> AbstractContextManager[Any]:
    """Have torch's safe loading also take the inert objects that trainers save, while this is open."""
    if not _SAFE_LOADING_IS_DEFAULT:  # older versions cannot allow an object under another name
        return nullcontext()
    allowed: list[Any] = [(item, name) for name, item in _trainer_state().items()]
    allowed += {type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}
    # Leaving the context removes its entries, even those that the caller had allowed before.
    already = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([entry for entry in allowed if entry not in already])


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stand in for `getattr`, which MMEngine's logs are pickled with and which could reach anything."""
    if owner is _OneCycle:
        return _OneCycle
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise UserError(f"the checkpoint asks for the attribute {name!r}, which is not allowed")
    return getattr(HistoryBuffer, name)


def read_checkpoint(path: Path, shown_as: str | None = None) -> dict[str, Any]:
    name = shown_as or path
    if path.suffix == ".onnx":
        raise UserError(f"{name} cannot give weights. Use its run, or export that as a .safetensors file.")
    try:
        if path.suffix == ".safetensors":
            return read_safetensors(path)
        with allow_trainer_state():
            if _SAFE_LOADING_IS_DEFAULT:
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            else:
                checkpoint = load_listed(path, _trainer_state())
    except PermissionError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from error
    except Exception as error:  # a damaged pickle can raise nearly any type
        refused = re.search(r"GLOBAL (\S+)", str(error))
        if refused:
            cause = f"it holds a {refused[1]}, and loading that could run code. Save its tensors alone"
        else:
            cause = "it is cut off, damaged or another kind of file. Fetch or save it again"
        raise UserError(f"{name} is not a checkpoint that can be loaded: {cause}.") from error
    if not isinstance(checkpoint, dict):
        raise UserError(f"{name} holds a {type(checkpoint).__name__}, not a dict of weights.")
    return checkpoint


def read_safetensors(path: Path) -> dict[str, Any]:
    """Return bare tensors, or a checkpoint with a meta if the file says what they are."""
    tensors = dict(load_file(path))
    described = description_in(path) or origin_in(path)
    if not described:
        return tensors
    meta = {"dataset_meta": described.get("data"), "settings_in_file": {"model": described.get("model")}}
    return {"state_dict": tensors, "meta": meta}


def tensors_in(checkpoint: Mapping[str, Any], name: object) -> StateDict:
    """Return the state dict, whether it is bare or under a trainer's key."""
    state = next((checkpoint[key] for key in ("state_dict", "model") if key in checkpoint), checkpoint)
    if not (
        isinstance(state, Mapping)
        and state
        and all(isinstance(key, str) and isinstance(value, Tensor) for key, value in state.items())
    ):
        raise UserError(f"{name} holds no state dict: expected tensors, bare or under state_dict or model.")
    return dict(state)
