"""The curves of a run."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mmmeta.engine.side_scores import SAMPLE_IMAGES, SAMPLE_SCORE
from mmmeta.utils.wording import amount


def logged(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield the records of every start of this run. A kill may have cut a line."""
    for path in sorted(folder.glob("*/vis_data/scalars.json")):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                yield json.loads(line)


def series(records: Sequence[dict[str, Any]], name: str) -> list[tuple[int, float]]:
    return sorted({record["step"]: record[name] for record in records if name in record}.items())


class Curve(NamedTuple):
    """The main score over a run."""

    points: Sequence[tuple[int, float]] = ()  # a step and the score
    sample: int | None = None  # the number of validation images, if not all were scored


def score_curve(records: Sequence[dict[str, Any]], main_score: str) -> Curve:
    whole = series(records, main_score)
    sampled = series(records, SAMPLE_SCORE)
    if len(sampled) > len(whole):
        return Curve(sampled, int(series(records, SAMPLE_IMAGES)[-1][1]))
    return Curve(whole)


def run_plot(records: Sequence[dict[str, Any]], headline: str, by_epoch: bool) -> tuple[bytes, bool]:
    """Return a PNG file, and whether it has any curve. A single point is none."""
    from matplotlib.figure import Figure

    keys = {key for record in records for key in record}
    panels = {
        ("Training", "iteration"): keys & {"loss"},
        ("Validation", "epoch" if by_epoch else "iteration"): {key for key in keys if key.endswith(headline)},
    }
    curves = {}
    for titles, names in panels.items():
        lines = {name: series(records, name) for name in sorted(names)}
        if titles[0] == "Validation" and SAMPLE_SCORE in keys:
            images = amount(int(series(records, SAMPLE_IMAGES)[-1][1]), "image")
            lines[f"on a fixed sample of {images}"] = series(records, SAMPLE_SCORE)
        if any(len(points) > 1 for points in lines.values()):
            curves[titles] = lines
    figure = Figure(figsize=(5 * max(len(curves), 1), 3.2), layout="constrained")
    for index, ((title, unit), lines) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), index, title=title, xlabel=unit)
        for name, points in lines.items():
            axes.plot(*zip(*points, strict=True), marker="." if name == "loss" else "o", label=name)
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    if not curves:
        figure.text(0.5, 0.5, "The run has logged too few values for a curve.", ha="center")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue(), bool(curves)
