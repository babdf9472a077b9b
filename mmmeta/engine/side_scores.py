"""Validations that the run takes no notice of: nothing saves, logs or stops by their scores."""

from collections.abc import Sequence
from contextlib import ExitStack
from numbers import Real
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.utils.data import DataLoader, Subset

from mmmeta.utils.log import note
from mmmeta.utils.replacing import replaced

EARLIER_SCORES = "earlier_scores"  # in the message hub, which a resumed run restores
# In the log of a run that scores a sample of its validation images
SAMPLE_SCORE = "sample/score"
SAMPLE_IMAGES = "sample/images"


def validate_aside(
    runner: Runner, observers: Sequence[Hook] = (), indices: Sequence[int] | None = None
) -> dict[str, Any]:
    """Score the model as it is, on all the validation images or on those with these indices."""
    loop = runner.val_loop
    hooks = [hook for hook in runner.hooks if hook in observers or hasattr(hook, "shapes_the_evaluation")]
    with ExitStack() as changes:
        changes.enter_context(torch.random.fork_rng(devices=[]))  # a loader draws a seed
        changes.enter_context(replaced(runner, "_hooks", hooks))
        if indices is not None:
            subset = Subset(loop.dataloader.dataset, indices)
            sampler = DefaultSampler(subset, shuffle=False)
            loader = DataLoader(subset, sampler=sampler, collate_fn=loop.dataloader.collate_fn)
            changes.enter_context(replaced(loop, "dataloader", loader))
            for metric in loop.evaluator.metrics:
                changes.enter_context(replaced(metric, "is_on_a_sample", True))
        return loop.run()


class EarlierScores(Hook):
    """Scores the starting weights on this run's validation images, before the first step."""

    priority = "LOWEST"

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is not None:
            note("Scoring the earlier model on this run's validation images.")
            runner.message_hub.update_info(EARLIER_SCORES, numbers_in(validate_aside(runner)))


def numbers_in(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
