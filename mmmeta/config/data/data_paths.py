"""Where a config's data is, and --data."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mmengine.config import Config, ConfigDict

from mmmeta.datasets import formats
from mmmeta.datasets.info import Split
from mmmeta.flags import Flags
from mmmeta.tasks import Task, task_of, task_reading
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import every_dataset, type_of, walk


def split_of(task: Task, name: str, dataset: ConfigDict) -> Split | None:
    """Return the data set's files, or None if only its framework can read them."""
    is_known = type_of(dataset) in task.config.dataset_types and not dataset.get("backend_args")
    parts = task.config.dataset_paths(dataset) if is_known else None
    if parts is None:
        return None
    images, labels = (_path(dataset, part) for part in parts)
    return Split(
        name, images, labels, dataset.get("part"), dataset.get("format"), origin=dataset.get("origin")
    )


def splits_of(task: Task, named_datasets: Iterable[tuple[str, ConfigDict]]) -> list[Split]:
    """Return the files of those data sets that mmmeta reads."""
    return list(filter(None, (split_of(task, name, dataset) for name, dataset in named_datasets)))


def set_data_root(cfg: Config, path: Path) -> None:
    """Look for the config's own files under `path`, which is a folder, a data.yaml or a COCO file."""
    root = path if path.is_dir() else path.parents[path.parent.name.lower() == "annotations"]
    for name, dataset in every_dataset(cfg):
        old_root = dataset.get("data_root")
        dataset.data_root = str(root)
        if old_root != str(root):  # these were the old data's
            dataset.pop("origin", None)
            (dataset.get("metainfo") or {}).pop("value_range", None)
        for metric in walk(cfg.get(f"{name}_evaluator")):
            for key in ("ann_file", "seg_prefix"):
                if old_root and metric.get(key) and Path(metric[key]).is_relative_to(old_root):
                    metric[key] = str(root / Path(metric[key]).relative_to(old_root))
    if "data_root" in cfg:
        cfg.data_root = str(root)


def set_data(cfg: Config, flags: Flags, use: Literal["train", "resume", "test"]) -> bool:
    """Apply --data and --format, and say whether the splits were searched for.

    The config's own files come first, and a stored run keeps its splits.
    """
    if flags.data is None:
        if flags.format and not flags.split:
            raise UserError("--format says how to read --data, so it needs that flag.")
        return False
    path = existing_data(flags.data)
    task = task_of(cfg)
    every = every_dataset(cfg)
    is_its_own = bool(cfg.get("mmmeta")) and _path(every[0][1], "").absolute() == path
    chosen = flags.format or _format_in_use(cfg, path if path.is_dir() else path.parent)
    set_data_root(cfg, path)

    missing = [_missing(task, dataset) for _, dataset in every]
    keeps_its_splits = bool(cfg.get("mmmeta")) and (use == "resume" or (use == "test" and is_its_own))
    names_files = any("ann_file" in key or "data_prefix" in key for key in flags.cfg_options)
    movable = [item for item in every if task.config.takes_any_dataset or split_of(task, *item)]
    if (
        names_files
        or not movable
        or (keeps_its_splits and not any(missing) and chosen == _format_in_use(cfg, path))
    ):
        return False
    were_found = any(dataset.get("part") or dataset.get("format") for _, dataset in every)
    must_search = bool(flags.format) or path.is_file() or were_found or all(missing)
    splits = _find_splits(task, path, chosen, must_search) if must_search or any(missing) else []
    if not splits:
        return False
    # Other data is tested on a split of its own, if it has one.
    scored = splits[-1] if use == "test" and splits[1].part else splits[1]
    for name, dataset in movable:
        _point_at(task, dataset, splits[0] if name == "train" else scored)
    for line in splits[0].notes:
        note(line)
    return True


def existing_data(path: Path) -> Path:
    path = path.expanduser().absolute()
    if not path.exists():
        raise UserError(f"--data {path} is not a folder, a data.yaml or a COCO file.")
    return path


def _format_in_use(cfg: Config, root: Path) -> str | None:
    """Return the format in which a run read this data, even where it fits several."""
    task = task_of(cfg)
    for name, dataset in every_dataset(cfg)[:1]:
        split = split_of(task, name, dataset)
        if split and cfg.get("mmmeta") and _path(dataset, "").absolute() == root:
            in_use = formats.name_of(split, task.data.labels)
            return in_use if formats.splits_in(root, in_use) else None
    return None


def set_split(cfg: Config, name: str, path: Path | None, chosen: str | None = None) -> None:
    """Have `test` score another of the data's splits."""
    task, (_, dataset), *others = task_of(cfg), *every_dataset(cfg, ("test",))
    configured = split_of(task, "test", dataset)
    if others or not (configured or task.config.takes_any_dataset):
        raise UserError(
            f"--split cannot be applied to a {type_of(dataset)}; set test_dataloader in the config."
        )
    if path is None:
        path = (
            configured.labels
            if configured and configured.subset and configured.labels.is_file()
            else _path(dataset, "")
        )
    if not path.expanduser().exists():
        raise UserError(f"the data is not there: {path} does not exist. Give it with --data.")
    path = path.expanduser().absolute()
    chosen = chosen or _format_in_use(cfg, path)
    splits = {split.name: split for split in _find_splits(task, path, chosen, must=True)}
    if name not in splits:
        raise UserError(f"{path} has no labelled {name} split besides those used for {' and '.join(splits)}.")
    _point_at(task, dataset, splits[name])


def _find_splits(task: Task, path: Path, chosen: str | None, must: bool) -> list[Split]:
    splits = task.data.find_splits(path, chosen)
    if splits or not must:
        return splits
    other_fits = formats.find_all(path, chosen)
    if not other_fits:
        raise UserError(formats.fits_none(path))
    label_format = formats.FORMATS[other_fits[0][0]]
    config = task_reading(label_format.labels).config.paper_config
    raise UserError(
        f"{path} holds {label_format.title}, which cannot serve this model. A config that fits is {config}."
    )


def _point_at(task: Task, dataset: ConfigDict, split: Split) -> None:
    root = _path(dataset, "").absolute()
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
        missing = _missing(task_of(cfg), dataset)
        if missing:
            raise UserError(
                f"the {split} data is not there: {missing} does not exist. Give the data set's root with "
                "--data DIR; `mmmeta inspect DIR` shows what is understood of a folder."
            )


def _path(dataset: ConfigDict, part: str) -> Path:
    return Path(os.path.join(dataset.get("data_root") or "", part))


def _missing(task: Task, dataset: ConfigDict) -> Path | None:
    prefix = dataset.get("data_prefix") or {}
    unread = () if any(step.get("with_seg") for step in walk(dataset.get("pipeline"))) else ("seg",)
    if isinstance(prefix, str):
        folders = [prefix]
    else:
        folders = [value for key, value in prefix.items() if key not in unread]
    paths = [_path(dataset, part) for part in ["", *folders] if isinstance(part, str)]
    split = split_of(task, "", dataset)
    if split:
        paths.append(split.labels)
    if dataset.get("backend_args"):
        return None
    return next((path for path in paths if not path.exists()), None)
