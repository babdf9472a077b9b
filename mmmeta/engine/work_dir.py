"""Which files in a work directory are a run's to replace, and one run at a time there."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine.dist import barrier, is_main_process

from mmmeta.config.files import stored
from mmmeta.datasets.info import DatasetInfo
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.saving import PARTIAL, Folder

LOCK = ".mmmeta.lock"
_EARLIER = "earlier_results"


def opened(folder: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> Folder:
    """Open a work directory. A stored run's checkpoints are its own, even with no record of written files."""
    out = Folder(folder, inputs, overwrite)
    checkpoints = [path.name for path in stored.checkpoints_in(folder)]
    if checkpoints and not out.has_written(stored.POINTER):
        out.adopt([stored.POINTER, *checkpoints])
    return out


def inputs_at_risk(info: DatasetInfo) -> list[Path]:
    """Return the data's files that have the name of one that a run writes."""
    files = (path for summary in info.members() for path in (summary.split.labels, *summary.files))
    return [path for path in files if path.name in (*stored.REPORT_FILES, stored.PREVIEW)]


def claim(out: Folder, names: Sequence[str]) -> None:
    """Refuse to start if anything is in the way. A stored run with no record is given one."""
    unrecorded = _unrecorded_results(out)
    out.claim(name for name in names if name not in unrecorded)
    barrier()  # every process has looked before one of them writes
    if unrecorded and is_main_process():
        _keep_results(out, unrecorded)


def _unrecorded_results(out: Folder) -> list[str]:
    """Format 1 began with no record, and a copy of a folder may lack its hidden files."""
    if not stored.is_saved_run(out.path) or out.has_written(stored.CONFIG) or out.has_written(stored.HISTORY):
        return []
    names = [name for name in (*stored.REPORT_FILES, stored.PREVIEW) if (out.path / name).is_file()]
    return [name for name in names if not out.is_input(name)]


def _keep_results(out: Folder, names: Sequence[str]) -> None:
    """Copy these files before they become ours to replace, since nobody knows who wrote them."""
    for name in names:
        out.write(Path(_EARLIER, name), (out.path / name).read_bytes())
    out.adopt(names)
    history = stored.history_in(out.path)
    if not history and stored.METRICS in names:
        with suppress(ValueError):
            metrics = json.loads((out.path / stored.METRICS).read_bytes())
            history = [{"command": None, "checkpoint": None, "folder": _EARLIER, "metrics": metrics}]
    out.write(stored.HISTORY, json.dumps(history, indent=2) + "\n")
    note(f"The earlier results are kept in {out.path / _EARLIER}.")


def claim_for_training(
    out: Folder, checkpoint: Path | None, meta: Mapping[str, Any], with_preview: bool
) -> None:
    """Claim a run's files. `checkpoint` is the one to resume, and its `meta` says how far it had come."""
    if checkpoint:
        out.adopt([stored.POINTER, checkpoint.name])  # a pointer may be corrected by hand
    names = [stored.POINTER, *stored.REPORT_FILES]
    if not stored.is_saved_run(out.path):
        names.insert(0, stored.CONFIG)
    if with_preview:
        names.append(stored.PREVIEW)
    for path in stored.checkpoints_in(out.path):
        unit, step = path.stem.split("_")[-2:]
        if int(step) > meta.get(unit, 0):
            names.append(path.name)
    claim(out, names)


def save_config(out: Folder, text: str, log_folder: str) -> None:
    """Save the config. An earlier one that may have been edited by hand is kept beside the new log."""
    if stored.is_saved_run(out.path) and not out.owns(stored.CONFIG):
        kept = Path(log_folder, "earlier_config.py")
        out.write(kept, (out.path / stored.CONFIG).read_bytes())
        note(f"The earlier {stored.CONFIG} is kept as {out.path / kept}.")
        out.adopt([stored.CONFIG])
    out.write(stored.CONFIG, text)


def create(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create {folder}: {error.strerror}. Choose another --work-dir.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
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
