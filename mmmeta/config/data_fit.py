"""Describe a config's data, and fit its data sets, metrics and heads to that description."""

import zlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.registry import DATASETS, DefaultScope

from mmmeta.config.class_count import set_class_count
from mmmeta.config.data_paths import require_data, split_of
from mmmeta.data.description import Description
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import datasets, every_dataset, kind, loaders, walk
from mmmeta.tasks import task_of
from mmmeta.tasks.task import Request, Task

_NAMES_KEPT = 8


def describe_data(
    cfg: Config, splits: tuple[str, ...], names: Sequence[str] = (), trained: Mapping[str, Any] | None = None
) -> Description:
    """Read the splits that a run will use, and refuse what would fail late or score wrongly.

    The description is empty for data that is left to its host.
    """
    require_data(cfg, splits)
    task, used = task_of(cfg), every_dataset(cfg, splits)
    ours, first = [split for item in used if (split := split_of(task, *item))], used[0][1]
    if len(ours) < len(used):
        if names:
            raise UserError(f"--classes cannot be applied to a {kind(first)}; set them in the config.")
        return Description()
    request = Request(Path(first.get("data_root") or "."), ours, names, trained or {}, cfg)
    if "train" not in splits and ours[0].part:
        # One split, to be tested: all of it, unless the model was trained on the other four fifths.
        whole = task.describe(replace(request, splits=[replace(split, part=None) for split in ours]))
        present = {path.name for summary in whole.summaries for path in summary.files}
        if not present & set(request.trained.get("trained_on", ())):
            return whole
    return task.describe(request)


def fit_to_data(cfg: Config, found: Description) -> None:
    if not found.classes:
        return
    task = task_of(cfg)
    for name, dataset in every_dataset(cfg):
        if split_of(task, name, dataset):
            _fit_dataset(task, name, dataset, found)
    if any(summary.has_run_length_masks for summary in found.summaries):
        for step in walk(list(loaders(cfg).values())):
            if "poly2mask" in step:  # reading polygons, mmdet would ignore those objects in silence
                step.poly2mask = True
    for name, loader in loaders(cfg, ("val", "test")).items():
        for metric in walk(cfg.get(f"{name}_evaluator")):
            task.fit_metric(metric, split_of(task, name, datasets(loader)[0]), found)
    set_class_count(cfg, len(found.classes))


def _fit_dataset(task: Task, name: str, dataset: ConfigDict, found: Description) -> None:
    if found.stock_dataset:
        for key in ("part", "metainfo", "as_stored") if kind(dataset) == task.datasets[0] else ():
            dataset.pop(key, None)
        dataset.type = found.stock_dataset
        return
    first, palette = found.summaries[0], (dataset.get("metainfo") or {}).get("palette") or ()
    metainfo = {
        "classes": found.classes,
        "category_ids": found.category_ids,
        "left_out": found.left_out,
        "codes": found.codes,
        "trained_on": tuple(path.name for path in first.files[:_NAMES_KEPT] if first.split.part == "train"),
        "palette": palette if len(palette) == len(found.classes) else (),
    }
    dataset.type = f"mmmeta.{task.datasets[0]}"
    dataset.metainfo = {key: value for key, value in metainfo.items() if value}
    if first.sizes:  # the images were opened, so their way up is known
        dataset.as_stored = found.orientations.as_stored
    if name == first.split.name:
        dataset.update({"part": first.split.part} if dataset.get("part") else {})
        least = (dataset.get("filter_cfg") or {}).get("min_size", 0)
        if small := sum(min(size) < least for size in first.sizes):
            if small == len(first.sizes):
                raise UserError(
                    f"the config's filter_cfg drops every training image: each has a side under {least} "
                    "pixels. Use --recipe quick, or --cfg-options train_dataloader.dataset.filter_cfg=None."
                )
            found.notes.append(
                f"The config's filter_cfg drops {small:,} images with a side under {least} pixels."
            )


def count_training_images(cfg: Config, found: Description) -> int:
    """After the config's own filters and repeats."""
    fit_to_data(cfg := deepcopy(cfg), found)
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        return len(DATASETS.build(cfg.train_dataloader.dataset))


def fingerprint(found: Description) -> int:
    """Changes when images or labels come or go."""
    parts = [
        (sorted(path.name for path in item.files), sorted(item.counts.items())) for item in found.summaries
    ]
    return zlib.crc32(ascii(parts).encode())
