"""From a command's CONFIG or RUN to the config as it was written."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmengine.config import Config

from mmmeta.config.checks.idle_keys import require_effect
from mmmeta.config.data.data_flags import existing_data, name_for
from mmmeta.config.files import stored
from mmmeta.config.files.reading import find_config, is_planned, read_config, require_framework
from mmmeta.config.max_detections import head_max_detections
from mmmeta.config.model_file import open_model_file
from mmmeta.config.optimizer import keep_stored_layer_decay
from mmmeta.config.tta import drop_default_tta
from mmmeta.datasets import formats
from mmmeta.flags import Flags
from mmmeta.tasks import TASKS, Task, task_for_all, task_named
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.weights import zoo
from mmmeta.weights.catalogue import PUBLISHED
from mmmeta.weights.described import SUFFIXES


def open_config(path: Path, flags: Flags, training: bool) -> Config:
    cfg = read_config(path)
    require_framework(cfg, path)
    require_effect(cfg)
    keep_stored_layer_decay(cfg)
    loader = "train_dataloader" if training else "test_dataloader"
    if not cfg.get(loader):
        raise UserError(f"{path} has no {loader}.")
    if path.name == stored.CONFIG and stored.is_saved_run(path.parent):  # wherever it is now
        cfg.work_dir = str(path.parent)
    drop_default_tta(cfg)
    name = f"{path.stem}_{flags.backbone.replace('/', '_')}" if flags.backbone else path.stem
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", name))
    return cfg


def open_training(config: str | None, flags: Flags) -> Config:
    """Return the config as it is written. With no `config`, the labels choose one."""
    if config is not None:
        return open_config(find_config(config), flags, training=True)
    if not flags.data:
        raise UserError("train needs --data PATH, a CONFIG, or both.")
    return _open_for_data(existing_data(flags.data), flags)


def _open_for_data(paths: Sequence[Path], flags: Flags) -> Config:
    sources = formats.chosen_for(paths, flags.format)
    task = _asked_task(sources, flags.task) if flags.task else _task_for(sources)
    name = task.name if flags.recipe in (None, "best") else task.config.paper_config
    cfg = open_config(find_config(f"mmmeta::{name}"), flags, training=True)
    run_name = name_for(paths)
    if flags.backbone:
        run_name += "_" + flags.backbone.replace("/", "_")
    cfg.work_dir = str(Path("work_dirs", run_name))
    return cfg


def _asked_task(sources: Mapping[Path, str | None], name: str) -> Task:
    task = task_named(name)
    for path, chosen in sources.items():
        if not task.data.find_splits(path, chosen):
            raise UserError(
                f"--task {name} cannot learn from the labels in {path}, which are for "
                f"{_own_task(path, chosen)[0].title}."
            )
    note(f"Task      {task.title}, as --task asks")
    return task


def _task_for(sources: Mapping[Path, str | None]) -> Task:
    own = {path: _own_task(path, chosen) for path, chosen in sources.items()}
    task = task_for_all({path: own_task for path, (own_task, _) in own.items()})
    reason = next(reason for own_task, reason in own.values() if own_task is task)
    note(f"Task      {task.title}, since {reason}")
    return task


def _own_task(path: Path, chosen: str | None) -> tuple[Task, str]:
    """Return the task that uses all that a source's labels hold, and the reason."""
    format_name, splits = formats.required_fits(path, chosen)[0]
    label_format = formats.FORMATS[format_name]
    task = next(task for task in TASKS if task.data.suits(label_format.labels, splits))
    return task, f"{splits[0].labels} holds {task.data.labels_in_words} ({label_format.title})"


def open_run(run: str, checkpoint: str | None, flags: Flags) -> Config:
    """Open a work directory, a model file, or a config with a `checkpoint`, which becomes `load_from`."""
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
        checkpoint = checkpoint or str(stored.default_checkpoint(folder) or "")
    elif not checkpoint:
        checkpoint = _published_weights(run)
    if not checkpoint:
        raise UserError(f"there is no checkpoint to evaluate for {run}: name one with --checkpoint FILE.")
    if "://" not in checkpoint and checkpoint not in PUBLISHED and not Path(checkpoint).expanduser().exists():
        raise UserError(f"the checkpoint {checkpoint} is not a file.")
    if checkpoint.endswith(".onnx"):
        raise UserError(f"{checkpoint} is a whole model, not a checkpoint. Give it as RUN.")
    cfg = open_config(config, flags, training=False)
    if is_planned(cfg):
        raise UserError(
            f"{run} is filled in for each run. Give the run's work directory, which has the result."
        )
    cfg.load_from = checkpoint
    if folder.is_dir():
        cfg.work_dir = str(folder)
    return cfg


def _published_weights(name: str) -> str | None:
    """Return the authors' trained model, for which a shipped config's bare name stands."""
    model = zoo.models().get(name)
    if model is None or model.weights is None:
        return None
    note(f"Weights   {model.weights}, as published. --checkpoint names others.")
    return model.weights


def _open_file(path: Path, checkpoint: str | None, flags: Flags) -> Config:
    is_onnx = path.suffix == ".onnx"
    changes_model = any(key.startswith("model") for key in flags.cfg_options)
    refused = {
        "--checkpoint": checkpoint,
        "--backbone": flags.backbone,
        "--amp": is_onnx and flags.amp,
        "--compile": is_onnx and flags.compile,
        "--tta": is_onnx and flags.tta,
        "--cfg-options model": is_onnx and changes_model,
    }
    for flag, is_given in refused.items():
        if is_given:
            raise UserError(f"{flag} does not apply to {path}, which holds one whole model.")
    if not path.is_file():
        raise UserError(f"the model file {path} does not exist.")
    cfg = open_model_file(path)
    limit = head_max_detections(cfg)
    if is_onnx and limit and (flags.max_detections or 0) > limit:
        raise UserError(f"{path} gives {limit} detections at most. Export it again with --max-detections.")
    return cfg
