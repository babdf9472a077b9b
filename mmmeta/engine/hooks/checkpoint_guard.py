"""What happens to a checkpoint as it is loaded and saved."""

from typing import Any

import numpy as np
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.optim import BaseOptimWrapper
from mmengine.runner import Runner
from mmengine.utils import apply_to

from mmmeta.config.files.stored import FORMAT
from mmmeta.engine.checkpoints.resume import follow_new_schedule, settings_of
from mmmeta.engine.checkpoints.whole_weights import fit_checkpoint
from mmmeta.engine.machine.layout import make_contiguous
from mmmeta.engine.runner import bare_model
from mmmeta.engine.scalars import check_losses
from mmmeta.registry import HOOKS
from mmmeta.utils.nodes import walk


@HOOKS.register_module()
class CheckpointGuard(Hook):
    """Checkpoints load whole or raise, and are saved so that any process can open them safely."""

    priority = "LOW"  # after hooks that swap weights, such as EMA's

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if isinstance(checkpoint.get("meta"), dict):
            checkpoint["meta"].pop("config", None)  # resuming would run it as Python
        _drop_functions(checkpoint)
        classes = tuple((runner.visualizer.dataset_meta or {}).get("classes") or ())
        training = isinstance(runner.optim_wrapper, BaseOptimWrapper)  # until then it is a config
        fine_tuning = training and not runner.cfg.get("resume")
        fit_checkpoint(checkpoint, bare_model(runner), runner.cfg, classes, fine_tuning)
        if runner.cfg.get("resume") and {"param_schedulers", "optimizer"} <= checkpoint.keys():
            follow_new_schedule(runner, checkpoint)

    def before_val(self, runner: Runner) -> None:
        check_losses(runner)
        # Plain BatchNorm's statistics drift apart between processes, and the checkpoint has the first one's.
        if runner.distributed:
            for buffer in bare_model(runner).buffers():
                broadcast(buffer)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        # The running averages are pickled objects that torch's safe loading refuses; the log keeps them.
        checkpoint["meta"]["mmmeta"] = {"format": FORMAT, "settings": settings_of(runner.cfg)}
        make_contiguous(checkpoint)
        _drop_functions(checkpoint)
        hub = checkpoint["message_hub"]
        hub["log_scalars"] = {}
        hub["resumed_keys"] = {key: True for key in hub["runtime_info"]}
        for key in ("meta", "message_hub"):
            checkpoint[key] = apply_to(
                checkpoint[key], lambda value: isinstance(value, np.generic), lambda value: value.item()
            )


def _drop_functions(checkpoint: dict[str, Any]) -> None:
    """Leave only data in the schedulers' states. A scheduler that is built anew has its functions."""
    for state in walk(checkpoint.get("param_schedulers")):
        for key in [key for key, value in state.items() if callable(value)]:
            del state[key]
