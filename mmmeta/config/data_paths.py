"""Where a config's data is, and --data."""

import os
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmmeta.data import formats
from mmmeta.data.description import Split
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import every_dataset, kind, walk
from mmmeta.tasks import task_of
from mmmeta.tasks.task import Task


def split_of(task: Task, name: str, dataset: ConfigDict) -> Split | None:
    """None for a data set that is left to its host."""
    is_known = kind(dataset) in task.datasets and not dataset.get("backend_args")
    if (parts := task.paths(dataset) if is_known else None) is None:
        return None
    images, labels = (_path(dataset, part) for part in parts)
    return Split(name, images, labels, dataset.get("part"), dataset.get("format"))


def set_data_root(cfg: Config, root: Path, search: bool = True) -> None:
    """Where the config's own files are not under `root`, look for those of a labelling tool."""
    root = root.expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"--data {root} is not a folder.")
    task, every = task_of(cfg), every_dataset(cfg)
    for name, dataset in every:
        old_root, dataset.data_root = dataset.get("data_root"), str(root)
        for metric in walk(cfg.get(f"{name}_evaluator")):
            for key in ("ann_file", "seg_prefix"):
                if old_root and metric.get(key) and Path(metric[key]).is_relative_to(old_root):
                    metric[key] = str(root / Path(metric[key]).relative_to(old_root))
    if "data_root" in cfg:
        cfg.data_root = str(root)
    if not search or not any(_missing(task, dataset) or dataset.get("part") for _, dataset in every):
        return
    movable = [item for item in every if task.takes_any_dataset or split_of(task, *item)]
    if movable and (found := formats.find(root, task.labels)):
        for name, dataset in movable:
            split = found[1][name != "train"]
            task.point_at(dataset, *(p.relative_to(root).as_posix() for p in (split.images, split.labels)))
            dataset.pop("format", None)
            dataset.update({"part": split.part} | ({"format": split.format} if split.format else {}))


def require_data(cfg: Config, splits: tuple[str, ...]) -> None:
    """The quick check: the annotation files and image folders exist."""
    for split, dataset in every_dataset(cfg, splits):
        if missing := _missing(task_of(cfg), dataset):
            raise UserError(
                f"the {split} data is not there: {missing} does not exist. Give the data set's root with "
                "--data DIR; `mmmeta inspect DIR` shows what is understood of a folder."
            )


def _path(dataset: ConfigDict, part: str) -> Path:
    return Path(os.path.join(dataset.get("data_root") or "", part))


def _missing(task: Task, dataset: ConfigDict) -> Path | None:
    prefix = dataset.get("data_prefix") or {}
    unread = () if any(step.get("with_seg") for step in walk(dataset.get("pipeline"))) else ("seg",)
    folders = (
        [prefix] if isinstance(prefix, str) else [value for key, value in prefix.items() if key not in unread]
    )
    paths = [_path(dataset, part) for part in ["", *folders] if isinstance(part, str)]
    paths += [split.labels] if (split := split_of(task, "", dataset)) else []
    return None if dataset.get("backend_args") else next((path for path in paths if not path.exists()), None)
