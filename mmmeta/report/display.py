"""What a run shows on the console: a summary, progress and a table of metrics."""

import math
import os
import time
from collections import defaultdict, deque
from statistics import fmean
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.auto.control.clock import seconds_left_in
from mmmeta.config.batch import global_batch
from mmmeta.config.model_file import is_onnx
from mmmeta.engine.hooks.machine_hooks import AutocastFeatures
from mmmeta.engine.machine.backbone_path import describe_path
from mmmeta.engine.runner import bare_model
from mmmeta.engine.scalars import PAUSE, read_all
from mmmeta.report.recipe_line import recipe_line
from mmmeta.report.setting import describe_model
from mmmeta.tasks import task_of
from mmmeta.utils.console import new_console
from mmmeta.utils.nodes import datasets
from mmmeta.utils.progress import Progress
from mmmeta.utils.wording import amount

_AVERAGED_STEPS = 20


class RunDisplay(Hook):
    priority = "LOWEST"

    def __init__(self) -> None:
        self.console = new_console()
        self.training: Progress | None = None
        self.scoring: Progress | None = None
        self.losses: deque[dict[str, torch.Tensor]] = deque(maxlen=_AVERAGED_STEPS)
        self.shown_step = ""
        self.next_update = 0.0

    def __enter__(self) -> "RunDisplay":
        return self

    def __exit__(self, *exception: object) -> None:
        for progress in (self.training, self.scoring):
            if progress is not None:
                progress.close()

    def say(self, message: str) -> None:
        if is_main_process():
            self.console.print(message, soft_wrap=True)

    def before_train(self, runner: Runner) -> None:
        self.console.quiet = not is_main_process()
        self._summarise(runner, "train", runner.train_dataloader)
        line = recipe_line(runner)
        if line:
            self.say(line)
        batch = global_batch(runner.cfg)
        length = amount(runner.max_iters, "iteration") + (
            f", resumed at {runner.iter:,}" if runner.iter else ""
        )
        batches = f"batch {batch}{_in_passes(runner)}"
        self.say(f"Schedule  {length}, {batches}, {_learning_rate(runner, batch)}, seed {runner.seed}")
        self.training = Progress(self.console, "train", runner.max_iters, runner.iter)

    def before_test(self, runner: Runner) -> None:
        self.console.quiet = not is_main_process()
        self._summarise(runner, "test", runner.test_dataloader)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        assert self.training is not None
        self.losses.append({name: value.detach() for name, value in outputs.items() if "loss" in name})
        if time.monotonic() >= self.next_update or runner.iter + 1 == runner.max_iters:
            self.shown_step = self._describe_step(runner)
            self.next_update = time.monotonic() + PAUSE
        self.training.total = runner.max_iters  # --minutes corrects it
        self.training.update(runner.iter + 1, self.shown_step, seconds_left_in(runner))

    def _describe_step(self, runner: Runner) -> str:
        """Return the recent means of the loss, its terms and a step's time, with the learning rate."""
        terms = [term for losses in self.losses for term in losses.items()]
        values = defaultdict(list)
        for (name, _), value in zip(terms, read_all([tensor for _, tensor in terms]), strict=True):
            values[name].append(value)
        words = f"loss {fmean(values.pop('loss')):.4f}"
        if len(values) > 1:
            parts = [f"{name.replace('loss_', '')} {fmean(recent):.3f}" for name, recent in values.items()]
            words += f" ({', '.join(parts)})"
        rate = next(iter(runner.optim_wrapper.get_lr().values()))[0]  # the base rate comes first
        seconds = runner.message_hub.log_scalars.get("train/time")
        pace = f"  {seconds.mean(_AVERAGED_STEPS):.3g} s a step" if seconds else ""
        return f"{words}  lr {rate:.2g}{pace} "

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        if mode == "train":
            return
        if self.training is not None:
            self.training.close()
        loader = runner.val_dataloader if mode == "val" else runner.test_dataloader
        self.scoring = Progress(self.console, mode, len(loader))

    def _after_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        assert self.scoring is not None
        self.scoring.update(batch_idx + 1)
        if batch_idx + 1 == self.scoring.total:
            self.scoring.close()

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        if metrics and runner.iter < runner.max_iters:
            headline = {
                key: value
                for key, value in metrics.items()
                if key.endswith(task_of(runner.cfg).results.headline)
            }
            self.say("  ".join(f"{key} {value:g}" for key, value in (headline or metrics).items()))

    def _summarise(self, runner: Any, split: str, loader: Any) -> None:
        model = bare_model(runner)
        cfg = runner.cfg
        classes = len(getattr(loader.dataset, "metainfo", {}).get("classes", ()))
        dataset = datasets(cfg[f"{split}_dataloader"])[0]
        sources = len(dataset.get("sources") or ())
        where = f"{sources} sources" if sources > 1 else os.path.normpath(dataset.get("data_root") or ".")
        self.say(f"Model     {describe_model(model, cfg)}")
        counts = f"{amount(len(loader.dataset), 'image')}, {amount(classes, 'class')}"
        self.say(f"Data      {counts}, in {where}")
        if is_onnx(cfg):
            self.say(f"Device    ONNX Runtime's {model.session.get_providers()[0]}")
            return
        device = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
        processes = f" x {runner.world_size} processes" if runner.distributed else ""
        self.say(f"Device    {device}{processes}")
        amp = _mixed_type(runner, split)
        path = describe_path(getattr(model, "backbone", None), amp, split == "train")
        precision = str(amp or torch.float32).removeprefix("torch.")
        workers = cfg[f"{split}_dataloader"].num_workers
        self.say(f"Path      {path}; {precision}; loader workers: {workers}")
        if split in runner.loader_notes:
            self.say(runner.loader_notes[split])
        self.say(f"Log       {runner.logger.log_file}")


def _mixed_type(runner: Runner, split: str) -> torch.dtype | None:
    if split == "train" and hasattr(runner.optim_wrapper, "cast_dtype"):
        return runner.optim_wrapper.cast_dtype or torch.float16
    hooks = (hook for hook in runner.hooks if isinstance(hook, AutocastFeatures) and hook.stage == split)
    return next((hook.dtype for hook in hooks), None)


def _in_passes(runner: Runner) -> str:
    passes = math.ceil(runner.cfg.train_cfg.get("devices", 1) / runner.world_size)
    return f" ({passes} passes of {runner.cfg.train_dataloader.batch_size})" if passes > 1 else ""


def _learning_rate(runner: Runner, batch: int) -> str:
    learning_rate = runner.cfg.optim_wrapper.get("optimizer", {}).get("lr")
    scaling = runner.cfg.get("auto_scale_lr") or {}
    if learning_rate is None:
        return "the config's learning rates"
    if not scaling.get("enable") or scaling["base_batch_size"] == batch:
        return f"learning rate {learning_rate:g}"
    base = scaling["base_batch_size"]
    return f"learning rate {learning_rate * batch / base:g} (scaled from {learning_rate:g} at batch {base})"
