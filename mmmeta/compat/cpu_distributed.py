"""Fault: MMEngine's launchers and model wrapper select a CUDA device even where there is none."""

import atexit
import gc
import os
import subprocess
from functools import wraps
from types import ModuleType
from typing import Any

import torch.distributed as dist
from mmengine.device import get_device


def start_gloo(launcher: str) -> None:
    """Join the job's processes before the Runner tries to."""
    if not dist.is_initialized():
        if launcher == "slurm":
            _translate_slurm_variables()
        dist.init_process_group("gloo")
        atexit.register(_stop_gloo)


def repair(module: ModuleType) -> None:
    setup_env = module.Runner.setup_env
    wrap_model = module.Runner.wrap_model

    @wraps(setup_env)
    def setup_with_gloo(runner: Any, env_cfg: Any) -> None:
        if runner.launcher in ("pytorch", "slurm") and get_device() == "cpu":
            start_gloo(runner.launcher)
        setup_env(runner, env_cfg)

    @wraps(wrap_model)
    def wrap_without_devices(runner: Any, model_wrapper_cfg: Any, model: Any) -> Any:
        if runner.distributed and get_device() == "cpu" and not module.is_model_wrapper(model):
            unused = runner.cfg.get("find_unused_parameters", False)
            usual = {"broadcast_buffers": False, "find_unused_parameters": unused}
            model_wrapper_cfg = {**(model_wrapper_cfg or usual), "device_ids": None}
            model = module.revert_sync_batchnorm(model)  # it needs GPUs
        return wrap_model(runner, model_wrapper_cfg, model)

    module.Runner.setup_env = setup_with_gloo
    module.Runner.wrap_model = wrap_without_devices


def _stop_gloo() -> None:
    """End gloo's threads. One that outlives the interpreter can abort the process, failing a finished job."""
    if dist.is_initialized():
        dist.destroy_process_group()
        gc.collect()  # the threads end with the last wrapped model


def _translate_slurm_variables() -> None:
    env = os.environ
    env.update(
        RANK=env["SLURM_PROCID"], WORLD_SIZE=env["SLURM_NTASKS"], LOCAL_RANK=env.get("SLURM_LOCALID", "0")
    )
    env.setdefault("MASTER_PORT", "29500")
    if "MASTER_ADDR" not in env:
        command = ["scontrol", "show", "hostname", env["SLURM_NODELIST"]]
        env["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
