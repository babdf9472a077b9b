"""The hooks that fit a model to this machine. Saved configs name them."""

from contextlib import ExitStack
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config import tta
from mmmeta.engine.machine.compiling import compile_backbone
from mmmeta.engine.machine.layout import keep_channels_last
from mmmeta.engine.machine.memory import shrinking_steps
from mmmeta.engine.machine.mixed_precision import amp_dtype, mixed_precision
from mmmeta.engine.runner import bare_model
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.ops.devices import has_fast_bfloat16
from mmmeta.registry import HOOKS
from mmmeta.utils.log import note
from mmmeta.utils.nodes import type_of, walk


@HOOKS.register_module()
class AutocastFeatures(Hook):
    """Mixed precision during one `stage`, "train" or "test", in the type that this machine has.

    With `if_faster`, a machine that has no fast bfloat16 stays in float32.
    """

    def __init__(self, stage: str, if_faster: bool = False) -> None:
        self.stage = stage
        self.is_off = if_faster and not has_fast_bfloat16(torch.device(get_device()))
        self._during_iter = ExitStack()

    @property
    def dtype(self) -> torch.dtype | None:
        """Training in float16 needs a scaler. mmmeta's commands put one in this hook's place."""
        if self.is_off or (self.stage, amp_dtype()) == ("train", torch.float16):
            return None
        return amp_dtype()

    def before_train(self, runner: Runner) -> None:
        if self.dtype is None and not self.is_off:
            note("This GPU has no bfloat16, so training is in float32. `mmmeta train` would use float16.")

    def _before_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, mode: str = "train"
    ) -> None:
        self._during_iter.close()
        dtype = self.dtype if mode == self.stage else None
        if dtype:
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


class FitEvaluationToMemory(Hook):
    """Validation and tests take fewer images at once when a GPU has no room for their batches."""

    shapes_the_evaluation = True

    def __init__(self) -> None:
        self._during_epoch = ExitStack()

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        if mode != "train":
            self._during_epoch.enter_context(shrinking_steps(bare_model(runner)))

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self._during_epoch.close()

    after_test_epoch = after_val_epoch


class LeanEvaluation(Hook):
    """Where only our own metrics and hooks read the predictions, those need not be whole."""

    priority = "HIGHEST"

    shapes_the_evaluation = True

    def __init__(self) -> None:
        self._during_epoch = ExitStack()

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        readers = [*walk(runner.cfg.get(f"{mode}_evaluator")), *(runner.cfg.get("custom_hooks") or ())]
        others = {
            type_of(item) for item in readers if not str(item.get("type", "mmmeta.")).startswith("mmmeta.")
        }
        draws = any(getattr(hook, "draw", False) for hook in runner.hooks)
        needs_whole = draws or runner.cfg.get(tta.IS_ON)
        if mode != "train" and not needs_whole and others <= {"EarlyStoppingHook", "EMAHook"}:
            self._during_epoch.enter_context(lean_outputs(bare_model(runner)))

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self._during_epoch.close()

    after_test_epoch = after_val_epoch
