"""A progress bar on a terminal, and an occasional line in a file or pipe."""

import math
import time
from datetime import timedelta

from rich import progress
from rich.console import Console
from rich.table import Column
from rich.text import Text


class _TimeLeft(progress.TimeRemainingColumn):
    """An estimate from the pace so far, unless the time is known."""

    def render(self, task: progress.Task) -> Text:
        seconds = task.fields.get("seconds_left")
        if seconds is None or task.finished:
            return super().render(task)
        return Text(str(timedelta(seconds=max(0, round(seconds)))), style="progress.remaining")


class Progress:
    def __init__(self, console: Console, label: str, total: int, done: int = 0) -> None:
        self.total = total
        self.next_showing = 0.0
        self.bar = progress.Progress(
            progress.TextColumn("{task.description:<5} [{task.percentage:3.0f}%]", markup=False),
            *([progress.BarColumn(20)] if console.is_terminal else []),
            # This column alone wraps, where a terminal is narrow.
            progress.TextColumn(
                "{task.completed}/{task.total}  {task.fields[detail]}", markup=False, table_column=Column()
            ),
            _TimeLeft(),
            "left",
            console=console,
            auto_refresh=False,  # no thread, since loader workers are forked while the bar is open
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=math.inf,
        )
        self.task = self.bar.add_task(label, total=total, completed=done, detail="")

    def update(self, done: int, detail: str = "", seconds_left: float | None = None) -> None:
        self.bar.update(self.task, total=self.total, completed=done, detail=detail, seconds_left=seconds_left)
        if done == self.total or time.monotonic() >= self.next_showing:
            on_terminal = self.bar.console.is_terminal
            self.next_showing = time.monotonic() + (0.2 if on_terminal else 30)
            if on_terminal:
                self.bar.live.start()
            else:
                self.bar.console.print(self.bar)
            self.bar.refresh()

    def close(self) -> None:
        self.bar.live.stop()
