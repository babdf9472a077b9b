"""Where a config's data is, and --data."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from mmengine.config import Config, ConfigDict

from mmmeta.datasets import formats
from mmmeta.datasets.info import Split, root_of
from mmmeta.datasets.sources import as_settings, with_sources
from mmmeta.flags import Flags
from mmmeta.tasks import Task, task_of, task_reading
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import SPLITS, every_dataset, loaders, type_of, walk


def split_of(task: Task, name: str, dataset: ConfigDict) -> Split | None:
    """Return the data set's files, or None if only its framework can read them."""
    is_known = type_of(dataset) in task.config.dataset_types and not dataset.get("backend_args")
    parts = task.config.dataset_paths(dataset) if is_known else None
    if parts is None:
        return None
    images, labels = (_path(dataset, part) for part in parts)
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


def set_data(cfg: Config, flags: Flags, use: Literal["train", "resume", "test"]) -> bool:
    """Apply --data and --format, and say whether the splits were searched for.

    The config's own files come first, and a stored run keeps its splits.
    """
    names_files = any("ann_file" in key or "data_prefix" in key for key in flags.cfg_options)
    task = task_of(cfg)
    every = every_dataset(cfg)
    was_joined = any(dataset.get("sources") for _, dataset in every)
    if names_files and (len(flags.data) > 1 or (was_joined and not flags.data)):
        raise UserError("--cfg-options cannot name the files of several sources. Give one --data with it.")
    if not flags.data:
        if flags.format and not flags.split:
            raise UserError("--format says how to read --data, so it needs that flag.")
        return False
    path, *more_paths = existing_data(flags.data)
    if more_paths:
        return _set_sources(cfg, [path, *more_paths], flags.format, use)
    is_its_own = bool(cfg.get("mmmeta")) and _path(every[0][1], "").absolute() == path
    chosen = flags.format or _format_in_use(cfg, path if path.is_dir() else path.parent)
    set_data_root(cfg, path)

    missing = [_missing(task, dataset) for _, dataset in every]
    is_continued = use == "resume" or (use == "test" and is_its_own)
    keeps_its_splits = bool(cfg.get("mmmeta")) and is_continued and not was_joined
    movable = [item for item in every if task.config.takes_any_dataset or split_of(task, *item)]
    if (
        names_files
        or not movable
        or (keeps_its_splits and not any(missing) and chosen == _format_in_use(cfg, path))
    ):
        return False
    were_found = was_joined or any(dataset.get("part") or dataset.get("format") for _, dataset in every)
    must_search = bool(flags.format) or path.is_file() or were_found or all(missing)
    splits = _find_splits(task, path, chosen, must_search) if must_search or any(missing) else []
    if not splits:
        return False
    scored = _scored(splits, is_new_data=use == "test" and not is_its_own)
    for name, dataset in movable:
        point_at(task, dataset, splits[0] if name == "train" else scored)
    for line in splits[0].notes:
        note(line)
    return True


def _scored(splits: Sequence[Split], is_new_data: bool) -> Split:
    """Return the validation split. New data that has none is tested on its test split, if it has that."""
    return splits[-1] if is_new_data and splits[1].part else splits[1]


def _set_sources(cfg: Config, paths: Sequence[Path], chosen: str | None, use: str) -> bool:
    task = task_of(cfg)
    every = every_dataset(cfg)
    is_movable = all(task.config.takes_any_dataset or split_of(task, *item) for item in every)
    if not is_movable or len(every) > len(loaders(cfg)):
        raise UserError(
            "several --data need a config with one data set for each split, of a type that mmmeta reads: "
            f"{' or '.join(task.config.dataset_types)}."
        )
    its_own = _sources_of(cfg) if cfg.get("mmmeta") else []
    if use != "train" and paths == its_own and not chosen:
        return False
    by_source = _splits_of_each(task, paths, chosen, cfg)
    training = Split.joining([splits[0] for splits in by_source.values()])
    scored = Split.joining(
        [_scored(splits, use == "test" and path not in its_own) for path, splits in by_source.items()]
    )
    set_data_root(cfg, paths[0])
    for name, dataset in every:
        point_at(task, dataset, training if name == "train" else scored)
    for split in training.members:
        for line in split.notes:
            note(line)
    return True


