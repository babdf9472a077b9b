"""Fault: MMEngine's launchers and model wrapper select a CUDA device even where there is none."""

import atexit
import gc
import os
import subprocess

import torch.distributed as dist
from mmengine.config import Config


def start_gloo(launcher: str) -> None:
    """Join the job's processes before the Runner tries to."""
    if not dist.is_initialized():
        if launcher == "slurm":
            _translate_slurm_variables()
        dist.init_process_group("gloo")
        atexit.register(_stop_gloo)


def wrap_without_devices(cfg: Config) -> None:
    cfg.model_wrapper_cfg = {
        "type": "MMDistributedDataParallel",
        "broadcast_buffers": False,
        "find_unused_parameters": cfg.get("find_unused_parameters", False),
        **(cfg.get("model_wrapper_cfg") or {}),
        "device_ids": None,
    }


def _stop_gloo() -> None:
    """A gloo thread that outlives the interpreter can abort the process, and so fail a finished job."""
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
