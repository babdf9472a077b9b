"""The files that an evaluation leaves in the work directory."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmmeta.config.files.stored import (
    CLASS_TABLE,
    CURVES,
    HISTORY,
    METRICS,
    PAGE,
    PREDICTIONS,
    SHEET,
    SUSPECTS,
    history_in,
)
from mmmeta.evaluation.analysis.findings import Findings, Suspect
from mmmeta.report import page, plots
from mmmeta.report.collector import Collector, optional
from mmmeta.report.setting import setting_of
from mmmeta.report.verdict import commonest_answer
from mmmeta.results import SCORE_THRESHOLD
from mmmeta.utils.drawing import sheet
from mmmeta.utils.saving import Folder
from mmmeta.utils.spreadsheets import csv_text


def write_report(
    out: Folder, log_folder: Path, collector: Collector, scores: Mapping[str, float], facts: Mapping[str, Any]
) -> dict[str, Any]:
    """Write the latest results to `out` and a lasting copy to `log_folder`, and list them in the history.

    Returns the history's new entry.
    """
    history = history_in(out.path)
    metrics = for_json(scores)
    entry = {**facts, "folder": log_folder.as_posix(), "metrics": metrics}

    def write_history() -> None:
        out.write(log_folder / HISTORY, _json([entry]))
        out.write(HISTORY, _json([*history, entry]))

    # The scores come first, so that they stand whatever fails later.
    _write_twice(out, log_folder, METRICS, _json(metrics))
    _write_twice(out, log_folder, CLASS_TABLE, _class_table(collector))
    write_history()
    for name in (SHEET, PAGE, PREDICTIONS, SUSPECTS):  # none may outlive its scores
        out.remove(name)

    findings = None
    if collector.analysis and facts.get("command") == "test":
        with optional(PREDICTIONS):
            records = collector.analysis.records(collector.loop.evaluator.metrics)
            _write_twice(out, log_folder, PREDICTIONS, None if records is None else json.dumps(records))
    if collector.analysis:
        with optional("the analysis of errors"):
            findings = collector.analysis.findings(collector.loop.evaluator.metrics, collector.threshold)
    if findings:
        _write_twice(out, log_folder, SUSPECTS, _suspect_table(findings.suspects))
    if findings and findings.best_threshold is not None:
        entry["score_threshold"] = findings.best_threshold
    caveats = [*collector.caveats, *(commonest_answer(findings, collector.classes) if findings else ())]
    if caveats:
        entry["caveats"] = caveats
    write_history()
    write_pictures(out, log_folder, collector, findings, entry)
    return entry


def write_pictures(
    out: Folder, log_folder: Path, collector: Collector, findings: Findings | None, entry: Mapping[str, Any]
) -> None:
    """Write the sheet of predictions, the curves and the page."""
    with optional(SHEET):
        shown = list(collector.pictures(collector.threshold or entry.get("score_threshold", SCORE_THRESHOLD)))
        if shown:
            pictures, captions = zip(*shown, strict=True)
            _write_twice(out, log_folder, SHEET, sheet(pictures, captions, columns=4))
    with optional(PAGE):
        logged = list(plots.logged(out.path))
        curves = None
        if logged:
            picture, has_a_curve = plots.run_plot(logged, collector.task.results.headline, collector.by_epoch)
            out.write(CURVES, picture)
            curves = picture if has_a_curve else None
        if entry["metrics"]:
            setting = setting_of(collector.cfg, collector.mode, entry.get("checkpoint"), out.path)
            is_of_this_model = setting.length and setting.folder.resolve() == out.path.resolve()
            curve = plots.score_curve(logged if is_of_this_model else [], collector.task.results.main_score)
            html = page.render(collector, findings, entry, curves, curve, setting)
            _write_twice(out, log_folder, PAGE, html)


def _write_twice(out: Folder, log_folder: Path, name: str, content: Any) -> None:
    """Write a file in both folders. With no content, an earlier one of that name is removed."""
    for path in (log_folder / name, Path(name)):
        if content is None:
            out.remove(path)
        else:
            out.write(path, content)


def for_json(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _json(content: Any) -> str:
    return json.dumps(content, indent=2) + "\n"


def _class_table(collector: Collector) -> str | None:
    if not collector.per_class:
        return None
    columns = []
    for values in collector.per_class.values():
        columns.append(["" if math.isnan(value) else f"{value:.3f}" for value in values])
    return csv_text([("class", *collector.per_class), *zip(collector.classes, *columns, strict=True)])


def _suspect_table(suspects: Sequence[Suspect]) -> str:
    rows: list[Sequence[Any]] = [("file", "box", "annotation_id", "label", "prediction", "score", "reason")]
    for item in suspects:
        box = item.label_box or item.predicted_box
        box_text = json.dumps([round(value, 1) for value in box]) if box else ""
        position = (os.path.abspath(item.path), box_text, item.annotation_id)
        rows.append((*position, item.label, item.prediction, round(float(item.score), 3), item.caption))
    return csv_text(rows)
