"""What `train` and `test` print at their end."""

from mmengine.dist import is_main_process

from mmmeta.api import Outcome
from mmmeta.config.files.stored import REPORT_FILES
from mmmeta.utils.console import new_console, say, table


def show_outcome(outcome: Outcome) -> None:
    if not is_main_process():
        return
    # COCO's -1 means that the data has no object of that size.
    rows = [[name, "n/a" if value == -1 else f"{value:.3f}"] for name, value in outcome.metrics.items()]
    header = ["metric", "value"]
    if outcome.published:
        header.append("the authors' value")
        for row in rows:
            row.append(f"{outcome.published[row[0]]:.3f}" if row[0] in outcome.published else "")
    new_console().print(table(header, rows))
    for line in outcome.caveats:
        say(line)
    if outcome.score_threshold is not None:
        say(f"The score threshold with the best F1 is {outcome.score_threshold:g}.")
    written = [name for name in REPORT_FILES if (outcome.work_dir / name).exists()]
    say(f"In {outcome.work_dir}: {', '.join(written)}")
