"""Train and evaluate with MMEngine's Runner."""

import io
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config import detections, schedule, stored, tiling
from mmmeta.config.data_fit import describe_data, fingerprint, fit_to_data
from mmmeta.config.data_paths import require_data
from mmmeta.config.flags import (
    Flags,
    set_evaluation,
    set_intervals,
    set_recipe,
    set_sources,
    sets_the_cap,
    with_source_options,
)
from mmmeta.config.initial_weights import drop_backbone_weights, fetch_weights
from mmmeta.config.opening import open_run, open_training
from mmmeta.config.reading import RunConfig, files_of
from mmmeta.config.size import longer_side
from mmmeta.config.tracking import fit_tracking
from mmmeta.data import formats, identity
from mmmeta.data.description import Description
from mmmeta.data.object_sizes import shrinking_note
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind
from mmmeta.log import note
from mmmeta.report.collecting import Collector
from mmmeta.report.files import PAGE, REPORT_FILES, write_report
from mmmeta.runtime import launching
from mmmeta.runtime.hooks import LeanEvaluation
from mmmeta.runtime.host_output import HostOutput, capture_host_output
from mmmeta.runtime.machine import fit_to_machine
from mmmeta.runtime.peers import all_or_none
from mmmeta.runtime.runner import FittedRunner
from mmmeta.runtime.whole_weights import trained_on
from mmmeta.saving import Folder
from mmmeta.tasks import task_of
from mmmeta.training import work_dir
from mmmeta.training.checkpoints import use_safe_checkpoints
from mmmeta.training.loops import use_our_loop
from mmmeta.training.preview import PREVIEW, Preview
from mmmeta.training.resume import prepare_resume
from mmmeta.training.stopping import SaveOnSignal
from mmmeta.training.timing import iterations_for

_FEW_ITERS = 500


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    work_dir: Path
    checkpoint: Path | None
    report: Path | None  # report.html, unless it failed
    score_threshold: float | None  # a detector's, with the best F1


class _Start(Hook):
    priority = "HIGHEST"

    def __init__(self, out: Folder, of_the_data: dict[str, Any]) -> None:
        self.out, self.of_the_data = out, of_the_data

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"]["dataset_meta"] = {
            **checkpoint["meta"].get("dataset_meta", {}),
            **self.of_the_data,
        }

    def before_train(self, runner: Runner) -> None:
        formats.forget()  # the data sets have been built
        if is_main_process():
            work_dir.save_config(self.out, runner.cfg.pretty_text, runner.timestamp)


def train(
    config: str | None, flags: Flags, hooks: Sequence[Hook], show_note: Callable[[str], None]
) -> Outcome:
    began = time.monotonic()
    with capture_host_output(show_note) as output, ExitStack() as job:
        job.enter_context(formats.reading_once())
        cfg, flags = open_training(config, flags)
        launching.start(cfg, flags)
        job.enter_context(all_or_none())
        set_sources(cfg, flags)
        out, last, of_the_data = _write_recipe(cfg, flags)
        folder = out.path
        with work_dir.held(folder), SaveOnSignal() as stopper:
            if stored.last_checkpoint(folder) != last:
                raise UserError(f"another run has just written to {folder}. Choose another --work-dir.")
            if flags.minutes and not last:
                show_note(_fill_the_time(cfg, flags, began))
            report = Collector(task_of(cfg))
            preview = [Preview(out)] if flags.recipe == "best" else []
            ours = [_Start(out, of_the_data), *preview, report, *hooks, stopper]
            runner = _build_runner(cfg, flags, folder, ours, output)
            runner.train()
            if report.metrics is None and runner.val_loop is not None:  # resumed at its end
                runner.val_loop.run()
            return _finish(runner, out, report, "train", stored.last_checkpoint(folder), began)


