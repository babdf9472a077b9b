"""The settings that belong to the machine: workers, pinned memory, precision, norms, optimiser."""

from collections.abc import Collection

import torch
from mmengine.config import Config, ConfigDict
from mmengine.device import get_device
from mmengine.utils import digit_version

from mmmeta.config.batch import global_batch, scale_absolute_learning_rates
from mmmeta.engine.machine.mixed_precision import amp_dtype
from mmmeta.engine.machine.workers import fit_workers
from mmmeta.utils.nodes import loaders, type_of, walk

# Before 2.5, it refuses the strides that cuDNN gives the gradient of a channels-last 1 x 1 convolution.
_FUSED_ADAMW_FROM = {"cuda": "2.5.0", "cpu": "2.4.0"}


def fit_to_machine(cfg: Config, pinned: Collection[str] = ()) -> dict[str, str]:
    """Set this machine's settings, except the keys in `pinned`. Return notes on the splits' loaders."""
    notes = fit_workers(cfg, {split for split in loaders(cfg) if f"{split}_dataloader.num_workers" in pinned})
    _fit_processes(cfg)
    scaling = cfg.get("auto_scale_lr") or {}
    if scaling.get("enable") and scaling.get("base_batch_size") and cfg.get("train_dataloader"):
        # MMEngine scales only the optimiser's own learning rate.
        scale_absolute_learning_rates(cfg, global_batch(cfg) / scaling["base_batch_size"])
    if get_device() != "cuda":  # a CPU would take bfloat16 for it, whose results the metrics cannot read
        for loop in walk([cfg.get("val_cfg"), cfg.get("test_cfg")]):
            loop.pop("fp16", None)
    wrapper = cfg.get("optim_wrapper")
    if wrapper:
        _fit_precision(cfg, wrapper)
        _fuse_optimiser(cfg, wrapper.get("optimizer") or {})
    return notes


def wants_speed(cfg: Config) -> bool:
    """Say whether to use our faster forms. `fused=False` asks for the plain twins throughout."""
    return bool((cfg.model.get("backbone") or {}).get("fused", True)) and get_device() in ("cpu", "cuda")


def _fit_processes(cfg: Config) -> None:
    alone = cfg.get("launcher", "none") == "none"
    on_cpu = get_device() == "cpu"
    if "device_ids" in (cfg.get("model_wrapper_cfg") or {}) and (alone or not on_cpu):
        cfg.model_wrapper_cfg = None  # format 1 may hold that of a run on several CPUs
    for norm in walk(cfg.model):
        # Both need several GPUs. MMEngine itself undoes torch's in a single process.
        if (type_of(norm) == "MMSyncBN" and (alone or on_cpu)) or (
            type_of(norm) == "SyncBN" and on_cpu and not alone
        ):
            norm.type = "BN"
    if on_cpu and not alone:
        for metric in walk([cfg.get("val_evaluator"), cfg.get("test_evaluator")]):
            if type_of(metric) in ("CocoMetric", "IoUMetric", "Accuracy"):
                metric.collect_device = "gpu"  # through the process group; "cpu" means a shared folder


def _fit_precision(cfg: Config, wrapper: ConfigDict) -> None:
    """Choose the type for --amp. A config's own AmpOptimWrapper stands wherever it can run."""
    hooks = cfg.get("custom_hooks") or []
    others = [hook for hook in hooks if not _asks_for_mixed_training(hook)]
    asked = len(others) < len(hooks)
    has_scaler = type_of(wrapper) == "AmpOptimWrapper"
    if asked and get_device() == "cuda" and (amp_dtype() == torch.float16 or wrapper.get("dtype")):
        wrapper.type = "AmpOptimWrapper"
        cfg.custom_hooks = others
    elif has_scaler and (asked or get_device() in ("cpu", "mps")):
        wrapper.type = "OptimWrapper"
        for key in ("loss_scale", "dtype"):
            wrapper.pop(key, None)


def _asks_for_mixed_training(hook: ConfigDict) -> bool:
    return (type_of(hook), hook.get("stage")) == ("AutocastFeatures", "train") and not hook.get("if_faster")


def _fuse_optimiser(cfg: Config, optimizer: ConfigDict) -> None:
    first_version = _FUSED_ADAMW_FROM.get(get_device())
    works = first_version and digit_version(torch.__version__)[:2] >= digit_version(first_version)[:2]
    if type_of(optimizer) != "AdamW":
        return
    if not works:
        optimizer.pop("fused", None)  # format 1 may hold it
    elif wants_speed(cfg) and not {"fused", "foreach"} & optimizer.keys():
        optimizer["fused"] = True


def describe_device() -> str:
    if torch.cuda.is_available():
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    if get_device() != "cpu":
        return get_device()
    return f"cpu ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"
