"""The files that an evaluation leaves in the work directory."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmmeta.config.stored import HISTORY, history_in
from mmmeta.drawing import sheet
from mmmeta.report import page, plots
from mmmeta.report.collecting import Collector, optional
from mmmeta.report.findings import Findings
from mmmeta.results import SCORE_THRESHOLD
from mmmeta.saving import Folder

METRICS, TABLE, SHEET, CURVES = "metrics.json", "classes.csv", "predictions.jpg", "curves.png"
PAGE, PREDICTIONS = "report.html", "test_predictions.json"
REPORT_FILES = (PAGE, METRICS, TABLE, SHEET, CURVES, HISTORY, PREDICTIONS)


def write_report(
    out: Folder, log_folder: Path, seen: Collector, scores: Mapping[str, float], scored: Mapping[str, Any]
) -> float | None:
    """The latest results lie in `out`. A copy stays in `log_folder`, and the history lists it.

    Returns a detector's best threshold.
    """
    history = _history(out, log_folder / "earlier")
    metrics = {key: value if math.isfinite(value) else None for key, value in scores.items()}
    entry = {**scored, "folder": log_folder.as_posix(), "metrics": metrics}

    def put(name: str, content: Any) -> None:
        for place in (log_folder / name, name):
            out.remove(place) if content is None else out.write(place, content)

    def record() -> None:
        out.write(log_folder / HISTORY, _json([entry]))
        out.write(HISTORY, _json([*history, entry]))

    put(METRICS, _json(metrics))
    put(TABLE, _table(seen))
    record()
    for name in (SHEET, PAGE, PREDICTIONS):  # none may outlive its scores
        out.remove(name)
    found: Findings | None = None
    if seen.analysis and scored.get("command") == "test":
        with optional(PREDICTIONS):
            records = seen.analysis.records(seen.loop.evaluator.metrics)
            put(PREDICTIONS, None if records is None else json.dumps(records))
    with optional("the analysis of errors"):
        found = seen.analysis.findings(seen.loop.evaluator.metrics) if seen.analysis else None
    if (threshold := found.threshold if found else None) is not None:
        entry["score_threshold"] = threshold
        record()
    with optional(SHEET):
        if pictures := list(seen.pictures(SCORE_THRESHOLD if threshold is None else threshold)):
            put(SHEET, sheet([picture for picture, _ in pictures], [text for _, text in pictures], columns=4))
    with optional(PAGE):
        logged = list(plots.logged(out.path))
        if curves := plots.run_plot(logged, seen.task.headline, seen.by_epoch) if logged else None:
            out.write(CURVES, curves)
        curve = plots.series(logged, seen.task.main_score) if scored.get("command") == "train" else []
        if metrics:
            put(PAGE, page.render(seen, found, entry, curves, [score for _, score in curve]))
    return threshold


def looks_like_ours(path: Path) -> bool:
    """For a file with no record. Three of these names are ones that users choose too."""
    starts = {TABLE: rb"class,(\w+ AP|IoU)", PAGE: rb"(?s).{0,200}<title>mmmeta report<"}
    starts[PREDICTIONS] = rb'\[(\]$|\{"image_id": [^,]+, "file_name": |\{"path": .*?, "class_name": )'
    return path.is_file() and (
        path.name not in starts or bool(re.match(starts[path.name], path.read_bytes()))
    )


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _history(out: Folder, spare: Path) -> list[Any]:
    """Results from a release that kept none are copied to `spare`, and begin it."""
    if history := history_in(out.path):
        return history
    with suppress(OSError, json.JSONDecodeError, UnicodeError):
        metrics = json.loads((out.path / METRICS).read_bytes())
        for name in (name for name in (METRICS, TABLE, SHEET) if (out.path / name).is_file()):
            out.write(spare / name, (out.path / name).read_bytes())
        return [{"command": None, "checkpoint": None, "folder": spare.as_posix(), "metrics": metrics}]
    return []


def _json(content: Any) -> str:
    return json.dumps(content, indent=2) + "\n"


def _table(found: Collector) -> str | None:
    if not found.per_class:
        return None
    columns = [
        ["" if value != value else f"{value:.3f}" for value in row] for row in found.per_class.values()
    ]
    return csv_text([("class", *found.per_class), *zip(found.classes, *columns, strict=True)])


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
