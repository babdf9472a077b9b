"""How a work directory is read."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from mmengine.config import Config

from mmmeta.errors import UserError
from mmmeta.saving import Folder
from mmmeta.weights.files import read_checkpoint

CONFIG = "config.py"
POINTER = "last_checkpoint"

FORMAT = 1


def checkpoints_in(folder: Path) -> list[Path]:
    """Those with a run's usual names, the best ones too."""
    return [path for path in folder.glob("*.pth") if re.fullmatch(r"(best_.+_)?(iter|epoch)_\d+", path.stem)]


def is_saved_run(folder: Path) -> bool:
    """Whether its config.py is one that `train` saved there, perhaps edited since, and not the user's own."""
    config = folder / CONFIG
    if not config.is_file() or not re.search(rb"^mmmeta = dict\(", config.read_bytes(), re.MULTILINE):
        return False
    has_run = checkpoints_in(folder) or (folder / POINTER).exists() or (folder / ".lock").exists()
    return bool(has_run) or Folder(folder).has_written(CONFIG)  # releases with no record left a `.lock`


def import_mmmeta_first(cfg: Config) -> None:
    """For the hosts' own scripts, which then read the saved config."""
    custom = cfg.get("custom_imports") or {}
    names = custom.get("imports") or []
    others = [name for name in ([names] if isinstance(names, str) else names) if name != "mmmeta"]
    cfg.custom_imports = {**custom, "imports": ["mmmeta", *others]}


def require_known_format(stamp: object, source: object) -> None:
    """`stamp` is the `mmmeta` entry of a saved config or of a checkpoint's meta."""
    if isinstance(stamp, Mapping) and stamp.get("format", FORMAT) != FORMAT:
        raise UserError(f"{source} has format {stamp['format']}, from a later mmmeta. Upgrade to open it.")


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / POINTER
    if not pointer.is_file():  # a kill came between the first checkpoint and its pointer
        saved = [path for path in checkpoints_in(folder) if not path.name.startswith("best_")]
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
