"""What `train` and `test` print at their end."""

from mmengine.dist import is_main_process

from mmmeta.config.files.stored import REPORT_FILES
from mmmeta.pipeline.outcome import Outcome
from mmmeta.utils.console import new_console, say, table


def show_outcome(outcome: Outcome, command: str) -> None:
    if not is_main_process():
        return
    columns = {
        "value": outcome.metrics,
        "the earlier model's": outcome.earlier_metrics,
        "the authors' value": outcome.published,
    }
    columns = {title: values for title, values in columns.items() if values}
    rows = [[name, *(_shown(values.get(name)) for values in columns.values())] for name in outcome.metrics]
    new_console().print(table(["metric", *columns], rows))
    for line in outcome.caveats:
        say(line)
    if outcome.score_threshold is not None:
        which = "with the best F1" if command == "train" else "that `predict` uses"
        say(f"The score threshold {which} is {outcome.score_threshold:g}.")
    written = [name for name in REPORT_FILES if (outcome.work_dir / name).exists()]
    say(f"In {outcome.work_dir}: {', '.join(written)}")


def _shown(value: float | None) -> str:
    if value is None:
        return ""
    return "n/a" if value == -1 else f"{value:.3f}"  # COCO's -1 means that no object has that size
