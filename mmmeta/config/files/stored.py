"""How a work directory is read."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from mmengine.config import Config

from mmmeta.config.files.custom_imports import names_in
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import loaders, type_of, walk
from mmmeta.utils.saving import Folder
from mmmeta.weights.described import description_in
from mmmeta.weights.files import read_checkpoint

CONFIG = "config.py"
POINTER = "last_checkpoint"
HISTORY = "evaluations.json"
METRICS = "metrics.json"
CLASS_TABLE = "classes.csv"
SHEET = "predictions.jpg"
CURVES = "curves.png"
PAGE = "report.html"
PREDICTIONS = "test_predictions.json"
SUSPECTS = "suspects.csv"
PREVIEW = "augmented.jpg"
REPORT_FILES = (PAGE, SUSPECTS, METRICS, CLASS_TABLE, SHEET, CURVES, HISTORY, PREDICTIONS)

FORMAT = 1
# Raise it when a config and its flags come to give another recipe. Runs that began under other rules then
# resume from their saved config.
RULES = 2


def checkpoints_in(folder: Path) -> list[Path]:
    """Return the checkpoints with a run's usual names, the best ones too."""
    return [path for path in folder.glob("*.pth") if re.fullmatch(r"(best_.+_)?(iter|epoch)_\d+", path.stem)]


def is_saved_run(folder: Path) -> bool:
    """Say whether its config.py is one that `train` saved, perhaps edited since, and not the user's own."""
    config = folder / CONFIG
    if not config.is_file() or not re.search(rb"^mmmeta *= *dict\(", config.read_bytes(), re.MULTILINE):
        return False
    has_run = checkpoints_in(folder) or (folder / POINTER).exists() or (folder / ".lock").exists()
    return bool(has_run) or Folder(folder).has_written(CONFIG)  # releases with no record left a `.lock`


def import_mmmeta_first(cfg: Config) -> None:
    """Have the saved config import mmmeta, so that the frameworks' own scripts can read it."""
    custom = cfg.get("custom_imports") or {}
    others = [name for name in names_in(cfg) if name != "mmmeta"]
    cfg.custom_imports = {**custom, "imports": ["mmmeta", *others]}


def name_loaders_plainly(cfg: Config) -> None:
    """Shorten the import path that a new-style config gives the image loader. Inferencers go by its name."""
    for step in walk(list(loaders(cfg).values())):
        if type_of(step) == "LoadImageFromFile" and step.type.startswith("mmcv."):
            step.type = "LoadImageFromFile"


def require_known_format(stamp: object, source: object) -> None:
    """Refuse a newer format. `stamp` is the `mmmeta` entry of a saved config or of a checkpoint's meta."""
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
    path = next((path for path in candidates if path.is_file()), None)
    if path:
        return path
    raise UserError(f"{pointer} names {candidates[0].name}, which is not there. Correct or delete the file.")


def best_checkpoint(folder: Path) -> Path:
    saved = sorted(path for path in checkpoints_in(folder) if path.name.startswith("best_"))
    if not saved:
        raise UserError(
            f"{folder} has no best checkpoint: the run has not validated, or its config has no save_best."
        )
    if len({re.sub(r"(iter|epoch)_\d+$", "", path.stem) for path in saved}) > 1:
        raise UserError(
            f"{folder} has a best checkpoint for each of several scores. Name one: {saved[0]}, ..."
        )
    return max(saved, key=lambda path: int(path.stem.rpartition("_")[2]))


def default_checkpoint(folder: Path) -> Path | None:
    """Return the best checkpoint, if the run keeps one for a single score, and else the last."""
    last = last_checkpoint(folder)
    with suppress(UserError):
        best = best_checkpoint(folder)
        is_the_last = last is not None and best.name.endswith(f"_{last.name}")
        return last if is_the_last else best
    return last


def history_in(folder: Path) -> list[dict[str, Any]]:
    """Return a run's evaluations, oldest first."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return [entry for entry in json.loads((folder / HISTORY).read_bytes()) if "metrics" in entry]
    return []


def best_threshold(checkpoint: Path) -> float | None:
    """Take it from the run's own validation, if that found one. A later test may have been on other data."""
    entries = [entry for entry in history_in(checkpoint.parent) if entry.get("score_threshold") is not None]
    trainings = [entry for entry in entries if entry.get("command") == "train"]
    validation = [_data_of(entry) for entry in trainings[-1:] or entries[:1]]
    on_validation = [entry for entry in entries if _data_of(entry) in validation]
    of_checkpoint = [entry for entry in on_validation if _checkpoint_name(entry) == checkpoint.name]
    from_training = [entry for entry in of_checkpoint if entry in trainings]
    candidates = from_training or of_checkpoint or trainings or on_validation
    return candidates[-1]["score_threshold"] if candidates else None


def _data_of(entry: Mapping[str, Any]) -> list[Any]:
    """Return what identifies an evaluation's data. One label file may hold several splits."""
    return [entry.get(key) for key in ("labels", "subset", "images")]


def _checkpoint_name(entry: Mapping[str, Any]) -> str:
    return PureWindowsPath(entry.get("checkpoint") or "").name


def read_meta(checkpoint: Path) -> dict[str, Any]:
    if checkpoint.suffix == ".onnx":
        return {"dataset_meta": (description_in(checkpoint) or {}).get("data"), "settings_in_file": {}}
    meta = read_checkpoint(checkpoint).get("meta")
    if not isinstance(meta, dict):
        meta = {}
    require_known_format(meta.get("mmmeta"), checkpoint)
    return meta
