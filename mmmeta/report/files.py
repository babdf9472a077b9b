"""The scores, a plot, a table of the classes, and predictions beside the truth."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmmeta.report.collecting import Collector
from mmmeta.results import sheet
from mmmeta.saving import atomic, save_picture, save_text

METRICS = "metrics.json"


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    finite = {key: value if math.isfinite(value) else None for key, value in metrics.items()}
    save_text(json.dumps(finite, indent=2) + "\n", folder / METRICS)


def write_report(found: Collector, folder: Path) -> None:
    if found.per_class:
        text = io.StringIO()
        columns = [
            ["" if value != value else f"{value:.3f}" for value in row] for row in found.per_class.values()
        ]
        rows = zip(map(_as_text, found.classes), *columns, strict=True)
        csv.writer(text, lineterminator="\n").writerows([("class", *found.per_class), *rows])
        save_text(text.getvalue(), folder / "classes.csv")
    if found.pictures:
        pictures, captions = zip(*found.pictures, strict=True)
        save_picture(sheet(pictures, captions, columns=4), folder / "predictions.jpg")
    if records := list(_logged(folder)):
        _plot(records, found.task.headline, folder / "curves.png")


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def _logged(folder: Path) -> Iterator[dict[str, Any]]:
    """The records of every start of this run. A kill may have cut a line."""
    for path in sorted(folder.glob("*/vis_data/scalars.json")):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                yield json.loads(line)


def _plot(records: Sequence[dict[str, Any]], headline: str, path: Path) -> None:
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
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
