"""What this machine must have for --launcher, --amp and --compile."""

import os

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed

from mmmeta.compat.cpu_distributed import start_gloo
from mmmeta.engine.machine.compiling import require_compiler
from mmmeta.flags import Flags
from mmmeta.utils.errors import UserError

# A variable that each launcher sets in the processes it starts.
_LAUNCHER_SIGNS = {"pytorch": "LOCAL_RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_LOCAL_RANK"}


def start(cfg: Config, flags: Flags) -> None:
    """Join the job's processes now, since the schedule and the learning rate depend on their number."""
    cfg.launcher = flags.launcher or ("pytorch" if {"RANK", "LOCAL_RANK"} <= os.environ.keys() else "none")
    asked = {"--amp": flags.amp, "--compile": flags.compile, "--launcher": cfg.launcher != "none"}
    flag = next((flag for flag, is_given in asked.items() if is_given), None)
    if get_device() == "mps" and flag:
        raise UserError(f"{flag} needs a CPU or an NVIDIA GPU. On Apple's MPS, leave it out.")
    if flags.compile:
        require_compiler()
    if cfg.launcher == "none":
        return
    sign = _LAUNCHER_SIGNS[cfg.launcher]
    if sign not in os.environ:
        raise UserError(
            f"--launcher {cfg.launcher} found no {sign} in the environment. Start the command through "
            "torchrun, srun or mpirun, or leave --launcher out."
        )
    if get_device() != "cpu":
        if not is_distributed():
            init_dist(cfg.launcher, **cfg.get("env_cfg", {}).get("dist_cfg", {}))
    elif cfg.launcher in ("pytorch", "slurm"):
        start_gloo(cfg.launcher)
    else:
        raise UserError(f"--launcher {cfg.launcher} needs GPUs. On CPUs, start the command with torchrun.")
