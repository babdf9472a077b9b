"""Training and evaluating. The `train` and `test` commands call these, with each flag as an argument."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config import stored
from mmmeta.config.format_only import is_format_only
from mmmeta.config.opening import open_run, open_training
from mmmeta.datasets.class_lists import names_from
from mmmeta.datasets.once import reading_once
from mmmeta.engine import launching, work_dir
from mmmeta.engine.best_checkpoint import validate_best
from mmmeta.engine.building import build_runner
from mmmeta.engine.framework_output import FrameworkOutput, capture_framework_output
from mmmeta.engine.hooks.rule_check import RuleCheck
from mmmeta.engine.hooks.run_start import RunStart
from mmmeta.engine.hooks.stopping import SaveOnSignal
from mmmeta.engine.peers import all_or_none
from mmmeta.engine.preparation import prepare_evaluation, prepare_training
from mmmeta.engine.timing import fill_the_time
from mmmeta.errors import UserError
from mmmeta.flags import Flags, checked_flags
from mmmeta.report.collecting import Collector
from mmmeta.report.display import RunDisplay
from mmmeta.report.files import write_report
from mmmeta.report.predictions import prediction_writers
from mmmeta.report.preview import Preview
from mmmeta.report.recipe import authors_scores
from mmmeta.saving import Folder
from mmmeta.tasks import task_of


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    work_dir: Path
    checkpoint: Path | None
    report: Path | None  # report.html, unless it failed
    score_threshold: float | None  # a detector's, with the best F1
    caveats: tuple[str, ...] = ()  # why the score may say less than it seems to
    published: Mapping[str, float] = field(default_factory=dict)  # the authors' scores for this very recipe


def train(config: str | os.PathLike[str] | None = None, **flags: Any) -> Outcome:
    """Train a model, as in `train(data="cells", minutes=20)`. `cfg_options` is a dict."""
    return train_since(time.monotonic(), config, flags)


def train_since(began: float, config: str | os.PathLike[str] | None, flags: dict[str, Any]) -> Outcome:
    """`minutes` count from `began`, by `time.monotonic`. A command's imports take some of them."""
    asked = _checked("train", flags)
    with _on_the_console() as (display, output), reading_once():
        cfg, asked = open_training(None if config is None else os.fspath(config), asked)
        launching.start(cfg, asked)
        with all_or_none():
            run = prepare_training(cfg, asked)
            folder = run.out.path
            with work_dir.held(folder), SaveOnSignal() as stopper:
                if stored.last_checkpoint(folder) != run.resumed_checkpoint:
                    raise UserError(f"another run has just written to {folder}. Choose another --work-dir.")
                collector = Collector(task_of(cfg), run.caveats)
                hooks: list[Hook] = [RunStart(run.out, run.data_facts), collector, display, stopper]
                hooks.append(RuleCheck(run.own_rules))
                if asked.recipe == "best":
                    hooks.append(Preview(run.out))
                if asked.minutes and not run.resumed_checkpoint:
                    hooks.insert(0, fill_the_time(cfg, asked, began, run.out, display.say))
                runner = build_runner(cfg, asked, folder, hooks, output)
                try:
                    runner.train()
                    if collector.metrics is None and runner.val_loop is not None:  # it was resumed at its end
                        runner.val_loop.run()
                    checkpoint = validate_best(runner, folder, [collector, display])
                finally:
                    runner.close_loaders()
                outcome = _finish(runner, run.out, collector, "train", checkpoint, began)
                return replace(outcome, published=authors_scores(runner, collector.data))


def evaluate(
    run: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None, **flags: Any
) -> Outcome:
    """Score a work directory, an exported file, or a config with a `checkpoint`."""
    began = time.monotonic()
    asked = _checked("test", flags)
    with _on_the_console() as (display, output), reading_once():
        cfg = open_run(os.fspath(run), os.fspath(checkpoint or ""), asked)
        launching.start(cfg, asked)
        with all_or_none():
            out, data = prepare_evaluation(cfg, asked)
            collector = Collector(task_of(cfg), data.caveats)
            hooks = [collector, display, *prediction_writers(cfg, asked, data, collector)]
            runner = build_runner(cfg, asked, out.path / "test", hooks, output)
            if asked.batch_size:
                runner.largest_evaluation_batch = asked.batch_size
            try:
                runner.test()
            finally:
                runner.close_loaders()
            if is_format_only(cfg):  # the work directory keeps its latest scores
                return Outcome({}, out.path, Path(cfg.load_from), None, None)
            return _finish(runner, out, collector, "test", Path(cfg.load_from), began)


def _checked(command: str, flags: dict[str, Any]) -> Flags:
    checked = checked_flags(command, flags)
    return replace(checked, classes=names_from(checked.classes))


@contextmanager
def _on_the_console() -> Iterator[tuple[RunDisplay, FrameworkOutput]]:
    with RunDisplay() as display, capture_framework_output(display.say) as output:
        yield display, output


def _finish(
    runner: Runner, out: Folder, collector: Collector, command: str, checkpoint: Path | None, began: float
) -> Outcome:
    metrics: dict[str, Any] = collector.metrics or {}
    scores = {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
    entry: dict[str, Any] = {}
    if is_main_process():
        facts = {
            "command": command,
            "checkpoint": checkpoint and str(checkpoint.absolute()),
            **collector.data,
            "seconds": round(time.monotonic() - began, 1),
            "parameters": sum(weight.numel() for weight in runner.model.parameters()) or None,
        }
        log_folder = Path(os.path.relpath(runner.log_dir, out.path))
        entry = write_report(out, log_folder, collector, scores, facts)
    page = out.path / stored.PAGE
    report = page if page.is_file() else None
    return Outcome(
        scores, out.path, checkpoint, report, entry.get("score_threshold"), tuple(entry.get("caveats", ()))
    )
