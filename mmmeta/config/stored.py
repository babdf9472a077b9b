"""How a work directory is read."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from mmmeta.errors import UserError
from mmmeta.weights.files import read_checkpoint

CONFIG = "config.py"
POINTER = "last_checkpoint"

FORMAT = 1


def require_known_format(stamp: object, source: object) -> None:
    """`stamp` is the `mmmeta` entry of a saved config or of a checkpoint's meta."""
    if isinstance(stamp, Mapping) and stamp.get("format", FORMAT) != FORMAT:
        raise UserError(f"{source} has format {stamp['format']}, from a later mmmeta. Upgrade to open it.")


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / POINTER
    if not pointer.is_file():  # a kill came between the first checkpoint and its pointer
        saved = [path for path in folder.glob("*.pth") if re.fullmatch(r"(iter|epoch)_\d+", path.stem)]
        return max(saved, key=lambda path: (path.stat().st_mtime, len(path.name), path.name), default=None)
    # The pointer holds an absolute path, of either kind, and the folder may have been moved or copied.
    recorded = pointer.read_text(encoding="utf-8", errors="surrogateescape").strip()
    candidates = (folder / PureWindowsPath(recorded).name, Path(recorded))
    if path := next((path for path in candidates if path.is_file()), None):
        return path
    raise UserError(f"{pointer} names {candidates[0].name}, which is not there. Correct or delete the file.")


def read_meta(checkpoint: Path) -> dict[str, Any]:
    meta = read_checkpoint(checkpoint).get("meta")
    meta = meta if isinstance(meta, dict) else {}
    require_known_format(meta.get("mmmeta"), checkpoint)
    return meta
