"""One update, in as many passes as the recipe's devices, --accumulate or a GPU's memory call for."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from mmengine.device import get_device
from mmengine.dist import all_reduce
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner
from torch import Tensor, nn

from mmmeta.engine.machine.memory import Batch, images_in, is_out_of_gpu_memory, release_memory, split_batch
from mmmeta.engine.recipe_devices import Device
from mmmeta.engine.runner import bare_model
from mmmeta.engine.seeded_batches import seed_generators, seed_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note

_REHEARSED_STEPS = 3
_COPIES_OF_THE_WEIGHTS = 2  # in AdamW's state, which the first update allocates


class Passes:
    """The batch, and so the learning rate and the schedule, stay whatever `count` becomes."""

    def __init__(self, runner: Runner, devices: list[Device], count: int) -> None:
        self.runner = runner
        self.devices = devices
        self.count = count  # for each device's batch
        self.may_split = True  # further, when memory runs out
        self.rehearsals = _REHEARSED_STEPS  # that are yet to come

    def seed(self, device: Device) -> None:
        seed_generators(seed_of(self.runner.seed, device.rank, self.runner.iter), devices=True)

    def update(self, batches: list[Batch]) -> dict[str, Tensor]:
        """Take a batch for each device, and return the losses."""
        batch = batches[0]
        if self.runner.distributed:
            # Inside a real step, the others would wait for a process that has run out of memory.
            if self.rehearsals and _has_fixed_memory():
                self.rehearsals -= 1
                self._agree_on_count(batch)
                self.seed(self.devices[0])
            return self._update(batches)
        optimiser = self.runner.optim_wrapper
        while True:
            steps_before = getattr(optimiser, "_inner_count", None)
            try:
                return self._update(batches)
            except RuntimeError as error:
                # MMEngine counts a step when its backward pass is over. The weights may have changed since.
                is_in_the_optimiser = getattr(optimiser, "_inner_count", None) != steps_before
                if is_in_the_optimiser or not self._can_split(batch, error):
                    raise
            optimiser.zero_grad()
            release_memory()
            self._set_count(min(2 * self.count, self._most_passes(batch)), batch)
            self.seed(self.devices[0])

    def _update(self, batches: list[Batch]) -> dict[str, Tensor]:
        model = self.runner.model
        optimiser = self.runner.optim_wrapper
        if self.count == 1 and len(batches) == 1 and self.devices[0].weight == 1:
            return model.train_step(batches[0], optim_wrapper=optimiser)
        if not self._can_accumulate():
            raise UserError(
                "this model has a train_step or optimisers of its own, so gradients cannot be added up over "
                "several passes. Give --batch-size, without --accumulate."
            )
        steps_before = optimiser._inner_count
        own_weight = sum(device.weight for device in self.devices) or 1
        means: dict[str, Any] = {}
        for device, batch in zip(self.devices, batches, strict=True):
            if device is not self.devices[0]:
                self.seed(device)
            parts = list(split_batch(batch, self.count))
            for part in parts:
                share = device.weight * images_in(part) / images_in(batch)
                # Processes exchange their gradients once, in the last pass.
                is_last = device is self.devices[-1] and part is parts[-1]
                with model.no_sync() if hasattr(model, "no_sync") and not is_last else nullcontext():
                    loss, terms = self._losses(model, part)
                    optimiser.backward(optimiser.scale_loss(loss * share))
                optimiser._inner_count = steps_before  # the passes are one step of `accumulative_counts`
                for name, value in terms.items():
                    means[name] = means.get(name, 0) + value.detach() * (share / own_weight)
        optimiser._inner_count += 1
        if optimiser.should_update():
            optimiser.step()
            optimiser.zero_grad()
        return means

    def _can_accumulate(self) -> bool:
        has_usual_step = type(bare_model(self.runner)).train_step is BaseModel.train_step
        return has_usual_step and not isinstance(self.runner.optim_wrapper, OptimWrapperDict)

    def _losses(self, model: nn.Module, part: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        bare = bare_model(self.runner)
        with self.runner.optim_wrapper.optim_context(model):
            return bare.parse_losses(model(**bare.data_preprocessor(part, True), mode="loss"))

    def _can_split(self, batch: Batch, error: RuntimeError) -> bool:
        return is_out_of_gpu_memory(error) and self.count < self._most_passes(batch)

    def _most_passes(self, batch: Batch) -> int:
        if not (self.may_split and self._can_accumulate()):
            return 1
        return max(images_in(batch) // (2 if self._has_batch_norm() else 1), 1)

    def _has_batch_norm(self) -> bool:
        modules = bare_model(self.runner).modules()
        return any(isinstance(item, nn.modules.batchnorm._BatchNorm) and item.training for item in modules)

    def _set_count(self, count: int, batch: Batch) -> None:
        self.count = count
        line = (
            f"The GPU has no room for the batch of {images_in(batch)} images, so it is split into {count} "
            "passes whose gradients add up. The batch and the learning rate stay."
        )
        note(f"{line} BatchNorm sees one pass at a time." if self._has_batch_norm() else line)

    def expect_more_memory(self) -> None:
        """Rehearse the next steps, as the first ones are."""
        self.rehearsals = _REHEARSED_STEPS

    def _agree_on_count(self, batch: Batch) -> None:
        """Take the most passes that any process has found that it needs."""
        before = self.count
        with _alone():
            while self.count < self._most_passes(batch) and not self._fits(batch):
                release_memory()
                self.count = min(2 * self.count, self._most_passes(batch))
        count = torch.tensor([self.count])
        all_reduce(count, "max")
        if int(count) != before:
            self._set_count(int(count), batch)

    def _fits(self, batch: Batch) -> bool:
        """Take the passes without changing the model."""
        model = bare_model(self.runner)
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        saved_buffers = [buffer.clone() for buffer in model.buffers()]
        try:
            held = [torch.empty_like(weight) for weight in weights * _COPIES_OF_THE_WEIGHTS]
            for part in split_batch(batch, self.count):
                # Unlike `backward`, this does not reach DDP's hooks.
                torch.autograd.grad(self._losses(model, part)[0], weights, allow_unused=True)
            del held
        except Exception as error:
            # Reentrant checkpoints refuse `grad`, for one. The real step will raise any error that matters.
            return not is_out_of_gpu_memory(error)
        finally:
            for buffer, saved in zip(model.buffers(), saved_buffers, strict=True):
                buffer.copy_(saved)
        return True


def _has_fixed_memory() -> bool:
    return get_device() == "cuda"


@contextmanager
def _alone() -> Iterator[None]:
    """Hide the default group, without which SyncBN and the losses' means talk to no other process."""
    group = dist.group.WORLD
    dist.group.WORLD = None
    try:
        yield
    finally:
        dist.group.WORLD = group
