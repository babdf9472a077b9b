"""A class for each pixel."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.structures import PixelData

from mmmeta.data.class_lists import class_list_for, is_the_whole_list
from mmmeta.data.decoding import Reading, read_labelled
from mmmeta.data.description import OBJECTS, PIXELS, Classes, Description, Split
from mmmeta.data.outlines import describe_outlines
from mmmeta.data.pixels import (
    ade20k_classes,
    describe_pixels,
    has_outlines,
    is_ade20k,
    list_pairs,
    read_labels,
)
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind
from mmmeta.results import Segmentation
from mmmeta.tasks.seams import join_label_maps
from mmmeta.tasks.task import Example, Request, Shape, Task, spread

OVERLAY = "_overlay"


def _paths(dataset: ConfigDict) -> tuple[str, str] | None:
    prefix = dataset.get("data_prefix") or {}
    is_plain = "seg_map_path" in prefix and not dataset.get("ann_file")
    return (prefix.get("img_path", ""), prefix["seg_map_path"]) if is_plain else None


def _point_at(dataset: ConfigDict, images: str, labels: str) -> None:
    for key in ("ann_file", "img_suffix", "seg_map_suffix", "reduce_zero_label"):
        dataset.pop(key, None)
    dataset.update(type="mmmeta.LabelMapDataset", data_prefix={"img_path": images, "seg_map_path": labels})


def _describe(request: Request) -> Description:
    splits, classes = request.splits, tuple(request.trained.get("classes", ()))
    if has_outlines(splits[0]):
        return describe_outlines(
            splits, tuple(request.names), classes, tuple(request.trained.get("left_out", ()))
        )
    folders = [request.root, *(split.labels for split in splits)]
    if tuple(request.trained.get("codes", ())) == tuple(range(len(classes))) and is_the_whole_list(
        request.root, classes
    ):
        folders = []
    listed = class_list_for(folders, request.names)
    if listed or not folders or not is_ade20k(request.root, splits[0].images):
        trained = zip(classes, request.trained.get("codes", ()), strict=False)
        codes = {name: code for name, code in trained if not isinstance(code, str)}
        return describe_pixels(splits, listed or codes or None, classes)
    if request.cfg is None:
        return describe_pixels(splits, ade20k_classes(), ignored=0)
    for split in splits:
        list_pairs(split)
        if split.part:
            raise UserError(f"{split.images} is ADE20K, but is not split into training and validation.")
    return Description(tuple(ade20k_classes()), stock_dataset="ADE20KDataset")


def _examples(split: Split, found: Description, count: int) -> Iterator[Example]:
    for path, label_map in spread(list_pairs(split), count):
        labels, reading = read_labels(label_map, found.codes), Reading(range=found.reading.range)
        pixels = read_labelled(path, (labels.shape[1], labels.shape[0]), found.survey.as_stored, reading)
        yield path, pixels, Segmentation(labels, found.classes)


def _random_sample(shape: Shape) -> Any:
    from mmseg.structures import SegDataSample

    return SegDataSample(gt_sem_seg=PixelData(data=torch.randint(2, (1, *shape))))


def _fit_metric(metric: ConfigDict, split: Split | None, found: Description) -> None:
    if kind(metric) == "IoUMetric":
        metric.type = "mmmeta.IoUMetric"


def _prediction_in(sample: Any, classes: Classes, score_threshold: float) -> Segmentation | None:
    found = sample.get("pred_sem_seg")
    return None if found is None else Segmentation(found.data[0].numpy(force=True), classes)


def _truth_in(sample: Any, classes: Classes) -> Segmentation | None:
    is_whole = "gt_sem_seg" in sample and sample.gt_sem_seg.shape == tuple(sample.ori_shape[:2])
    return Segmentation(sample.gt_sem_seg.data[0].numpy(force=True), classes) if is_whole else None


def _put_prediction(sample: Any, result: Segmentation) -> None:
    sample.pred_sem_seg = PixelData(data=torch.from_numpy(result.labels)[None])


SEGMENTATION = Task(
    name="pixels",
    base_config="fpn_poolformer_s12",
    serves=lambda cfg: "decode_head" in cfg.model,
    labels=PIXELS,
    also_reads=(OBJECTS,),
    example_config="fpn_poolformer_s12",
    datasets=("LabelMapDataset", "ADE20KDataset"),
    takes_any_dataset=True,
    paths=_paths,
    point_at=_point_at,
    describe=_describe,
    examples=_examples,
    crops=True,
    usual_shape=lambda size: (size or 512, size or 512),
    random_sample=_random_sample,
    fit_metric=_fit_metric,
    headline="mIoU",
    main_score="mIoU",
    put_prediction=_put_prediction,
    counted="pixels",
    join_tiles=join_label_maps,
    random_tile="mmmeta.RandomLabelTile",
    prediction_in=_prediction_in,
    truth_in=_truth_in,
    picture_names=lambda name: [name.with_suffix(".png"), name.with_name(f"{name.stem}{OVERLAY}.jpg")],
    pictures=lambda result, pixels: chain([result.label_map()], map(result.draw, [pixels])),
    onnx_outputs={"labels": {1: "height", 2: "width"}},
    onnx_fill="stretch",
)
