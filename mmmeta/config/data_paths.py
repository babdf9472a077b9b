"""Where a config's data is, and --data."""

import os
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmmeta.data import formats
from mmmeta.data.description import IMAGES, Split
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import every_dataset, kind, walk
from mmmeta.log import note
from mmmeta.tasks import TASKS, task_of
from mmmeta.tasks.task import Task


def split_of(task: Task, name: str, dataset: ConfigDict) -> Split | None:
    """None for a data set that is left to its host."""
    is_known = kind(dataset) in task.datasets and not dataset.get("backend_args")
    if (parts := task.paths(dataset) if is_known else None) is None:
        return None
    images, labels = (_path(dataset, part) for part in parts)
    return Split(name, images, labels, dataset.get("part"), dataset.get("format"))


def set_data_root(cfg: Config, place: Path, search: bool = True) -> None:
    """`place` is a folder, a data.yaml or a COCO file. The config's own files come first."""
    place = place.expanduser().absolute()
    if not place.exists():
        raise UserError(f"--data {place} is not a folder, a data.yaml or a COCO file.")
    root = place if place.is_dir() else place.parents[place.parent.name.lower() == "annotations"]
    task, every = task_of(cfg), every_dataset(cfg)
    for name, dataset in every:
        old_root, dataset.data_root = dataset.get("data_root"), str(root)
        if old_root != str(root):
            (dataset.get("metainfo") or {}).pop("value_range", None)  # that was the old data's
        for metric in walk(cfg.get(f"{name}_evaluator")):
            for key in ("ann_file", "seg_prefix"):
                if old_root and metric.get(key) and Path(metric[key]).is_relative_to(old_root):
                    metric[key] = str(root / Path(metric[key]).relative_to(old_root))
    if "data_root" in cfg:
        cfg.data_root = str(root)
    missing = [_missing(task, dataset) for _, dataset in every]
    were_found = any(dataset.get("part") or dataset.get("format") for _, dataset in every)
    movable = [item for item in every if task.takes_any_dataset or split_of(task, *item)]
    if not (search and movable and (any(missing) or were_found or place.is_file())):
        return
    if splits := _find_splits(task, place, must=all(missing) or were_found or place.is_file()):
        for name, dataset in movable:
            _point_at(task, dataset, splits[name != "train"])
        for line in splits[0].notes:
            note(line)


def set_split(cfg: Config, name: str, place: Path | None) -> None:
    """Have `test` score another of the data's splits."""
    task, (_, dataset), *others = task_of(cfg), *every_dataset(cfg, ("test",))
    own = split_of(task, "test", dataset)
    if others or not (own or task.takes_any_dataset):
        raise UserError(f"--split cannot be applied to a {kind(dataset)}; set test_dataloader in the config.")
    if place is None:
        place = own.labels if own and own.subset and own.labels.is_file() else _path(dataset, "")
    if not place.expanduser().exists():
        raise UserError(f"the data is not there: {place} does not exist. Give it with --data.")
    splits = {split.name: split for split in _find_splits(task, place.expanduser().absolute(), must=True)}
    if name not in splits:
        raise UserError(
            f"{place} has no labelled {name} split besides those used for {' and '.join(splits)}."
        )
    _point_at(task, dataset, splits[name])


def _find_splits(task: Task, place: Path, must: bool) -> list[Split]:
    is_classes = task.labels == IMAGES  # which any folder of folders would pass for
    fits = (
        formats.find_all(place)[:1]
        if is_classes
        else filter(None, (formats.find(place, labels) for labels in (task.labels, *task.also_reads)))
    )
    for name, splits in fits:
        if formats.FORMATS[name].labels in (task.labels, *task.also_reads):
            return splits
    if not must:
        return []
    for name, _ in formats.find_all(place):
        form = formats.FORMATS[name]
        config = next(other.example_config for other in TASKS if other.labels == form.labels)
        raise UserError(
            f"{place} holds {form.title}, which cannot serve this model. A config that fits is {config}."
        )
    raise UserError(formats.fits_none(place))


def _point_at(task: Task, dataset: ConfigDict, split: Split) -> None:
    root = _path(dataset, "").absolute()
    task.point_at(
        dataset, *(Path(os.path.relpath(path, root)).as_posix() for path in (split.images, split.labels))
    )
    dataset.pop("format", None)
    name = formats.saved_name(split, task.labels)
    dataset.update({"part": split.part} | ({"format": name} if name else {}))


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
