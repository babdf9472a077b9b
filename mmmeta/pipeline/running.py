"""Build a recipe's runner on this machine, and train."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.auto.control.clock import Clock
from mmmeta.config import tiling
from mmmeta.config.files.trained import Trained
from mmmeta.config.max_detections import scored_max_detections
from mmmeta.datasets.info import DatasetInfo
from mmmeta.engine.building import build_runner
from mmmeta.engine.framework_output import FrameworkOutput, capture_framework_output
from mmmeta.engine.hooks.rule_check import RuleCheck
from mmmeta.engine.hooks.run_start import RunStart
from mmmeta.engine.hooks.stopping import SaveOnSignal
from mmmeta.engine.side_scores import EarlierScores
from mmmeta.pipeline.best_checkpoint import validate_best
from mmmeta.pipeline.recipe import Recipe
from mmmeta.pipeline.start import Start
from mmmeta.report.collector import Collector
from mmmeta.report.display import RunDisplay
from mmmeta.report.preview import Preview
from mmmeta.tasks import task_of
from mmmeta.utils.saving import Folder

# Remembering an image means reading all of it at each start, which would take minutes for COCO's.
_MOST_REMEMBERED_IMAGES = 200_000
_MOST_REMEMBERED_BYTES = 4e9


@dataclass(frozen=True)
class Console:
    display: RunDisplay
    output: FrameworkOutput  # the frameworks', which goes to the log


@dataclass(frozen=True)
class Result:
    command: str
    runner: Runner
    collector: Collector  # with the last evaluation
    checkpoint: Path | None


@contextmanager
def on_the_console() -> Iterator[Console]:
    with RunDisplay() as display, capture_framework_output(display.say) as output:
        yield Console(display, output)


def run_training(start: Start, dataset: DatasetInfo, recipe: Recipe, out: Folder, console: Console) -> Result:
    collector = Collector(task_of(recipe.cfg), dataset.remarks.caveats)
    observers = [collector, console.display]
    facts = _trained(recipe.cfg, start, dataset).for_a_checkpoint()
    with SaveOnSignal() as stopper:
        hooks: list[Hook] = [Clock(recipe.timing)] if recipe.timing else []
        hooks += [RuleCheck(recipe.own_rules), RunStart(out, facts), *observers, stopper]
        shares_a_class = not set(dataset.classes).isdisjoint(start.trained.info.classes)
        if start.is_the_next_round and shares_a_class and not start.flags.reinit:
            hooks.append(EarlierScores())
        if start.flags.recipe == "best":
            hooks.append(Preview(out))
        with closing(build_runner(recipe.cfg, start.flags, out.path, hooks, console.output)) as runner:
            runner.train()
            if collector.metrics is None and runner.val_loop is not None:  # it was resumed at its end
                runner.val_loop.run()
            return Result("train", runner, collector, validate_best(runner, out.path, observers))


def _trained(cfg: Config, start: Start, dataset: DatasetInfo) -> Trained:
    """Return what this run's checkpoints will say of their training."""
    files = dataset.training_files()
    has_read_them = any(summary.split.part for summary in dataset.members())  # to split them
    if len(files) > _MOST_REMEMBERED_IMAGES or (
        not has_read_them and sum(map(os.path.getsize, files)) > _MOST_REMEMBERED_BYTES
    ):
        files = []
    tiles = tiling.tiling_of(cfg)
    return Trained(
        seen=start.trained.seen.with_files(files),
        max_detections=scored_max_detections(cfg),
        scale=tiling.training_scale(cfg, dataset) or 1.0,
        tile=tiles.tile if tiles else None,
    )
