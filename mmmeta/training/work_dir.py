"""One run at a time in a work directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.dist import is_main_process

from mmmeta.errors import UserError
from mmmeta.log import note

LOCK = ".mmmeta.lock"


def create(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create {folder}: {error.strerror}. Choose another --work-dir.") from error


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep other runs out. The lock dies with its process."""
    create(folder)
    lock = FileLock(folder / LOCK, timeout=0, fallback_to_soft=False)  # a soft lock would outlive a kill
    if is_main_process():
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"another run is using {folder}. Wait, or choose another --work-dir.") from None
        except (NotImplementedError, OSError):
            note(f"The file system of {folder} has no locks, so start only one run there.")
        for partial in folder.glob(".*.partial"):  # left by a kill
            partial.unlink()
    try:
        yield
    finally:
        lock.release()