def existing_data(paths: Sequence[Path]) -> list[Path]:
    for path in paths:
        if not path.expanduser().exists():
            raise UserError(f"--data {path.absolute()} is not a folder, a data.yaml or a COCO file.")
    return [path.expanduser().absolute() for path in paths]


def name_for(paths: Sequence[Path]) -> str:
    """Return the name that a run or a picture of this data gets by default."""
    folders = [path if path.is_dir() else path.parent for path in existing_data(paths)]
    return "+".join(Path(os.path.normpath(folder)).name for folder in folders)


def _sources_of(cfg: Config) -> list[Path]:
    dataset = every_dataset(cfg)[0][1]
    return [Path(item["source"]) for item in dataset.get("sources") or ()] or [_path(dataset, "").absolute()]


def _format_in_use(cfg: Config, source: Path) -> str | None:
    """Return the format in which a run read this data, even where it fits several."""
    task = task_of(cfg)
    name, dataset = every_dataset(cfg)[0]
    split = split_of(task, name, dataset)
    for member in split.members if split and cfg.get("mmmeta") else ():
        if (member.source or _path(dataset, "").absolute()) == source:
            in_use = formats.name_of(member, task.data.labels)
            return in_use if formats.splits_in(source, in_use) else None
    return None


def set_split(cfg: Config, name: str, paths: Sequence[Path], chosen: str | None = None) -> None:
    """Have `test` score another of the data's splits."""
    task, (_, dataset), *others = task_of(cfg), *every_dataset(cfg, ("test",))
    configured = split_of(task, "test", dataset)
    if others or not (configured or task.config.takes_any_dataset):
        raise UserError(
            f"--split cannot be applied to a {type_of(dataset)}; set test_dataloader in the config."
        )
    if not paths and dataset.get("sources"):
        paths = _sources_of(cfg)
    elif not paths:
        is_in_one_file = configured and configured.subset and configured.labels.is_file()
        paths = [configured.labels if configured and is_in_one_file else _path(dataset, "")]
    for path in paths:
        if not path.expanduser().exists():
            raise UserError(f"the data is not there: {path} does not exist. Give it with --data.")
    splits = {split.name: split for split in find_splits(task, existing_data(paths), chosen, cfg)}
    if name not in splits:
        raise UserError(
            f"{' and '.join(map(str, paths))} has no labelled {name} split besides those used for "
            f"{' and '.join(splits)}."
        )
    point_at(task, dataset, splits[name])


def find_splits(
    task: Task, paths: Sequence[Path], chosen: str | None, cfg: Config | None = None
) -> list[Split]:
    """Return a train, a val and perhaps a test split. The run of `cfg` keeps the formats that it read."""
    by_source = _splits_of_each(task, paths, chosen, cfg)
    if len(paths) == 1:
        return [replace(split, source=None) for split in by_source[paths[0]]]
    members = [split for splits in by_source.values() for split in splits]
    by_name = [[split for split in members if split.name == name] for name in SPLITS]
    return [Split.joining(each) for each in by_name if each]


def _splits_of_each(
    task: Task, paths: Sequence[Path], chosen: str | None, cfg: Config | None
) -> dict[Path, list[Split]]:
    by_source = {}
    for path, name in formats.chosen_for(paths, chosen).items():
        splits = _find_splits(task, path, name or (cfg and _format_in_use(cfg, path)), must=True)
        by_source[path] = [replace(split, source=path) for split in splits]
    return by_source


def _find_splits(task: Task, path: Path, chosen: str | None, must: bool) -> list[Split]:
    splits = task.data.find_splits(path, chosen)
    if splits or not must:
        return splits
    label_format = formats.FORMATS[formats.required_fits(path, chosen)[0][0]]
    config = task_reading(label_format.labels).config.paper_config
    raise UserError(
        f"{path} holds {label_format.title}, which cannot serve this model. A config that fits is {config}."
    )


def point_at(task: Task, dataset: ConfigDict, split: Split) -> None:
    dataset.pop("sources", None)
    if split.of_each_source:
        dataset.sources = as_settings(split)
        dataset.data_root = str(root_of(Path(dataset.sources[0]["source"])))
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
    for member in split.members if split else ():
        paths += [member.images, member.labels]
    if dataset.get("backend_args"):
        return None
    return next((path for path in paths if not path.exists()), None)
