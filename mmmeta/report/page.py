"""report.html: one file with its pictures, its style and its script inside."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmmeta.evaluation.analysis.examples import most_confused
from mmmeta.evaluation.analysis.findings import RIGHT, Cell, Findings
from mmmeta.report import verdict
from mmmeta.report.collector import Collector
from mmmeta.report.gallery import data_address, gallery_of
from mmmeta.report.glossary import explained
from mmmeta.report.paths import from_data
from mmmeta.report.plots import Curve
from mmmeta.report.setting import Setting
from mmmeta.utils.wording import amount, with_count

_MOST_CONFUSED = 40
_MARKING_COLOURS = ((128, 128, 128), (255, 45, 135))  # of ignored and of wrong pixels
_SCRIPTS = ("drawing.js", "viewer.js", "page.js")


def render(
    collector: Collector,
    findings: Findings | None,
    entry: Mapping[str, Any],
    curves: bytes | None,
    curve: Curve,
    setting: Setting,
) -> str:
    import jinja2

    full_marks = collector.task.results.full_marks
    metrics = entry["metrics"]
    main = (
        collector.task.results.main_score
        if collector.task.results.main_score in metrics
        else next(iter(metrics))
    )
    scores = {main: metrics[main], **metrics}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "score": lambda value: "n/a" if _is_missing(value) else verdict.shown(value, full_marks),
        "per_cent": lambda value: "n/a" if _is_missing(value) else f"{value:.0%}",
        "count": "{:,}".format,
        "amount": amount,
        "into": lambda count, text: with_count(text, count),
        "key": lambda value: "" if _is_missing(value) else value,
        "explained": explained,
        "title_of": verdict.class_score_title,
    }
    page = environment.from_string(_source("page.html")).render(
        entry=entry,
        checkpoint=entry.get("checkpoint") and Path(entry["checkpoint"]).name,
        labels=_label_files(entry, setting),
        earlier_scores=entry.get("earlier_metrics", {}),
        main=main,
        scores=scores,
        model=collector.model,
        date=f"{datetime.now():%Y-%m-%d %H:%M}",
        classes=collector.classes,
        findings=findings,
        full_marks=full_marks,
        remarks=verdict.remarks(findings, collector.classes, scores, curve, full_marks, setting),
        curves=curves and data_address(curves, "png"),
        style=_source("page.css"),
        script="\n".join(map(_source, _SCRIPTS)),
        **(_of_findings(collector, findings, scores, main, setting.sources) if findings else {}),
    )
    return page.encode(errors="replace").decode()  # a file's name may not be text at all


def _label_files(entry: Mapping[str, Any], setting: Setting) -> str:
    paths = list(map(Path, [entry.get("labels", ""), *entry.get("more_labels", ())]))
    folder, names = from_data(paths, setting.sources)
    return " and ".join(folder + name for name in names.values())


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _of_findings(
    collector: Collector, findings: Findings, scores: Mapping[str, Any], main: str, sources: Sequence[Path]
) -> dict[str, Any]:
    classes = collector.classes
    natural = sorted(range(len(classes)), key=lambda label: _natural_key(classes[label]))
    ranking = np.where(findings.counts > 0, np.nan_to_num(findings.class_scores), np.inf)
    other_scores = {
        name: values
        for name, values in collector.per_class.items()
        if name not in (findings.class_score, "precision", "recall")
    }
    certainty = None
    if main == collector.task.results.main_score and not _is_missing(scores[main]):
        certainty = verdict.certainty(findings, scores[main], collector.task.results.full_marks)
    gallery, shown_cells = gallery_of(findings, collector.read, sources)
    is_filled = _filled_cells(findings)
    data = {
        "unit": findings.unit,
        "classes": classes,
        "colours": distinct_colours(len(classes)) if findings.unit == "pixels" else [],
        "cuts": findings.cuts,
        "countedStep": findings.cuts.index(findings.cut) if findings.cut else 0,
        "kinds": [RIGHT, *(loss.kind for loss in findings.losses)],
        **gallery,
    }
    return {
        "certainty": certainty,
        "natural": natural,
        "ranked": sorted(natural, key=ranking.__getitem__),
        "class_scores": {findings.class_score: findings.class_scores, **other_scores},
        "confused": _labels_of_the_matrix(findings, natural, is_filled, shown_cells),
        "is_filled": is_filled,
        "data": data,
    }


def _natural_key(name: str) -> list[Any]:
    """Put “class 2” before “class 10”."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _filled_cells(findings: Findings) -> np.ndarray:
    """Mark the matrix's cells that get a figure. Those of pixels are whole per cents of their row."""
    least_share = 0.005 if findings.unit == "pixels" else 0
    confusion = findings.confusion
    return (confusion > 0) & (confusion >= least_share * confusion.sum(1, keepdims=True))


def _labels_of_the_matrix(
    findings: Findings, natural: Sequence[int], is_filled: np.ndarray, shown_cells: set[Cell]
) -> list[int]:
    """Return the most confused classes, as far as the page has an example for each of their cells."""
    lacks_an_example = is_filled.copy()
    for cell in shown_cells:
        lacks_an_example[cell] = False
    no_partner = list(range(len(natural), len(is_filled)))  # a detector's last row and column
    chosen: list[int] = []
    for label in most_confused(findings.confusion):
        labels = [*chosen, label, *no_partner]
        has_room = len(chosen) < _MOST_CONFUSED and label not in no_partner
        if has_room and not lacks_an_example[np.ix_(labels, labels)].any():
            chosen.append(label)
    return [*(label for label in natural if label in chosen), *no_partner]


def distinct_colours(count: int) -> list[list[int]]:
    """Return colours, each as far as can be from the earlier ones and from those that mark pixels."""
    colours = np.array([*_MARKING_COLOURS, *product(range(20, 256, 29), repeat=3)], np.uint8)
    perceived = cv2.cvtColor(colours[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    distances = np.linalg.norm(perceived[:, None] - perceived[: len(_MARKING_COLOURS)], axis=2).min(1)
    chosen = []
    for _ in range(count):
        farthest = distances.argmax()
        chosen.append(colours[farthest].tolist())
        distances = np.minimum(distances, np.linalg.norm(perceived - perceived[farthest], axis=1))
    return chosen


def _is_missing(value: float | None) -> bool:
    return value is None or value == -1 or math.isnan(value)
