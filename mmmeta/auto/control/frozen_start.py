"""Train the new layers first, behind a frozen, pretrained backbone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from mmmeta.auto.control import cached_batches
from mmmeta.auto.control.feature_cache import FeatureCache, Forward
from mmmeta.auto.control.reused_batches import Reuse, ReusedBatch
from mmmeta.datasets.cache import cached
from mmmeta.engine.runner import bare_model
from mmmeta.engine.side_scores import validate_aside
from mmmeta.registry import HOOKS
from mmmeta.utils.replacing import replaced


@HOOKS.register_module(name="HoldBackbone")
class FrozenStart(Hook):
    """Keeps the backbone frozen until `switch_iter`. None is for a backbone that never learns.

    New layers start with gradients that are noise, which would wear pretrained features down. Meanwhile
    `PacedLoop` trains on each batch `reuse` times, and keeps up to `pool` batches with their features.
    With `cache`, each image's features are computed once instead, for validation too.
    With `validate`, it validates before unfreezing, so the best checkpoint scores at least as much.
    """

    priority = "HIGH"  # the backbone is itself again before another hook saves or validates
    shapes_the_evaluation = True

    def __init__(
        self,
        switch_iter: int | None = None,
        reuse: int = 1,
        pool: int = 100,
        validate: bool = False,
        cache: bool = False,
    ) -> None:
        self.switch_iter = switch_iter
        self.reuse = Reuse(reuse, pool, switch_iter)  # whose end follows the run's course
        self.validate = validate
        # A timed run takes over those of its trial.
        self.features = cached("features", FeatureCache) if cache and switch_iter is None else None
        self._during_iter = ExitStack()

    def before_train(self, runner: Runner) -> None:
        learns = any(weight.requires_grad for weight in pretrained_part(runner).parameters())
        if learns and self.reuse.end is None:  # as after --cfg-options model.backbone.frozen_stages=2
            self.reuse.end = 0
            self.features = None

    def is_frozen(self, iteration: int) -> bool:
        return self.reuse.end is None or iteration < self.reuse.end

    def cycle_at(self, iteration: int) -> int:
        """Return the number of steps in which the backbone then runs once."""
        return self.reuse.times if self.is_frozen(iteration) else 1

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        model = bare_model(runner)
        backbone = pretrained_part(runner)
        if not self.is_frozen(runner.iter):
            if not backbone.training:
                backbone.train()
            return
        if backbone.training:
            backbone.eval()
        forward = torch.no_grad()(backbone.forward)
        # Augmenting a batch gives new pixels each time.
        augments = getattr(model.data_preprocessor, "batch_augments", None)
        if self.features and not augments:
            forward = cached_batches.forward_for(data_batch, self.features, forward, runner)
        elif isinstance(data_batch, ReusedBatch) and not augments:
            forward = _remembering(forward, data_batch.features)
        self._during_iter.enter_context(replaced(backbone, "forward", forward))

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._during_iter.close()

    def before_val(self, runner: Runner) -> None:
        if self.features:
            backbone = pretrained_part(runner)
            # In 32 bits, so that a test gives the same score.
            forward = self.features.of_whole_images(backbone.forward, torch.float32)
            self._during_iter.enter_context(replaced(backbone, "forward", forward))

    def after_val(self, runner: Runner) -> None:
        self._during_iter.close()

    def fill_cache(self, runner: Runner) -> None:
        """Compute now what the run would as it goes, so that its steps and validations keep one pace."""
        if self.features is None:
            return
        cached_batches.fill(self.features, pretrained_part(runner).eval().forward, runner)
        if runner.val_loop is not None:
            validate_aside(runner)


def pretrained_part(runner: Runner) -> nn.Module:
    """Return the backbone, without any new layers that it has around the pretrained ones."""
    backbone = bare_model(runner).backbone
    return getattr(backbone, "pretrained_part", backbone)


def _remembering(forward: Forward, kept: list[list[Tensor]]) -> Forward:
    passes: Iterator[int] = count()  # --accumulate takes a batch in several

    def remembered(images: Tensor) -> Sequence[Tensor]:
        number = next(passes)
        if number == len(kept):
            # 16 bits halve the memory. The first use is rounded too, so that resuming stays exact.
            kept.append([features.bfloat16() for features in forward(images)])
        return tuple(features.to(images.dtype) for features in kept[number])

    return remembered
