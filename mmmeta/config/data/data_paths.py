"""Where a config's data is."""

import os
from collections.abc import Iterable
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmmeta.datasets import formats
from mmmeta.datasets.info import Split, root_of
from mmmeta.datasets.sources import as_settings, with_sources
from mmmeta.tasks import Task, task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import every_dataset, type_of, walk


def split_of(task: Task, name: str, dataset: ConfigDict) -> Split | None:
    """Return the data set's files, or None if only its framework can read them."""
    is_known = type_of(dataset) in task.config.dataset_types and not dataset.get("backend_args")
    parts = task.config.dataset_paths(dataset) if is_known else None
    if parts is None:
        return None
    images, labels = (path_in(dataset, part) for part in parts)
    split = Split(
        name, images, labels, dataset.get("part"), dataset.get("format"), origin=dataset.get("origin")
    )
    return with_sources(split, dataset.get("sources"))


def splits_of(task: Task, named_datasets: Iterable[tuple[str, ConfigDict]]) -> list[Split]:
    """Return the files of those data sets that mmmeta reads."""
    return list(filter(None, (split_of(task, name, dataset) for name, dataset in named_datasets)))


def set_data_root(cfg: Config, path: Path) -> None:
    """Look for the config's own files under `path`, which is a folder, a data.yaml or a COCO file."""
    root = root_of(path)
    for name, dataset in every_dataset(cfg):
        old_root = dataset.get("data_root")
        dataset.data_root = str(root)
        dataset.pop("sources", None)
        if old_root != str(root):  # these were the old data's
            dataset.pop("origin", None)
            (dataset.get("metainfo") or {}).pop("value_range", None)
        for metric in walk(cfg.get(f"{name}_evaluator")):
            for key in ("ann_file", "seg_prefix"):
                if old_root and metric.get(key) and Path(metric[key]).is_relative_to(old_root):
                    metric[key] = str(root / Path(metric[key]).relative_to(old_root))
    if "data_root" in cfg:
        cfg.data_root = str(root)


def point_at(task: Task, dataset: ConfigDict, split: Split) -> None:
    dataset.pop("sources", None)
    if split.of_each_source:
        dataset.sources = as_settings(split)
        dataset.data_root = str(root_of(Path(dataset.sources[0]["source"])))
    root = path_in(dataset, "").absolute()
    task.config.point_at(
        dataset, *(Path(os.path.relpath(path, root)).as_posix() for path in (split.images, split.labels))
    )
    dataset.pop("format", None)
    name = formats.saved_name(split, task.data.labels)
    dataset.part = split.part
    if name:
        dataset.format = name


def require_data(cfg: Config, splits: tuple[str, ...]) -> None:
    """Check quickly that the annotation files and image folders exist."""
    for split, dataset in every_dataset(cfg, splits):
        missing = missing_path(task_of(cfg), dataset)
        if missing:
            raise UserError(
                f"the {split} data is not there: {missing} does not exist. Give the data set's root with "
                "--data DIR; `mmmeta inspect DIR` shows what is understood of a folder."
            )


def path_in(dataset: ConfigDict, part: str) -> Path:
    return Path(os.path.join(dataset.get("data_root") or "", part))


def missing_path(task: Task, dataset: ConfigDict) -> Path | None:
    prefix = dataset.get("data_prefix") or {}
    unread = () if any(step.get("with_seg") for step in walk(dataset.get("pipeline"))) else ("seg",)
    if isinstance(prefix, str):
        folders = [prefix]
    else:
        folders = [value for key, value in prefix.items() if key not in unread]
    paths = [path_in(dataset, part) for part in ["", *folders] if isinstance(part, str)]
    split = split_of(task, "", dataset)
    for member in split.members if split else ():
        paths += [member.images, member.labels]
    if dataset.get("backend_args"):
        return None
    return next((path for path in paths if not path.exists()), None)
