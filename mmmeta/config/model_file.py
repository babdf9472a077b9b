"""A whole model in one file: its description, and the config that a description stands for."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmmeta.config.checks import allowlist
from mmmeta.config.files import stored
from mmmeta.config.files.reading import find_config, read_config, require_framework
from mmmeta.config.files.trained import Trained
from mmmeta.config.max_detections import head_max_detections, set_max_detections
from mmmeta.config.tiling import tiling_of
from mmmeta.tasks import TASKS, task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import datasets, every_dataset, type_of
from mmmeta.weights.described import SUFFIXES, description_in
from mmmeta.weights.saved_config import saved_setting


def is_onnx(cfg: Config) -> bool:
    """Say whether the config's `model` only stands in for an ONNX graph, and is never built."""
    return str(cfg.get("load_from")).endswith(".onnx")


def describe(cfg: Config, trained: Trained, with_model: bool) -> dict[str, Any]:
    """Return what a model file says of its model, as plain data."""
    plain = cfg.to_dict()
    steps = [step.to_dict() for step in datasets(cfg.test_dataloader)[0].pipeline]
    steps = [
        step | {"type": type_of(step)} for step in steps if not type_of(step).startswith(("Load", "Pack"))
    ]
    steps = [{key: value for key, value in step.items() if key != "_scope_"} for step in steps]
    data = trained.for_a_model_file()
    tiling = tiling_of(cfg)
    if tiling:
        data |= tiling._asdict()
    description = {
        "format": stored.FORMAT,
        "task": task_of(cfg).export.stored_name,
        "steps": steps,
        "data": data,
    }
    description |= {"cap": head_max_detections(cfg), "recipe": (cfg.get("mmmeta") or {}).get("recipe")}
    if with_model:  # an ONNX file serves other runtimes whatever its steps; loading it here checks them
        allowlist.require_plain_steps(steps, "a model file")
        description["model"] = allowlist.without_loading(plain["model"])
        allowlist.require_plain_model(description["model"], cfg.default_scope, "a model file")
    return description


def open_model_file(path: Path) -> Config:
    description = description_in(path)
    if description is None:
        use = "" if path.suffix == ".onnx" else " Give its config as RUN, and this file as --checkpoint."
        raise UserError(f"{path} is not a whole model as `mmmeta export` writes one.{use}")
    stored.require_known_format(description, path)
    try:
        return _config_for(description, path)
    except (KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise UserError(f"the description inside {path} is damaged. Export it again.") from error


def _config_for(description: Mapping[str, Any], path: Path) -> Config:
    task = next(task for task in TASKS if task.export.stored_name == description["task"])
    cfg = read_config(find_config(f"mmmeta::{task.config.paper_config}"))
    require_framework(cfg, path)
    allowlist.require_plain_steps(description["steps"], path)
    if path.suffix != ".onnx":
        allowlist.require_plain_model(description["model"], cfg.default_scope, path)
        cfg.model = {**allowlist.without_loading(description["model"])}
    elif description.get("cap"):
        set_max_detections(cfg, description["cap"])
        for metric in (cfg.val_evaluator, cfg.test_evaluator):
            metric.pop("max_detections")
    for _, dataset in every_dataset(cfg, ("val", "test")):
        first, *last = [step for step in dataset.pipeline if type_of(step).startswith(("Load", "Pack"))]
        dataset.pipeline = [first, *deepcopy(description["steps"]), *last]
    cfg.mmmeta = {"format": stored.FORMAT, "recipe": "best" if description.get("recipe") == "best" else None}
    cfg.load_from = str(path.absolute())
    cfg.work_dir = str(Path("work_dirs", f"{path.stem}_{path.suffix[1:]}"))
    return cfg


def model_in(weights: Path) -> Any:
    """Return the config of the whole model in a file of ours, or None if it is unknown or not allowed."""
    if not weights.is_file():
        return None
    if weights.suffix in SUFFIXES:
        return open_model_file(weights).model if description_in(weights) else None
    meta = stored.read_meta(weights)
    model = saved_setting(meta, "model") if "mmmeta" in meta else None
    framework = saved_setting(meta, "default_scope")
    if model and framework in ("mmdet", "mmseg", "mmpretrain") and find_spec(framework):
        model = allowlist.without_loading(model)
        with suppress(UserError):
            allowlist.require_plain_model(model, framework, weights)
            return model
    return None
