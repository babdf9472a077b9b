"""MMEngine's Runner, with the model, the optimiser and the evaluation fitted to this machine."""

from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.logging import MessageHub
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from mmmeta.config.detections import head_cap
from mmmeta.config.model_file import is_onnx
from mmmeta.config.tiling import tiling_of
from mmmeta.hosts.nodes import kind, walk
from mmmeta.runtime import evaluation, layout
from mmmeta.runtime.machine import wants_speed
from mmmeta.runtime.onnx_model import OnnxModel
from mmmeta.runtime.optimising import hasten
from mmmeta.runtime.readings import PatientHub
from mmmeta.runtime.stand_ins import use_stand_ins
from mmmeta.tasks import task_of


def bare_model(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def fit_model(model: nn.Module) -> None:
    use_stand_ins(model)
    layout.keep_channels_last(model)
    layout.lay_out_weights(model, torch.channels_last)


class FittedRunner(Runner):
    largest_evaluation_batch = evaluation.LARGEST_BATCH

    def build_message_hub(self, message_hub: Any = None) -> MessageHub:
        # Among the parent's instances, where the optimiser and the hosts look for the current one.
        MessageHub._instance_dict[self.experiment_name] = PatientHub(self.experiment_name)
        return super().build_message_hub(message_hub)

    def build_model(self, model: Any) -> Any:
        if not is_onnx(self.cfg):
            return super().build_model(model)
        self._has_loaded = True
        return OnnxModel(Path(self.cfg.load_from), task_of(self.cfg), head_cap(self.cfg), get_device())

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        if is_onnx(self.cfg):  # it has no weights to keep in step
            return model
        if wants_speed(self.cfg):
            fit_model(model)  # before DDP lays out its buckets
        return super().wrap_model(model_wrapper_cfg, model)

    def _init_model_weights(self) -> None:
        # Random numbers fill a tensor in the order of its memory, and a seed must give the same weights.
        layout.lay_out_weights(bare_model(self), torch.contiguous_format)
        super()._init_model_weights()
        layout.lay_out_weights(bare_model(self), torch.channels_last)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        built = super().build_optim_wrapper(optim_wrapper)
        if built is not optim_wrapper and wants_speed(self.cfg):
            hasten(built)
        return built

    def load_or_resume(self) -> None:
        super().load_or_resume()
        if (optimizer := getattr(self.optim_wrapper, "optimizer", None)) is not None and not isinstance(
            optimizer, dict
        ):
            layout.match_weights(optimizer)

    def build_val_loop(self, loop: Any) -> Any:
        batched = self._batched(loop, evaluation.BatchedValLoop, self._val_dataloader, self._val_evaluator)
        return super().build_val_loop(batched)

    def build_test_loop(self, loop: Any) -> Any:
        batched = self._batched(loop, evaluation.BatchedTestLoop, self._test_dataloader, self._test_evaluator)
        return super().build_test_loop(batched)

    def _batched(self, loop: Any, batched: type, loader: Any, evaluator: Any) -> Any:
        """A loop or a loader of the user's own stays."""
        model = bare_model(self)
        if not (
            isinstance(loop, dict)
            and kind(loop) in ("", "ValLoop", "TestLoop")
            and not {"collate_fn", "batch_sampler"} & {key for key in loader if loader[key]}
            and wants_speed(self.cfg)
            and evaluation.is_covered(model)
            and not tiling_of(self.cfg)
        ):
            return loop
        # Other metrics, such as a dump of the results, may rely on the data set's order.
        any_order = all(str(item["type"]).startswith("mmmeta.") for item in walk(evaluator) if "type" in item)
        if any_order and kind(loader.sampler) == "DefaultSampler":
            loader = {**loader, "sampler": {**loader.sampler, "type": evaluation.ByShapeSampler}}
        options = {
            "runner": self,
            "dataloader": loader,
            "evaluator": evaluator,
            "fp16": loop.get("fp16", False),
        }
        return batched(model, self.largest_evaluation_batch, **options)
