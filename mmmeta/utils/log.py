"""Log lines that matter enough for the console."""

import logging

from mmengine.logging import MMLogger


def note(message: str) -> None:
    """Write to the run's log. Our commands, which hide the frameworks' lines, also print it."""
    MMLogger.get_current_instance().info(message, extra={"mmmeta_note": True})


def is_note(record: logging.LogRecord) -> bool:
    return hasattr(record, "mmmeta_note")
