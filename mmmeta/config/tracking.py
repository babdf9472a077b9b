"""--track: MMEngine's back ends for the usual experiment trackers."""

import os
from collections.abc import Sequence
from importlib.util import find_spec

from mmengine.config import Config

from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import type_of, walk

BACKENDS = {"tensorboard": "TensorboardVisBackend", "wandb": "WandbVisBackend", "mlflow": "MLflowVisBackend"}


def set_tracking(cfg: Config, trackers: Sequence[str]) -> None:
    for name in dict.fromkeys(trackers):
        if find_spec(name) is None:
            raise UserError(f"tracking with {name} needs the package of that name: pip install {name}")
        visualizer = cfg.get("visualizer") or {"type": "Visualizer"}
        backends = visualizer.get("vis_backends") or [{"type": "LocalVisBackend"}]
        if not any(backend["type"] == BACKENDS[name] for backend in backends):
            cfg.visualizer = {**visualizer, "vis_backends": [*backends, {"type": BACKENDS[name]}]}


def fit_tracking(cfg: Config) -> None:
    """Let only the config, losses and scores leave. MLflow's address may hold a password, so is not saved."""
    for backend in walk(cfg.get("visualizer")):
        if type_of(backend) == BACKENDS["wandb"] and not backend.get("log_code_name"):
            backend.type = "mmmeta.WandbVisBackend"
        if backend == {"type": BACKENDS["mlflow"]}:
            backend.update(
                tracking_uri=os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db",
                exp_name=os.environ.get("MLFLOW_EXPERIMENT_NAME") or "mmmeta",
                run_name=os.path.basename(cfg.work_dir),
                tracked_config_keys=[key for key in ("model", "optim_wrapper", "train_cfg") if cfg.get(key)],
                artifact_suffix=(),  # it would upload every .py, .json and .log file of the run
            )
