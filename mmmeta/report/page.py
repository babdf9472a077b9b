"""report.html: one file with its pictures inside."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from mmmeta.drawing import palette
from mmmeta.report.collecting import Collector
from mmmeta.report.findings import Case, Findings
from mmmeta.report.plots import threshold_plot
from mmmeta.report.verdict import remarks, shown

_THUMBNAIL = (480, 480)
_MOST_CONFUSED = 20


def render(
    seen: Collector,
    found: Findings | None,
    entry: Mapping[str, Any],
    curves: bytes | None,
    curve: Sequence[float],
) -> str:
    import jinja2

    task, metrics = seen.task, entry["metrics"]
    main = task.main_score if task.main_score in metrics else next(iter(metrics), "")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "score": lambda value: "n/a" if _is_missing(value) else shown(value, task.full_marks),
        "per_cent": lambda value: "n/a" if _is_missing(value) else f"{value:.0%}",
        "count": "{:,}".format,
        "key": lambda value: -1 if _is_missing(value) else value,
    }
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    page = template.render(
        entry=entry,
        main=main,
        classes=seen.classes,
        per_class=seen.per_class,
        found=found,
        full_marks=task.full_marks,
        remarks=remarks(found, curve, task.full_marks, entry.get("images", 0)),
        curves=curves and _address(curves, "png"),
        thresholds=found and found.by_threshold is not None and _address(threshold_plot(found), "png"),
        confused=found and most_confused(found),
        worst=[_drawn(seen, case) for case in found.worst] if found else [],
        suspects=[_drawn(seen, case) for case in found.suspects] if found else [],
        colours=palette().tolist(),
    )
    return page.encode(errors="replace").decode()  # a file's name may not be text at all


def most_confused(found: Findings) -> list[int]:
    """The rows and columns that are shown, in the classes' order."""
    count, errors = len(found.counts), found.confusion - np.diag(found.confusion.diagonal())
    ranked = np.argsort(-(errors.sum(0) + errors.sum(1))[:count], kind="stable")
    return [*sorted(ranked[:_MOST_CONFUSED].tolist()), *range(count, len(found.names))]


def _is_missing(value: float | None) -> bool:
    return value is None or value == -1 or math.isnan(value)


def _drawn(seen: Collector, case: Case) -> dict[str, Any]:
    whole = Image.fromarray(seen.read(case.path, case.size))
    small = ImageOps.contain(whole, _THUMBNAIL)
    panels = []
    for panel in case.draw(small, small.width / whole.width):
        panel.save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0)
        panels.append(_address(content.getvalue(), "jpeg"))
    return {"name": case.path.name, "caption": case.caption, "panels": panels}


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
