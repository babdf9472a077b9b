"""From a recipe to a Runner on this machine."""

import io
import uuid
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook

from mmmeta.config.files import stored
from mmmeta.config.files.reading import RunConfig
from mmmeta.config.tracking import fit_tracking
from mmmeta.engine import work_dir
from mmmeta.engine.framework_output import FrameworkOutput
from mmmeta.engine.hooks.machine_hooks import FitEvaluationToMemory, LeanEvaluation
from mmmeta.engine.machine.fitting import fit_to_machine
from mmmeta.engine.runner import FittedRunner
from mmmeta.flags import Flags
from mmmeta.utils.nodes import walk


def build_runner(
    cfg: Config, flags: Flags, folder: Path, hooks: Sequence[Hook], output: FrameworkOutput
) -> FittedRunner:
    work_dir.create(folder)
    recipe = RunConfig(cfg.to_dict(), filename=stored.CONFIG, cfg_text=" ")
    recipe.work_dir = str(folder)
    # MMEngine keeps one logger, scope, visualizer and message hub for each name, in the whole process.
    recipe.experiment_name = f"run_{uuid.uuid4().hex[:8]}"
    fitted = recipe.for_fitting()
    (fitted.get("visualizer") or {}).pop("name", None)  # it then takes that one
    loader_notes = fit_to_machine(fitted, flags.cfg_options)
    fit_tracking(fitted)
    for metric in walk([fitted.get("val_evaluator"), fitted.get("test_evaluator")]):
        if metric.get("type") in ("mmmeta.CocoMetric", "mmmeta.IoUMetric"):  # these may write predictions
            metric.overwrite = flags.overwrite
    with redirect_stdout(io.StringIO()):  # all that the new logger prints is in its file too
        runner: Any = FittedRunner.from_cfg(fitted)
    runner.loader_notes = loader_notes
    output.attach(runner.logger)
    for hook in (LeanEvaluation(), FitEvaluationToMemory(), *hooks):
        runner.register_hook(hook)
    return runner
