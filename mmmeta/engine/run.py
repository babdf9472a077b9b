"""Train and evaluate with MMEngine's Runner."""

import io
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.engine import data_setup, work_dir
from mmmeta.engine.checkpoints import use_safe_checkpoints
from mmmeta.engine.configs import RunConfig, find_config
from mmmeta.engine.data_paths import require_data
from mmmeta.engine.flags import Flags
from mmmeta.engine.host_output import HostOutput, capture_host_output
from mmmeta.engine.initial_weights import fetch_weights
from mmmeta.engine.loops import use_our_loop
from mmmeta.engine.opening import open_config, open_run
from mmmeta.engine.report import Report
from mmmeta.engine.resume import prepare_resume
from mmmeta.engine.stopping import SaveOnSignal
from mmmeta.engine.whole_weights import trained_on
from mmmeta.errors import UserError
from mmmeta.log import note
from mmmeta.runtime.machine import fit_to_machine
from mmmeta.runtime.peers import all_or_none
from mmmeta.runtime.runner import FittedRunner
from mmmeta.saving import save_text


@dataclass(frozen=True)
class Result:
    metrics: dict[str, float]
    work_dir: Path


class _SaveConfig(Hook):
    priority = "HIGHEST"

    def before_train(self, runner: Runner) -> None:
        if is_main_process():
            save_text(runner.cfg.pretty_text, Path(runner.work_dir, work_dir.CONFIG))


def train(config: str, flags: Flags, hooks: Sequence[Hook], show_note: Callable[[str], None]) -> Result:
    with capture_host_output(show_note) as output, ExitStack() as job:
        cfg = open_config(find_config(config), flags, training=True)
        job.enter_context(all_or_none())
        folder = Path(cfg.work_dir)
        require_data(cfg, ("train", "val"))
        last = _choose_start(cfg, folder, flags.resume or cfg.get("resume", False))
        meta = fetch_weights(cfg)
        found = data_setup.fit_to_data(
            cfg, ("train", "val"), flags.classes, trained_on(meta) if last else None
        )
        for line in found.all_notes():
            note(line)
        use_our_loop(cfg)
        use_safe_checkpoints(cfg)
        cfg.mmmeta = {"format": work_dir.FORMAT, "data": data_setup.fingerprint(found)}
        del found  # as large as the data set
        if last:
            prepare_resume(cfg, meta)
        with work_dir.held(folder), SaveOnSignal() as stopper:
            if work_dir.last_checkpoint(folder) != last:
                raise UserError(f"another run has just written to {folder}. Choose another --work-dir.")
            report = Report()
            runner = _build_runner(cfg, flags, folder, [_SaveConfig(), report, *hooks, stopper], output)
            runner.train()
            if report.metrics is None and runner.val_loop is not None:  # resumed at its end
                runner.val_loop.run()
            return _finish(runner, folder, report)


def evaluate(
    run: str, checkpoint: str | None, flags: Flags, hooks: Sequence[Hook], show_note: Callable[[str], None]
) -> Result:
    with capture_host_output(show_note) as output, ExitStack() as job:
        cfg = open_run(run, checkpoint, flags)
        job.enter_context(all_or_none())
        for line in data_setup.fit_to_data(
            cfg, ("test",), flags.classes, trained_on(fetch_weights(cfg))
        ).all_notes():
            note(line)
        folder, report = Path(cfg.work_dir), Report()
        runner = _build_runner(cfg, flags, folder / "test", [report, *hooks], output)
        runner.largest_evaluation_batch = flags.batch_size or runner.largest_evaluation_batch
        runner.test()
        return _finish(runner, folder, report)


def _choose_start(cfg: Config, folder: Path, resume: bool) -> Path | None:
    checkpoint = work_dir.last_checkpoint(folder) if resume else None
    if checkpoint is None and any(folder.glob("*.pth")):
        advice = "None of them can be resumed" if resume else "Continue it with --resume"
        raise UserError(f"{folder} already holds checkpoints. {advice}, or choose another --work-dir.")
    if resume and checkpoint is None:
        note(f"Nothing to resume in {folder}; starting afresh.")
    cfg.resume = checkpoint is not None
    if checkpoint is not None:
        cfg.load_from = str(checkpoint)
    barrier()  # every process has looked before one of them writes
    return checkpoint


def _build_runner(
    cfg: Config, flags: Flags, folder: Path, hooks: Sequence[Hook], output: HostOutput
) -> FittedRunner:
    work_dir.create(folder)
    final = RunConfig(cfg.to_dict(), filename=work_dir.CONFIG, cfg_text=" ")
    final.work_dir = str(folder)
    # MMEngine keeps one logger, scope, visualizer and message hub for each name, in the whole process.
    final.experiment_name = f"run_{uuid.uuid4().hex[:8]}"
    (final.get("visualizer") or {}).pop("name", None)  # it then takes that one
    fitted = final.for_fitting()
    fit_to_machine(fitted, flags.cfg_options)
    with redirect_stdout(io.StringIO()):  # all that the new logger prints is in its file too
        runner: Any = FittedRunner.from_cfg(fitted)
    output.attach(runner.logger)
    for hook in hooks:
        runner.register_hook(hook)
    return runner


def _finish(runner: Runner, folder: Path, report: Report) -> Result:
    metrics: dict[str, Any] = report.metrics or {}
    scores = {key: float(value) for key, value in metrics.items() if isinstance(value, Real)}
    if is_main_process():
        # The copy beside the log outlives the next evaluation.
        for target in (Path(runner.log_dir), folder):
            work_dir.write_metrics(target, scores)
        report.write(folder)
    return Result(scores, folder)
