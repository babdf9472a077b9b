"""The hooks that saved configs name."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.optim import BaseOptimWrapper
from mmengine.runner import Runner
from mmengine.utils import apply_to

from mmmeta.engine.compiling import compile_backbone
from mmmeta.engine.resume import follow_new_schedule, settings_of
from mmmeta.engine.whole_weights import fit_checkpoint
from mmmeta.engine.work_dir import FORMAT
from mmmeta.log import note
from mmmeta.registry import HOOKS
from mmmeta.runtime.layout import keep_channels_last, make_contiguous
from mmmeta.runtime.precision import amp_dtype, mixed_precision
from mmmeta.runtime.readings import check_losses
from mmmeta.runtime.runner import bare_model


@HOOKS.register_module()
class CheckpointGuard(Hook):
    """Checkpoints load whole or raise, and are saved so that any process can open them safely."""

    priority = "LOW"  # after hooks that swap weights, such as EMA's

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if isinstance(checkpoint.get("meta"), dict):
            checkpoint["meta"].pop("config", None)  # resuming would run it as Python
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
        hub = checkpoint["message_hub"]
        hub["log_scalars"] = {}
        hub["resumed_keys"] = {key: True for key in hub["runtime_info"]}
        for key in ("meta", "message_hub"):
            checkpoint[key] = apply_to(
                checkpoint[key], lambda value: isinstance(value, np.generic), lambda value: value.item()
            )


@HOOKS.register_module()
class AutocastFeatures(Hook):
    """Mixed precision during one `stage`, "train" or "test", in the type that this machine has."""

    def __init__(self, stage: str) -> None:
        self.stage, self._during_iter = stage, ExitStack()

    @property
    def dtype(self) -> torch.dtype | None:
        """Training in float16 needs a scaler. mmmeta's commands put one in this hook's place."""
        return None if (self.stage, amp_dtype()) == ("train", torch.float16) else amp_dtype()

    def before_train(self, runner: Runner) -> None:
        if self.dtype is None:
            note("This GPU has no bfloat16, so training is in float32. `mmmeta train` would use float16.")

    def _before_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, mode: str = "train"
    ) -> None:
        self._during_iter.close()
        if mode == self.stage and (dtype := self.dtype):
            self._during_iter.enter_context(
                mixed_precision(bare_model(runner), dtype, get_device() == "cuda")
            )

    def _after_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._during_iter.close()


@HOOKS.register_module()
class ChannelsLast(Hook):
    def before_run(self, runner: Runner) -> None:
        keep_channels_last(bare_model(runner))


@HOOKS.register_module()
class CompileBackbone(Hook):
    """`torch.compile` during one `stage`, "train" or "test". Heads would break it into dozens of graphs."""

    def __init__(self, stage: str) -> None:
        self.stage = stage

    def before_train(self, runner: Runner) -> None:
        self._compile(runner, "train")

    def before_test(self, runner: Runner) -> None:
        self._compile(runner, "test")

    def _compile(self, runner: Runner, stage: str) -> None:
        if stage == self.stage:
            note("Compiling the backbone; the first steps take minutes.")
            compile_backbone(bare_model(runner).backbone)
