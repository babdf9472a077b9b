"""Draw the figures of `mmmeta benchmark --json`: draw_chart.py PICTURE TITLE=REPORT..."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

if __name__ == "__main__":
    reports = dict(argument.split("=", 1) for argument in sys.argv[2:])
    figure = Figure(figsize=(10, 1.6 * len(reports)), layout="constrained")
    grid = figure.subplots(len(reports), 2, sharex=True, squeeze=False)
    for pair, (title, file) in zip(grid, reports.items(), strict=True):
        for axes, work in zip(pair, json.loads(Path(file).read_text())["comparisons"], strict=True):
            rows = sorted(work["rows"], key=lambda row: row["speed_up"])
            names = [row["name"].replace("fused=False", "stock") for row in rows]
            colours = ["tab:blue" if name.startswith("mmmeta") else "silver" for name in names]
            bars = axes.barh(names, [row["speed_up"] for row in rows], color=colours)
            axes.bar_label(bars, fmt="%.2f", padding=2)
            axes.set_xmargin(0.15)
            axes.set_title(f"{title}: {work['work']}", fontsize=10)
    figure.supxlabel("times the speed of the stock model in torch", fontsize=10)
    figure.savefig(sys.argv[1], dpi=100)
