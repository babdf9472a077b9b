"""Describe a config's data, and fit its data sets, metrics and heads to that description."""

import zlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.registry import DATASETS, DefaultScope

from mmmeta.config.class_count import set_class_count
from mmmeta.config.data_paths import require_data, split_of
from mmmeta.config.held_out import describe_untrained
from mmmeta.config.input_bands import bands_of, fit_loaders
from mmmeta.data.decoding import Range, Reading, range_note, range_of
from mmmeta.data.description import Description
from mmmeta.data.identity import check_leaks
from mmmeta.errors import UserError
from mmmeta.hosts.images import reading_in
from mmmeta.hosts.nodes import datasets, every_dataset, kind, loaders, walk
from mmmeta.tasks import task_of
from mmmeta.tasks.task import Request, Task


def describe_data(
    cfg: Config,
    splits: tuple[str, ...],
    names: Sequence[str] = (),
    trained: Mapping[str, Any] | None = None,
    value_range: Range | None = None,
) -> Description:
    """Read the splits that a run will use, and refuse what would fail late or score wrongly.

    The description is empty for data that is left to its host.
    """
    require_data(cfg, splits)
    task, used = task_of(cfg), every_dataset(cfg, splits)
    ours, first = [split for item in used if (split := split_of(task, *item))], used[0][1]
    if len(ours) < len(used):
        if flag := "--classes" if names else "--range" if value_range else None:
            raise UserError(f"{flag} cannot be applied to a {kind(first)}; set that in the config.")
        return Description()
    request = Request(Path(first.get("data_root") or "."), ours, names, trained or {}, cfg)
    found = (
        task.describe(request) if "train" in splits or not ours[0].part else describe_untrained(task, request)
    )
    check_leaks(found)
    if found.faults:
        raise UserError(" ".join(found.faults))
    stated = value_range or reading_in(request.trained).range or reading_in(first.get("metainfo") or {}).range
    if (
        stated is None and "train" in splits and not request.trained.get("classes")
    ):  # a resumed run keeps none
        trained_on = {
            path for summary in found.summaries if summary.split.name == "train" for path in summary.files
        }
        stated = range_of([path for path in found.survey.deep if path in trained_on])
    found.reading = Reading(bands_of(cfg), stated)
    if stated and found.survey.deep:
        found.notes.append(range_note(stated))
    return found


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
    fit_loaders(cfg, found)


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
        "value_range": found.reading.range,
        "bands": found.reading.bands if found.reading.bands != 3 else None,
        "palette": palette if len(palette) == len(found.classes) else (),
    }
    dataset.type = f"mmmeta.{task.datasets[0]}"
    dataset.metainfo = {key: value for key, value in metainfo.items() if value}
    if first.sizes:  # the images were opened, so their way up is known
        dataset.as_stored = found.survey.as_stored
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
