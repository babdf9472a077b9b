"""Which files in a work directory are a run's to replace, and one run at a time there."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine.dist import is_main_process

from mmmeta.config import stored
from mmmeta.errors import UserError
from mmmeta.log import note
from mmmeta.report.files import METRICS, REPORT_FILES, looks_like_ours
from mmmeta.saving import PARTIAL, Folder

LOCK = ".mmmeta.lock"


def opened(folder: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> Folder:
    """What a release with no record left there is known by its looks."""
    out = Folder(folder, inputs, overwrite)
    if not out.has_written(stored.POINTER) and (saved := stored.checkpoints_in(folder)):
        out.adopt([stored.POINTER, *(path.name for path in saved)])
    if not (out.has_written(METRICS) or out.has_written(stored.CONFIG)):
        scores = folder / METRICS
        copies = [path.read_bytes() for path in folder.glob(f"test/*/{METRICS}")]  # beside a test's log
        if stored.is_saved_run(folder) or (scores.is_file() and scores.read_bytes() in copies):
            out.adopt(name for name in REPORT_FILES if looks_like_ours(folder / name))
    return out


def claim_for_training(out: Folder, last: Path | None, meta: Mapping[str, Any]) -> None:
    """`last` is the checkpoint to resume, and `meta` says how far it had come."""
    out.adopt([stored.POINTER, last.name] if last else [])  # a pointer may be corrected by hand
    steps = {path.name: path.stem.split("_")[-2:] for path in stored.checkpoints_in(out.path)}
    later = [name for name, (unit, step) in steps.items() if int(step) > meta.get(unit, 0)]
    own_config = [] if stored.is_saved_run(out.path) else [stored.CONFIG]
    out.claim([*own_config, stored.POINTER, *REPORT_FILES, *later])


def save_config(out: Folder, text: str, log_folder: str) -> None:
    """A saved config that may have been edited by hand is kept beside the new log."""
    if stored.is_saved_run(out.path) and not out.owns(stored.CONFIG):
        out.write(kept := Path(log_folder, "earlier_config.py"), (out.path / stored.CONFIG).read_bytes())
        note(f"The earlier {stored.CONFIG} is kept as {out.path / kept}.")
        out.adopt([stored.CONFIG])
    out.write(stored.CONFIG, text)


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
        for partial in folder.glob(PARTIAL.format("*")):  # left by a kill
            partial.unlink()
    try:
        yield
    finally:
        lock.release()
