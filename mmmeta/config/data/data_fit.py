"""Fit a config's data sets, metrics and heads to a `DatasetInfo`."""

from copy import deepcopy

from mmengine.config import Config, ConfigDict
from mmengine.registry import DATASETS, DefaultScope

from mmmeta.config.checks.model_checks import require_class_weights
from mmmeta.config.data.class_count import set_class_count
from mmmeta.config.data.data_paths import point_at, split_of
from mmmeta.config.data.input_bands import fit_loaders
from mmmeta.config.files.trained import metainfo_of
from mmmeta.config.max_detections import max_detections_note
from mmmeta.datasets.checks.object_sizes import shrinking_note
from mmmeta.datasets.info import DatasetInfo
from mmmeta.datasets.splitting.parts import side_of, with_side
from mmmeta.tasks import Task, task_of
from mmmeta.tasks.resizing import longer_side
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import datasets, every_dataset, loaders, type_of, value_at, walk
from mmmeta.utils.wording import amount

_MANY_IMAGES = 50_000  # building their data set to count them takes long, and would decide nothing


def fit_to_data(cfg: Config, info: DatasetInfo) -> None:
    if not info.classes:
        return
    task = task_of(cfg)
    _fit_datasets(cfg, info)
    if any(summary.has_run_length_masks for summary in info.summaries):
        for step in walk(list(loaders(cfg).values())):
            if "poly2mask" in step:  # reading polygons, mmdet would ignore those objects in silence
                step.poly2mask = True
    for name, loader in loaders(cfg, ("val", "test")).items():
        task.config.fit_metrics(
            list(walk(cfg.get(f"{name}_evaluator"))),
            [split_of(task, name, dataset) for dataset in datasets(loader)],
            info,
        )
    require_class_weights(cfg, len(info.classes))
    set_class_count(cfg, len(info.classes))
    fit_loaders(cfg, info)


def _fit_datasets(cfg: Config, info: DatasetInfo) -> None:
    for name, dataset in every_dataset(cfg) if info.classes else ():
        if split_of(task_of(cfg), name, dataset):
            _fit_sources(task_of(cfg), name, dataset, info)
            _fit_dataset(task_of(cfg), dataset, info)


def _fit_sources(task: Task, name: str, dataset: ConfigDict, info: DatasetInfo) -> None:
    """State the sources as they were read. In a run's config, the test data set is the validation one."""
    splits = {summary.split.name: summary.split for summary in info.summaries}
    split = splits.get(name) or (splits.get("val") if name == "test" else None)
    if split and split.of_each_source:
        point_at(task, dataset, split)


def _fit_dataset(task: Task, dataset: ConfigDict, info: DatasetInfo) -> None:
    if info.stock_dataset:
        if type_of(dataset) == task.config.dataset_types[0]:
            for key in ("part", "metainfo", "as_stored", "origin"):
                dataset.pop(key, None)
        dataset.type = info.stock_dataset
        return
    if dataset.get("reduce_zero_label") and "codes" not in (dataset.get("metainfo") or {}):
        raise UserError(
            f"reduce_zero_label=True would have no effect on {dataset.get('data_root')}, which mmmeta reads "
            "with 0 as a class and 255 as ignored. Delete it, or have mmseg read the data with "
            "type='BaseSegDataset'."
        )
    first = info.summaries[0]
    palette = (dataset.get("metainfo") or {}).get("palette") or ()
    dataset.type = f"mmmeta.{task.config.dataset_types[0]}"
    dataset.metainfo = metainfo_of(info) | ({"palette": palette} if len(palette) == len(info.classes) else {})
    dataset.pop("origin", None)
    if info.origin is not None:
        dataset.origin = info.origin
    if first.sizes:  # the images were opened, so their way up is known
        dataset.as_stored = info.as_stored
    side = side_of(dataset.get("part"))
    if side:
        parts = [summary.split.part for summary in info.summaries if summary.split.part]
        dataset.part = with_side(parts[0], side) if parts else None


def filter_note(cfg: Config, info: DatasetInfo) -> list[str]:
    """Tell of the training images that the config's filter drops, and refuse to drop all."""
    sizes = info.summaries[0].sizes if info.summaries else []
    least = value_at(datasets(cfg.train_dataloader)[0], "filter_cfg.min_size") or 0
    small = sum(min(size) < least for size in sizes)
    if small and small == len(sizes):
        raise UserError(
            f"the config's filter_cfg drops every training image: each has a side under {least} pixels. Use "
            "--recipe quick, or --cfg-options train_dataloader.dataset.filter_cfg=None."
        )
    line = f"The config's filter_cfg drops {amount(small, 'image')} with a side under {least} pixels."
    return [line] if small else []


def count_training_images(cfg: Config, info: DatasetInfo) -> int:
    """Count the images that are left after the config's own filters and repeats."""
    if len(info.training_files()) >= _MANY_IMAGES:
        return len(info.training_files())
    filter_note(cfg, info)
    cfg = deepcopy(cfg)
    _fit_datasets(cfg, info)
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        return len(DATASETS.build(cfg.train_dataloader.dataset))


def size_notes(cfg: Config, info: DatasetInfo) -> list[str]:
    """Tell of objects that shrink too far, and of a limit on detections that is not COCO's."""
    size = longer_side(cfg)
    shrinking = shrinking_note(info.summaries[0], size) if info.summaries and size else []
    return [*shrinking, *max_detections_note(cfg)]
