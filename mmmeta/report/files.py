"""The scores, a plot, a table of the classes, and predictions beside the truth."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmmeta.report.collecting import Collector
from mmmeta.results import sheet
from mmmeta.saving import Folder

METRICS, TABLE, SHEET, CURVES = "metrics.json", "classes.csv", "predictions.jpg", "curves.png"
HISTORY = "evaluations.json"
REPORT_FILES = (METRICS, TABLE, SHEET, CURVES, HISTORY)


def write_report(
    out: Folder, log_folder: Path, found: Collector, scores: Mapping[str, float], scored: Mapping[str, Any]
) -> None:
    """The latest results lie in `out`. A copy stays in `log_folder`, and the history lists it."""
    history = _history(out, log_folder / "earlier")
    metrics = {key: value if math.isfinite(value) else None for key, value in scores.items()}
    entry = {**scored, "folder": log_folder.as_posix(), "metrics": metrics}
    results: dict[str, Any] = {METRICS: _json(metrics), TABLE: _table(found), SHEET: None}
    if found.pictures:
        pictures, captions = zip(*found.pictures, strict=True)
        results[SHEET] = sheet(pictures, captions, columns=4)
    for name, content in results.items():
        for place in (log_folder / name, name):
            out.remove(place) if content is None else out.write(place, content)
    out.write(log_folder / HISTORY, _json([entry]))
    out.write(HISTORY, _json([*history, entry]))
    if records := list(_logged(out.path)):
        with out.writing(CURVES) as partial:
            _plot(records, found.task.headline).savefig(partial, format="png", dpi=100)


def looks_like_ours(path: Path) -> bool:
    """For a file with no record. Of these names, only the table's is one that users choose too."""
    return path.is_file() and (
        path.name != TABLE or bool(re.match(rb"class,(\w+ AP|IoU)", path.read_bytes()))
    )


def _history(out: Folder, spare: Path) -> list[Any]:
    """Results from a release that kept none are copied to `spare`, and begin it."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return [entry for entry in json.loads((out.path / HISTORY).read_bytes()) if "metrics" in entry]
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
    text = io.StringIO()
    columns = [
        ["" if value != value else f"{value:.3f}" for value in row] for row in found.per_class.values()
    ]
    rows = zip(map(_as_text, found.classes), *columns, strict=True)
    csv.writer(text, lineterminator="\n").writerows([("class", *found.per_class), *rows])
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def _logged(folder: Path) -> Iterator[dict[str, Any]]:
    """The records of every start of this run. A kill may have cut a line."""
    for path in sorted(folder.glob("*/vis_data/scalars.json")):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                yield json.loads(line)


def _plot(records: Sequence[dict[str, Any]], headline: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    keys = {key for record in records for key in record}
    for axes, names in ((losses, keys & {"loss"}), (scores, {key for key in keys if key.endswith(headline)})):
        for name in sorted(names):
            points = sorted({record["step"]: record[name] for record in records if name in record}.items())
            axes.plot(*zip(*points, strict=True), marker="." if axes is losses else "o", label=name)
            axes.legend()
    losses.set(title="Training", xlabel="iteration")
    scores.set(title="Validation", xlabel="iteration, or epoch in a schedule of epochs")
    return figure
