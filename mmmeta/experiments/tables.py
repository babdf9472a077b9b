"""A table for a paper: a row for each setting, with its size, and its scores' mean and spread over seeds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mmmeta.config.files import stored
from mmmeta.config.files.reading import read_config
from mmmeta.engine.framework_output import capture_framework_output
from mmmeta.experiments.counting import Cost, count_config
from mmmeta.tasks import TASKS
from mmmeta.utils.spreadsheets import csv_text

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, a bracket or a star would be its option
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Row:
    setting: Mapping[str, str]  # what tells it from the other rows
    scores: Sequence[Mapping[str, float | None]]  # of each finished run
    cost: Cost | None
    unfinished: int = 0
    milliseconds: float | None = None  # to predict on one image

    def mean_and_spread(self, key: str) -> tuple[float | None, float | None]:
        """Return the mean and the sample standard deviation, which one run does not have."""
        values = [value for scores in self.scores if (value := scores.get(key)) is not None and value != -1]
        if not values or len(values) < len(self.scores):  # a mean without the run that diverged would flatter
            return None, None
        return fmean(values), stdev(values) if len(values) > 1 else None


def cost_of(run: Path) -> Cost | None:
    """Return None for a folder with no config, or for a model that the frameworks cannot run without data."""
    if not stored.is_saved_run(run):
        return None
    with capture_framework_output(lambda message: None):
        cfg = read_config(run / stored.CONFIG)
        try:
            return count_config(cfg).total
        except Exception:  # any head; `mmmeta flops` shows the error
            return None


def text_rows(rows: Sequence[Row]) -> list[list[str]]:
    """Return the header and the rows, with the main scores in percent."""
    keys = _setting_keys(rows)
    main_scores = [key for key in _score_keys(rows) if any(key == task.results.main_score for task in TASKS)]
    percent = {task.results.main_score: 100 / task.results.full_marks for task in TASKS}
    scores = main_scores or _score_keys(rows)
    is_timed = any(row.milliseconds for row in rows)
    lines = [[*keys, "runs", "M parameters", "GMACs", *(["ms"] if is_timed else []), *scores]]
    for row in rows:
        runs = (
            f"{len(row.scores)} of {len(row.scores) + row.unfinished}"
            if row.unfinished
            else str(len(row.scores))
        )
        line = [*(row.setting.get(key, "-") for key in keys), runs]
        line += [f"{row.cost.params / 1e6:.2f}", f"{row.cost.macs / 1e9:.2f}"] if row.cost else ["-", "-"]
        if is_timed:
            line.append(f"{row.milliseconds:.1f}" if row.milliseconds else "-")
        for key in scores:
            values = (value * percent.get(key, 1) for value in row.mean_and_spread(key) if value is not None)
            line.append(" ± ".join(f"{value:.1f}" for value in values) or "-")
        lines.append(line)
    return lines


def as_csv(rows: Sequence[Row]) -> str:
    """Return every score, on the scale of metrics.json."""
    keys = _setting_keys(rows)
    scores = _score_keys(rows)
    statistics = [f"{key} {name}" for key in scores for name in ("mean", "std")]
    lines: list[list[Any]] = [[*keys, "runs", "unfinished", "params", "macs", "inference ms", *statistics]]
    for row in rows:
        values = [value for key in scores for value in row.mean_and_spread(key)]
        rounded = [None if value is None else round(value, 6) for value in values]
        setting = [_as_cell(row.setting.get(key, "")) for key in keys]
        costs = [*(row.cost or (None, None)), row.milliseconds]
        lines.append([*setting, len(row.scores), row.unfinished, *costs, *rounded])
    return csv_text(lines)


def as_latex(rows: Sequence[Row]) -> str:
    """Return a table that needs the booktabs package."""
    header, *body = text_rows(rows)
    settings = len(_setting_keys(rows))
    columns = "l" * settings + "r" * (len(header) - settings)
    lines = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", _latex_line(header), r"\midrule"]
    lines += [*map(_latex_line, body), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _latex_line(cells: Sequence[str]) -> str:
    return " & ".join(" ".join(cell.split()).translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"


def _as_cell(text: str) -> Any:
    """Return a negative number as a number, since it is no formula."""
    return int(text) if re.fullmatch(r"-[1-9]\d*", text) else text


def _setting_keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.setting))


def _score_keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for scores in row.scores for key in scores))
