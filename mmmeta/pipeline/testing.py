"""An evaluation of a trained model."""

import time
from contextlib import closing
from copy import deepcopy
from pathlib import Path

from mmengine.config import Config

from mmmeta.config import tta
from mmmeta.config.data.data_fit import fit_to_data, size_notes
from mmmeta.config.data.data_reading import read_data
from mmmeta.config.files import stored
from mmmeta.config.files.trained import Trained
from mmmeta.config.for_evaluation import fit_to_weights, open_for_evaluation, usual_threshold
from mmmeta.config.format_only import is_format_only, set_format_only
from mmmeta.datasets.cache import caching
from mmmeta.datasets.info import DatasetInfo
from mmmeta.engine import work_dir
from mmmeta.engine.building import build_runner
from mmmeta.engine.machine import launchers
from mmmeta.engine.machine.ranks import all_or_none
from mmmeta.flags import Flags
from mmmeta.pipeline.outcome import Outcome, report
from mmmeta.pipeline.running import Console, Result, on_the_console
from mmmeta.report.collector import Collector
from mmmeta.report.predictions import prediction_writers
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.saving import Folder


def evaluate(run: str, checkpoint: str | None, flags: Flags) -> Outcome:
    began = time.monotonic()
    with on_the_console() as console, caching():
        opened = open_for_evaluation(run, checkpoint, flags)
        launchers.start(opened, flags)
        with all_or_none():
            trained = fit_to_weights(opened, flags)
            dataset = read_data(opened, ("test",), flags, trained)
            cfg = _fitted(opened, flags, trained, dataset)
            out = _claim_work_dir(cfg, flags, dataset)
            result = _run(cfg, flags, trained, dataset, out, console)
            if is_format_only(cfg):  # the work directory keeps its latest scores
                return Outcome({}, out.path, result.checkpoint, None, None)
            return report(result, out, began)


def _fitted(opened: Config, flags: Flags, trained: Trained, dataset: DatasetInfo) -> Config:
    cfg = deepcopy(opened)
    fit_to_data(cfg, dataset)
    for line in (*dataset.source_lines(), *dataset.all_notes(), *size_notes(cfg, dataset)):
        note(line)
    if flags.format_only:
        set_format_only(cfg)
    if flags.tta:
        tta.set_tta(cfg, "horizontal" in (trained.info.flips or ()))
    return cfg


def _claim_work_dir(cfg: Config, flags: Flags, dataset: DatasetInfo) -> Folder:
    out = work_dir.opened(Path(cfg.work_dir), work_dir.inputs_at_risk(dataset), flags.overwrite)
    if is_format_only(cfg):
        return out
    if dataset.summaries and not any(summary.counts for summary in dataset.summaries):
        raise UserError(
            f"{dataset.summaries[0].split.labels} has no labels in this split, so there is nothing to score. "
            "To write the predictions alone, add --format-only --out PATH."
        )
    work_dir.claim(out, stored.REPORT_FILES)
    return out


def _run(
    cfg: Config, flags: Flags, trained: Trained, dataset: DatasetInfo, out: Folder, console: Console
) -> Result:
    threshold = usual_threshold(cfg, trained) if task_of(cfg).results.has_score_threshold else None
    collector = Collector(task_of(cfg), dataset.remarks.caveats, threshold)
    hooks = [collector, console.display, *prediction_writers(cfg, flags, dataset, collector)]
    with closing(build_runner(cfg, flags, out.path / "test", hooks, console.output)) as runner:
        if flags.batch_size:
            runner.largest_evaluation_batch = flags.batch_size
        runner.test()
    return Result("test", runner, collector, Path(cfg.load_from))
