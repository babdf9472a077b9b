"""Scores over time, for a run that has no time to validate more than once."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.auto.control import pace
from mmmeta.engine.side_scores import SAMPLE_IMAGES, SAMPLE_SCORE, validate_aside
from mmmeta.registry import HOOKS
from mmmeta.tasks import task_of
from mmmeta.tasks.task_data import evenly_spaced

POINTS = 4


@HOOKS.register_module()
class SampleScores(Hook):
    """Logs the main score on the same few validation images, after each quarter of the run."""

    priority = "BELOW_NORMAL"  # after the frozen start has let go of the backbone, and before the clock

    def __init__(self, images: int) -> None:
        self.images = images
        self.seconds: list[float] = []  # that each took

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        loop = runner.train_loop
        whole = loop.position(runner.max_iters)
        before, now = (POINTS * loop.position(done) // whole for done in (runner.iter, runner.iter + 1))
        if now == before or runner.val_loop is None:
            return
        began = pace.now()
        indices = evenly_spaced(list(range(len(runner.val_dataloader.dataset))), self.images)
        score = validate_aside(runner, indices=indices).get(task_of(runner.cfg).results.main_score)
        if score is not None:
            runner.visualizer.add_scalars(
                {SAMPLE_SCORE: score, SAMPLE_IMAGES: len(indices)}, step=runner.iter + 1
            )
        self.seconds.append(pace.now() - began)

    def seconds_to_come(self) -> float:
        return self.seconds[-1] * max(POINTS - len(self.seconds), 0) if self.seconds else 0.0
