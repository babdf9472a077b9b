"""Send the frameworks' logging, printing and warnings to the log file instead of the console."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from mmengine.logging import MMLogger

from mmmeta.ops import self_test
from mmmeta.utils.errors import SetupWarning, SlowPathWarning
from mmmeta.utils.log import is_note


class _Notes(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show
        self.addFilter(lambda record: is_note(record) or record.name == self_test.LOGGER.name)

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


class FrameworkOutput(io.TextIOBase):
    """It stands in for stdout, and holds what is printed until there is a log file to put it in."""

    def __init__(self, show_note: Callable[[str], None]) -> None:
        self._notes = _Notes(show_note)
        self._held: list[str] = []
        self._file: logging.FileHandler | None = None
        self._taken: dict[logging.Logger, list[logging.Handler]] = {}

    def write(self, text: str) -> int:
        if self._file is not None and self._file.stream is not None:
            self._file.stream.write(text)
            self._file.flush()
        else:
            self._held.append(text)
        return len(text)

    def silence(self, logger: logging.Logger) -> None:
        """Let only notes through, until `release`. Its file may be an earlier run's."""
        self._taken[logger] = logger.handlers
        logger.handlers = [self._notes]

    def attach(self, logger: MMLogger) -> None:
        """Take over the run's own logger, which also keeps its file."""
        files = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        self.silence(logger)
        logger.handlers += files
        if files:
            self._file = files[0]
            self.write("".join(self._held))
        self._held.clear()

    def release(self) -> None:
        for logger, handlers in self._taken.items():
            logger.handlers = handlers


@contextmanager
def capture_framework_output(show_note: Callable[[str], None]) -> Iterator[FrameworkOutput]:
    output = FrameworkOutput(show_note)

    def log_warning(message: Warning | str, category: type[Warning], file: str, line: int, *_: Any) -> None:
        if issubclass(category, SetupWarning | SlowPathWarning):
            show_note(str(message))
        output.write(warnings.formatwarning(message, category, file, line))

    with warnings.catch_warnings(), redirect_stdout(output):  # type: ignore[type-var]
        warnings.showwarning = log_warning  # type: ignore[assignment]
        output.silence(MMLogger.get_current_instance())
        output.silence(self_test.LOGGER)
        try:
            yield output
        finally:
            output.release()