def evaluate(
    run: str, checkpoint: str | None, flags: Flags, hooks: Sequence[Hook], show_note: Callable[[str], None]
) -> Outcome:
    began = time.monotonic()
    with capture_host_output(show_note) as output, ExitStack() as job:
        cfg = open_run(run, checkpoint, flags)
        launching.start(cfg, flags)
        job.enter_context(all_or_none())
        job.enter_context(formats.reading_once())
        set_evaluation(cfg, flags)
        trained = trained_on(fetch_weights(cfg))
        if not sets_the_cap(flags):
            detections.keep_cap(cfg, trained)
        tiling.set_test_tiles(cfg, flags.tile, flags.size, trained)
        _fit(cfg, found := describe_data(cfg, ("test",), flags.classes, trained, flags.range))
        if found.summaries and not any(summary.counts for summary in found.summaries):
            raise UserError(
                f"{found.summaries[0].split.labels} has no labels in this split, so there is nothing "
                "to score."
            )
        out, report = (
            work_dir.opened(Path(cfg.work_dir), _inputs(found), flags.overwrite),
            Collector(task_of(cfg)),
        )
        out.claim(REPORT_FILES)
        runner = _build_runner(cfg, flags, out.path / "test", [report, *hooks], output)
        runner.largest_evaluation_batch = flags.batch_size or runner.largest_evaluation_batch
        runner.test()
        return _finish(runner, out, report, "test", Path(cfg.load_from), began)


def _write_recipe(cfg: Config, flags: Flags) -> tuple[Folder, Path | None, dict[str, Any]]:
    """Make `cfg` the recipe that is saved.

    Returns the work directory, the checkpoint to resume, and what checkpoints must say of the data.
    """
    sources = with_source_options(cfg, flags)
    folder = Path(sources.work_dir)
    last = _choose_start(folder, flags.resume or sources.get("resume", False))
    meta = stored.read_meta(last) if last else {}
    data = cache(
        partial(
            describe_data, sources, ("train", "val"), flags.classes, trained := trained_on(meta), flags.range
        )
    )
    settings, recipe = meta.get("mmmeta", {}).get("settings") or {}, (cfg.get("mmmeta") or {}).get("recipe")
    if flags.minutes and (saved := settings.get("train_cfg.max_iters")):
        flags = replace(flags, iters=int(saved))
        note(f"The run keeps its length of {flags.iters:,} iterations. --iters sets another.")
    set_recipe(cfg, flags, data, settings)
    require_data(cfg, ("train", "val"))
    cfg.resume, cfg.load_from = bool(last), str(last) if last else cfg.get("load_from")
    drop_backbone_weights(cfg) if last else fetch_weights(cfg)
    if not sets_the_cap(flags) and detections.score_cap(cfg) is None:
        detections.keep_cap(cfg, trained) if last else detections.follow_crowding(cfg, data())
    _fit(cfg, data())
    if data().summaries:
        note("Checked the labels. `mmmeta inspect` also decodes every image.")
    use_our_loop(cfg)
    use_safe_checkpoints(cfg)
    stored.import_mmmeta_first(cfg)
    cfg.mmmeta = {"format": stored.FORMAT, "data": fingerprint(data())}
    cfg.mmmeta.update({"recipe": "best"} if "best" in (flags.recipe, recipe) else {})
    if last:
        prepare_resume(cfg, meta)
    out = work_dir.opened(
        folder, [*_inputs(data()), *([] if stored.is_saved_run(folder) else files_of(cfg))], flags.overwrite
    )
    work_dir.claim_for_training(out, last, meta)
    out.claim([PREVIEW] if flags.recipe == "best" else [])
    barrier()  # every process has looked before one of them writes
    shared = [path for item in data().summaries if item.split.part == "train" for path in item.files]
    of_the_data = {
        "max_detections": detections.score_cap(cfg),
        "scale": tiling.training_scale(cfg, data()),
        "tile": (tiles := tiling.tiling_of(cfg)) and tiles.tile,
        "trained_images": identity.packed(shared, trained.get("trained_images", "")),
    }
    return out, last, {key: value for key, value in of_the_data.items() if value}


