"""--data, --format and --split: find the splits, and point a config at them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from mmengine.config import Config

from mmmeta.config.data.data_paths import missing_path, path_in, point_at, set_data_root, split_of
from mmmeta.datasets import formats
from mmmeta.datasets.info import Split
from mmmeta.flags import Flags
from mmmeta.tasks import Task, task_of, task_reading
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import SPLITS, every_dataset, loaders, type_of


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
    is_its_own = bool(cfg.get("mmmeta")) and path_in(every[0][1], "").absolute() == path
    chosen = flags.format or _format_in_use(cfg, path if path.is_dir() else path.parent)
    set_data_root(cfg, path)

    missing = [missing_path(task, dataset) for _, dataset in every]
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
    return [Path(item["source"]) for item in dataset.get("sources") or ()] or [
        path_in(dataset, "").absolute()
    ]


def _format_in_use(cfg: Config, source: Path) -> str | None:
    """Return the format in which a run read this data, even where it fits several."""
    task = task_of(cfg)
    name, dataset = every_dataset(cfg)[0]
    split = split_of(task, name, dataset)
    for member in split.members if split and cfg.get("mmmeta") else ():
        if (member.source or path_in(dataset, "").absolute()) == source:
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
        paths = [configured.labels if configured and is_in_one_file else path_in(dataset, "")]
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
