"""MMEngine's Runner, with the model, the optimiser and the evaluation fitted to this machine."""

from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.logging import MessageHub
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.registry import MODELS
from mmengine.runner import Runner
from torch import nn

from mmmeta.config import tta
from mmmeta.config.max_detections import head_max_detections
from mmmeta.config.model_file import is_onnx
from mmmeta.config.tiling import tiling_of
from mmmeta.engine.machine import layout
from mmmeta.engine.machine.fast_types import with_fast_types
from mmmeta.engine.machine.fitting import wants_speed
from mmmeta.engine.onnx_model import OnnxModel
from mmmeta.engine.optim.quick_steps import speed_up_steps
from mmmeta.engine.scalars import DeferredMessageHub
from mmmeta.evaluation.batching import LARGEST_BATCH, pads_each_image_alike
from mmmeta.evaluation.loop import BatchedTestLoop, BatchedValLoop, ByShapeSampler
from mmmeta.models.accelerated.convolutions import use_fast_convolutions
from mmmeta.tasks import task_of
from mmmeta.utils.nodes import type_of, walk


def bare_model(runner: Runner) -> Any:
    model: Any = runner.model
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def speed_up_layers(model: nn.Module) -> None:
    use_fast_convolutions(model)
    layout.keep_channels_last(model)
    layout.lay_out_weights(model, torch.channels_last)


class FittedRunner(Runner):
    largest_evaluation_batch = LARGEST_BATCH
    loader_notes: dict[str, str]  # by split, for the summary

    def build_message_hub(self, message_hub: Any = None) -> MessageHub:
        # Among the parent's instances, where the optimiser and the frameworks look for the current one.
        MessageHub._instance_dict[self.experiment_name] = DeferredMessageHub(self.experiment_name)
        return super().build_message_hub(message_hub)

    def build_model(self, model: Any) -> Any:
        if is_onnx(self.cfg):
            self._has_loaded = True
            max_detections = head_max_detections(self.cfg)
            return OnnxModel(Path(self.cfg.load_from), task_of(self.cfg), max_detections, get_device())
        return super().build_model(with_fast_types(model) if wants_speed(self.cfg) else model)

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        if is_onnx(self.cfg):  # it has no weights to keep in step
            return model
        if wants_speed(self.cfg):
            speed_up_layers(model)  # before DDP lays out its buckets
        if self.cfg.get(tta.IS_ON):
            model = MODELS.build({**self.cfg.tta_model, "module": model})
        return super().wrap_model(model_wrapper_cfg, model)

    def _init_model_weights(self) -> None:
        # Random numbers fill a tensor in the order of its memory, and a seed must give the same weights.
        layout.lay_out_weights(bare_model(self), torch.contiguous_format)
        super()._init_model_weights()
        layout.lay_out_weights(bare_model(self), torch.channels_last)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        built = super().build_optim_wrapper(optim_wrapper)
        if built is not optim_wrapper and wants_speed(self.cfg):
            speed_up_steps(built)
        return built

    def load_or_resume(self) -> None:
        super().load_or_resume()
        optimizer = getattr(self.optim_wrapper, "optimizer", None)
        if isinstance(optimizer, torch.optim.Optimizer):
            layout.match_weights(optimizer)

    def close(self) -> None:
        """End lasting workers. At the process's exit, older torch waits 5 s for each (pytorch#81794)."""
        for loop in (self._train_loop, self._val_loop, self._test_loop):
            workers: Any = getattr(getattr(loop, "dataloader", None), "_iterator", None)
            if hasattr(workers, "_shutdown_workers"):
                workers._shutdown_workers()
                loop.dataloader._iterator = None

    def build_val_loop(self, loop: Any) -> Any:
        batched = self._batched(loop, BatchedValLoop, self._val_dataloader, self._val_evaluator)
        return super().build_val_loop(batched)

    def build_test_loop(self, loop: Any) -> Any:
        batched = self._batched(loop, BatchedTestLoop, self._test_dataloader, self._test_evaluator)
        return super().build_test_loop(batched)

    def _batched(self, loop: Any, batched_class: type, loader: Any, evaluator: Any) -> Any:
        """Return our loop in place of a stock one. A loop or a loader of the user's own stays."""
        model = bare_model(self)
        is_stock = isinstance(loop, dict) and type_of(loop) in ("", "ValLoop", "TestLoop")
        if not is_stock or self.cfg.get(tta.IS_ON) or loader.get("collate_fn") or loader.get("batch_sampler"):
            return loop
        if not wants_speed(self.cfg) or not pads_each_image_alike(model) or tiling_of(self.cfg):
            return loop
        # Other metrics, such as a dump of the results, may rely on the data set's order.
        any_order = all(str(item["type"]).startswith("mmmeta.") for item in walk(evaluator) if "type" in item)
        if any_order and type_of(loader.sampler) == "DefaultSampler":
            loader = {**loader, "sampler": {**loader.sampler, "type": ByShapeSampler}}
        return batched_class(
            model,
            self.largest_evaluation_batch,
            runner=self,
            dataloader=loader,
            evaluator=evaluator,
            fp16=loop.get("fp16", False),
        )