def _fill_the_time(cfg: Config, flags: Flags, began: float) -> str:
    """Returns a line that says how."""

    def build(trial: Config, folder: str, stopwatch: Hook) -> Runner:
        return _build_runner(trial, flags, Path(folder), [stopwatch], output)

    if kind(cfg.train_cfg) not in schedule.STANDARD_LOOPS:
        raise UserError(f"--minutes does not work with the config's own {kind(cfg.train_cfg)}. Use --epochs.")
    assert flags.minutes is not None
    validations = -(
        -schedule.length_of(cfg) // cfg.train_cfg.get("val_interval", 1 if schedule.by_epoch(cfg) else 1000)
    )
    fewest = 1 if flags.recipe == "best" and not flags.patience else validations
    with capture_host_output(lambda _: None) as output:  # the run itself will repeat the trial's notes
        iters, fitting, said = iterations_for(
            cfg, flags.minutes, began, range(fewest, validations + 1), build
        )
    schedule.set_iters(cfg, iters)
    set_intervals(cfg, flags, fitting)
    use_our_loop(cfg)
    if flags.recipe == "best" and iters < _FEW_ITERS and cfg.model.backbone.get("init_cfg"):
        said += (
            "\nThat is few for this backbone. --weights none trains a far smaller one, which may score more."
        )
    return said


def _inputs(found: Description) -> list[Path]:
    """Those that a run's own files could replace."""
    files = (path for summary in found.summaries for path in (summary.split.labels, *summary.files))
    return [path for path in files if path.name in REPORT_FILES]


def _fit(cfg: Config, found: Description) -> None:
    fit_to_data(cfg, found)
    size = longer_side(cfg)
    shrinking = shrinking_note(found.summaries[0], size) if found.summaries and size else []
    for line in [*found.all_notes(), *shrinking, *detections.cap_note(cfg)]:
        note(line)


def _choose_start(folder: Path, resume: bool) -> Path | None:
    checkpoint = stored.last_checkpoint(folder) if resume else None
    if checkpoint is None and any(folder.glob("*.pth")):
        advice = "None of them can be resumed" if resume else "Continue it with --resume"
        raise UserError(f"{folder} already holds checkpoints. {advice}, or choose another --work-dir.")
    if resume and checkpoint is None:
        note(f"Nothing to resume in {folder}; starting afresh.")
    return checkpoint


def _build_runner(
    cfg: Config, flags: Flags, folder: Path, hooks: Sequence[Hook], output: HostOutput
) -> FittedRunner:
    work_dir.create(folder)
    final = RunConfig(cfg.to_dict(), filename=stored.CONFIG, cfg_text=" ")
    final.work_dir = str(folder)
    # MMEngine keeps one logger, scope, visualizer and message hub for each name, in the whole process.
    final.experiment_name = f"run_{uuid.uuid4().hex[:8]}"
    (final.get("visualizer") or {}).pop("name", None)  # it then takes that one
    fitted = final.for_fitting()
    fit_to_machine(fitted, flags.cfg_options)
    fit_tracking(fitted)
    with redirect_stdout(io.StringIO()):  # all that the new logger prints is in its file too
        runner: Any = FittedRunner.from_cfg(fitted)
    output.attach(runner.logger)
    for hook in (LeanEvaluation(), *hooks):
        runner.register_hook(hook)
    return runner


def _finish(
    runner: Runner, out: Folder, report: Collector, command: str, checkpoint: Path | None, began: float
) -> Outcome:
    metrics: dict[str, Any] = report.metrics or {}
    scores = {key: float(value) for key, value in metrics.items() if isinstance(value, Real)}
    threshold = None
    if is_main_process():
        scored = {"command": command, "checkpoint": checkpoint and str(checkpoint.absolute()), **report.data}
        scored["seconds"] = round(time.monotonic() - began, 1)
        scored["parameters"] = sum(weight.numel() for weight in runner.model.parameters()) or None
        threshold = write_report(out, Path(os.path.relpath(runner.log_dir, out.path)), report, scores, scored)
    page = out.path / PAGE
    return Outcome(scores, out.path, checkpoint, page if page.is_file() else None, threshold)
