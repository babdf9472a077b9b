"""From a command's CONFIG or RUN to the config as it was written."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config import stored
from mmmeta.config.detections import head_cap
from mmmeta.config.model_file import open_model_file
from mmmeta.config.reading import find_config, read_config, require_host
from mmmeta.config.request import Flags
from mmmeta.data import formats
from mmmeta.data.description import OBJECTS
from mmmeta.errors import UserError
from mmmeta.log import note
from mmmeta.tasks import TASKS
from mmmeta.tasks.objects import MASKS
from mmmeta.tasks.task import Task
from mmmeta.weights.catalogue import PUBLISHED
from mmmeta.weights.described import SUFFIXES

_LABELS = {
    "boxes": "objects, not all of them with an outline",
    "masks": "objects with outlines",
    "pixels": "a class for each pixel",
    "classes": "a class for each image",
}


def open_config(path: Path, flags: Flags, training: bool) -> Config:
    cfg = read_config(path)
    require_host(cfg, path)
    if not cfg.get(loader := "train_dataloader" if training else "test_dataloader"):
        raise UserError(f"{path} has no {loader}.")
    if path.name == stored.CONFIG and stored.is_saved_run(path.parent):  # wherever it is now
        cfg.work_dir = str(path.parent)
    name = f"{path.stem}_{flags.backbone.replace('/', '_')}" if flags.backbone else path.stem
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", name))
    return cfg


def open_training(config: str | None, flags: Flags) -> tuple[Config, Flags]:
    """With no `config`, the labels choose one. A run of the best recipe resumes with what it chose."""
    if config is not None:
        cfg = open_config(find_config(config), flags, training=True)
    elif flags.data is None:
        raise UserError("train needs --data PATH, a CONFIG, or both.")
    else:
        place, flags = flags.data.expanduser().absolute(), replace(flags, recipe=flags.recipe or "best")
        cfg = open_config(find_config(f"mmmeta::{_task_for(place).base_config}"), flags, training=True)
        name = Path(os.path.normpath(place if place.is_dir() else place.parent)).name
        cfg.work_dir = str(
            Path("work_dirs", "_".join(filter(None, [name, flags.backbone])).replace("/", "_"))
        )
    folder = Path(flags.cfg_options.get("work_dir") or flags.work_dir or cfg.work_dir).expanduser()
    if (
        flags.recipe == "best"
        and flags.resume
        and stored.is_saved_run(folder)
        and stored.last_checkpoint(folder)
    ):
        note(f"Continuing with the model, the input and the batch that {folder / stored.CONFIG} has.")
        chosen: dict[str, Any] = dict.fromkeys(
            ("recipe", "backbone", "weights", "size", "tile", "batch_size")
        )
        flags = replace(flags, augment=(), accumulate=None, **chosen)
        cfg = open_config(folder / stored.CONFIG, flags, training=True)
    return cfg, flags


def _task_for(place: Path) -> Task:
    if not place.exists():
        raise UserError(f"--data {place} is not a folder, a data.yaml or a COCO file.")
    if not (fits := formats.find_all(place)):
        raise UserError(formats.fits_none(place))
    form, train = formats.FORMATS[fits[0][0]], fits[0][1][0]
    task = next(task for task in reversed(TASKS) if task.labels == form.labels)
    if form.labels == OBJECTS:
        objects = [item for split in fits[0][1][:2] for item in formats.read(split, OBJECTS)["annotations"]]
        outlined = [bool(item["segmentation"]) for item in objects if not item["iscrowd"]]
        task = MASKS if outlined and all(outlined) else task
    note(f"Task      {task.name}, since {train.labels} holds {_LABELS[task.name]} ({form.title})")
    return task


def open_run(run: str, checkpoint: str | None, flags: Flags) -> Config:
    """`run` is a work directory, a model file, or a config with a `checkpoint`. That becomes `load_from`."""
    folder = Path(run).expanduser()
    if folder.suffix in SUFFIXES and not folder.is_dir():
        return _open_file(folder, checkpoint, flags)
    if folder.is_dir() and not (folder / stored.CONFIG).is_file():
        raise UserError(f"{folder} is not a work directory: it has no {stored.CONFIG}.")
    config = folder / stored.CONFIG if folder.is_dir() else find_config(run)
    if checkpoint in ("best", "last") and not Path(checkpoint).is_file():
        if config.name != stored.CONFIG:
            raise UserError(f"--checkpoint {checkpoint} needs a work directory, and {run} is a config.")
        find = stored.best_checkpoint if checkpoint == "best" else stored.last_checkpoint
        checkpoint = str(find(config.parent) or "")
    elif folder.is_dir():
        checkpoint = checkpoint or str(stored.last_checkpoint(folder) or "")
    if not checkpoint:
        raise UserError(f"there is no checkpoint to evaluate for {run}: name one with --checkpoint FILE.")
    if "://" not in checkpoint and checkpoint not in PUBLISHED and not Path(checkpoint).expanduser().exists():
        raise UserError(f"the checkpoint {checkpoint} is not a file.")
    if checkpoint.endswith(".onnx"):
        raise UserError(f"{checkpoint} is a whole model, not a checkpoint. Give it as RUN.")
    cfg = open_config(config, flags, training=False)
    cfg.load_from = checkpoint
    if folder.is_dir():
        cfg.work_dir = str(folder)
    return cfg


def _open_file(path: Path, checkpoint: str | None, flags: Flags) -> Config:
    given: dict[str, object] = {"--checkpoint": checkpoint, "--backbone": flags.backbone}
    if path.suffix == ".onnx":
        changes = any(key.startswith("model") for key in flags.cfg_options)
        given |= {"--amp": flags.amp, "--compile": flags.compile, "--cfg-options model": changes}
    if flag := next((flag for flag in given if given[flag]), None):
        raise UserError(f"{flag} does not apply to {path}, which holds one whole model.")
    if not path.is_file():
        raise UserError(f"the model file {path} does not exist.")
    cfg = open_model_file(path)
    if path.suffix == ".onnx" and (flags.max_detections or 0) > (cap := head_cap(cfg) or math.inf):
        raise UserError(f"{path} gives {cap} detections at most. Export it again with --max-detections.")
    return cfg
