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
from mmmeta.config.held_out import History, describe_for_testing, describe_for_training
from mmmeta.config.input_bands import bands_of, fit_loaders
from mmmeta.config.model_checks import require_class_list, require_class_weights
from mmmeta.datasets.decoding import Decoding, Range, range_note, range_of
from mmmeta.datasets.description import Description
from mmmeta.datasets.leaks import check_scored_splits
from mmmeta.datasets.parts import side_of, with_side
from mmmeta.datasets.transforms.loading import decoding_in
from mmmeta.errors import UserError
from mmmeta.nodes import datasets, every_dataset, loaders, type_of, walk
from mmmeta.tasks import task_of
from mmmeta.tasks.task import Request, Task


def describe_data(
    cfg: Config,
    splits: tuple[str, ...],
    names: Sequence[str] = (),
    trained: Mapping[str, Any] | None = None,
    value_range: Range | None = None,
    history: History | None = None,
) -> Description:
    """Read the splits that a run will use, and refuse what would fail late or score wrongly.

    The description is empty for data that is left to its framework.
    """
    require_data(cfg, splits)
    require_class_list(cfg)
    task = task_of(cfg)
    used = every_dataset(cfg, splits)
    ours = list(filter(None, (split_of(task, name, dataset) for name, dataset in used)))
    first = used[0][1]
    if len(ours) < len(used):
        if names or value_range:
            flag = "--classes" if names else "--range"
            raise UserError(f"{flag} cannot be applied to a {type_of(first)}; set that in the config.")
        return Description()
    request = Request(Path(first.get("data_root") or "."), ours, names, trained or {}, cfg)
    history = (history or History()).with_copies_in(task, ours)
    if "train" in splits:
        description = describe_for_training(task, request, history)
        training_files = description.training_files()
    else:
        description = describe_for_testing(task, request, history)
        configured = [split_of(task, *item) for item in every_dataset(cfg, ("train",))]
        training_files = history.files_in(task, list(filter(None, configured)))
    check_scored_splits(description, training_files, history.trained)
    if history.is_lost and any(split.part for split in ours):
        description.caveats.append(
            "An exported model does not say which images it was trained on. If this data has some, the "
            "score flatters; the run's work directory, in place of the file, keeps them out."
        )
    if description.faults:
        raise UserError(" ".join(description.faults))
    stated = (
        value_range or decoding_in(request.trained).range or decoding_in(first.get("metainfo") or {}).range
    )
    if (
        stated is None and "train" in splits and not request.trained.get("classes")
    ):  # a resumed run keeps none
        trained_on = set(training_files)
        stated = range_of([path for path in description.survey.files_16_bit if path in trained_on])
    as_shown = decoding_in(request.trained).as_shown or not request.trained.get("classes")
    description.decoding = Decoding(bands_of(cfg), stated, as_shown)
    if stated and description.survey.files_16_bit:
        description.notes.append(range_note(stated))
    return description


def fit_to_data(cfg: Config, description: Description) -> None:
    if not description.classes:
        return
    task = task_of(cfg)
    for name, dataset in every_dataset(cfg):
        if split_of(task, name, dataset):
            _fit_dataset(task, name, dataset, description)
    if any(summary.has_run_length_masks for summary in description.summaries):
        for step in walk(list(loaders(cfg).values())):
            if "poly2mask" in step:  # reading polygons, mmdet would ignore those objects in silence
                step.poly2mask = True
    for name, loader in loaders(cfg, ("val", "test")).items():
        task.fit_metrics(
            list(walk(cfg.get(f"{name}_evaluator"))),
            [split_of(task, name, dataset) for dataset in datasets(loader)],
            description,
        )
    require_class_weights(cfg, len(description.classes))
    set_class_count(cfg, len(description.classes))
    fit_loaders(cfg, description)


def _fit_dataset(task: Task, name: str, dataset: ConfigDict, description: Description) -> None:
    if description.stock_dataset:
        if type_of(dataset) == task.dataset_types[0]:
            for key in ("part", "metainfo", "as_stored"):
                dataset.pop(key, None)
        dataset.type = description.stock_dataset
        return
    if dataset.get("reduce_zero_label") and not str(dataset.type).startswith("mmmeta."):
        raise UserError(
            f"reduce_zero_label=True would have no effect on {dataset.get('data_root')}, which mmmeta reads "
            "with 0 as a class and 255 as ignored. Delete it, or have mmseg read the data with "
            "type='BaseSegDataset'."
        )
    first = description.summaries[0]
    palette = (dataset.get("metainfo") or {}).get("palette") or ()
    metainfo = {
        "classes": description.classes,
        "category_ids": description.category_ids,
        "left_out": description.left_out,
        "codes": description.codes,
        "value_range": description.decoding.range,
        "as_shown": description.decoding.as_shown,
        "bands": description.decoding.bands if description.decoding.bands != 3 else None,
        "has_stacked_labels": any(summary.has_stacked_labels for summary in description.summaries),
        "palette": palette if len(palette) == len(description.classes) else (),
    }
    dataset.type = f"mmmeta.{task.dataset_types[0]}"
    dataset.metainfo = {key: value for key, value in metainfo.items() if value}
    if first.sizes:  # the images were opened, so their way up is known
        dataset.as_stored = description.survey.as_stored
    side = side_of(dataset.get("part"))
    if side:
        parts = [summary.split.part for summary in description.summaries if summary.split.part]
        dataset.part = with_side(parts[0], side) if parts else None
    if name == first.split.name:
        least = (dataset.get("filter_cfg") or {}).get("min_size", 0)
        small = sum(min(size) < least for size in first.sizes)
        if small:
            if small == len(first.sizes):
                raise UserError(
                    f"the config's filter_cfg drops every training image: each has a side under {least} "
                    "pixels. Use --recipe quick, or --cfg-options train_dataloader.dataset.filter_cfg=None."
                )
            description.notes.append(
                f"The config's filter_cfg drops {small:,} images with a side under {least} pixels."
            )


def count_training_images(cfg: Config, description: Description) -> int:
    """Count the images that are left after the config's own filters and repeats."""
    cfg = deepcopy(cfg)
    fit_to_data(cfg, description)
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        return len(DATASETS.build(cfg.train_dataloader.dataset))


def fingerprint(description: Description) -> int:
    """Return a number that changes when images or labels come or go."""
    parts = []
    for summary in description.summaries:
        names = sorted(path.name for path in summary.files)
        parts.append((names, sorted(summary.counts.items())))
    return zlib.crc32(ascii(parts).encode())
