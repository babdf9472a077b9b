"""Settings for a process that a command has to itself."""

import gc
import os
import sys
from pathlib import Path
from types import ModuleType

from mmmeta.compat.import_hooks import after_import

_LAST_LARGE_IMPORTS = ("mmdet.models", "mmseg.models", "mmpretrain.models")
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def tune_process() -> None:
    """Speed up a process of our own. One that has torch already is someone else's, and stays as it is."""
    if "torch" in sys.modules:
        return
    _collect_no_garbage_in_imports()
    if _HUGE_PAGES.exists():
        # Each large tensor gets fresh memory from the system, which is slow to hand it out in small pages.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def _collect_no_garbage_in_imports() -> None:
    """Pause garbage collection, which would search the frameworks' million lasting objects each time."""
    usual = gc.get_threshold()

    def resume(_: ModuleType) -> None:
        gc.freeze()
        gc.set_threshold(*usual)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for name in _LAST_LARGE_IMPORTS:
        after_import(name, resume)
