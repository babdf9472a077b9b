"""Train the new layers first, behind a frozen, pretrained backbone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmmeta.auto.control.reused_batches import Reuse, ReusedBatch
from mmmeta.engine.runner import bare_model
from mmmeta.registry import HOOKS
from mmmeta.utils.replacing import replaced

Forward = Callable[[Tensor], Sequence[Tensor]]


@HOOKS.register_module(name="HoldBackbone")
class FrozenStart(Hook):
    """Keeps the backbone frozen until `switch_iter`. None is for a backbone that never learns.

    New layers start with gradients that are noise, which would wear pretrained features down. Meanwhile
    `PacedLoop` trains on each batch `reuse` times, and keeps up to `pool` batches with their features.
    With `validate`, it validates before unfreezing, so the best checkpoint scores at least as much.
    """

    priority = "HIGH"  # the backbone is itself again before another hook saves or validates

    def __init__(
        self, switch_iter: int | None = None, reuse: int = 1, pool: int = 100, validate: bool = False
    ) -> None:
        self.switch_iter = switch_iter
        self.reuse = Reuse(reuse, pool, switch_iter)  # whose end follows the run's course
        self.validate = validate
        self._during_iter = ExitStack()

    def before_train(self, runner: Runner) -> None:
        learns = any(weight.requires_grad for weight in bare_model(runner).backbone.parameters())
        if learns and self.reuse.end is None:  # as after --cfg-options model.backbone.frozen_stages=2
            self.reuse.end = 0

    def is_frozen(self, iteration: int) -> bool:
        return self.reuse.end is None or iteration < self.reuse.end

    def cycle_at(self, iteration: int) -> int:
        """Return the number of steps in which the backbone then runs once."""
        return self.reuse.times if self.is_frozen(iteration) else 1

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        model = bare_model(runner)
        backbone = model.backbone
        if not self.is_frozen(runner.iter):
            if not backbone.training:
                backbone.train()
            return
        if backbone.training:
            backbone.eval()
        forward = torch.no_grad()(backbone.forward)
        augments = getattr(
            model.data_preprocessor, "batch_augments", None
        )  # it then gives new pixels each time
        if isinstance(data_batch, ReusedBatch) and not augments:
            forward = _remembering(forward, data_batch.features)
        self._during_iter.enter_context(replaced(backbone, "forward", forward))

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._during_iter.close()


def _remembering(forward: Forward, kept: list[list[Tensor]]) -> Forward:
    passes: Iterator[int] = count()  # --accumulate takes a batch in several

    def remembered(images: Tensor) -> Sequence[Tensor]:
        number = next(passes)
        if number == len(kept):
            # 16 bits halve the memory. The first use is rounded too, so that resuming stays exact.
            kept.append([features.bfloat16() for features in forward(images)])
        return tuple(features.to(images.dtype) for features in kept[number])

    return remembered
