"""Boxes, and boxes with masks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData

from mmmeta.data.decoding import Reading, read_labelled
from mmmeta.data.description import OBJECTS, Classes, Description, Split
from mmmeta.data.objects import describe_objects, list_objects, renumbered
from mmmeta.data.outlines import patch_of
from mmmeta.hosts.nodes import SPLITS, every_dataset, kind, walk
from mmmeta.patches import Patches, cut_out
from mmmeta.results import Detections
from mmmeta.tasks.seams import join_detections
from mmmeta.tasks.task import Example, Request, Shape, Task, spread

_SHOWN_SIDE = 480
_USUAL_OBJECTS = 7  # COCO's mean for an image


def _needs_masks(cfg: Config, split: str) -> bool:
    if split == "train":
        return any(step.get("with_mask") for step in walk(cfg.get("train_dataloader")))
    return any("segm" in metric.get("metric", "") for metric in walk(cfg.get(f"{split}_evaluator")))


def _point_at(dataset: ConfigDict, images: str, labels: str) -> None:
    dataset.update(ann_file=labels, data_prefix={**dataset.get("data_prefix", {}), "img": images})


def _describe(request: Request) -> Description:
    cfg, splits, trained = request.cfg, request.splits, request.trained
    if cfg is None:
        return describe_objects(splits, tuple(request.names))
    dataset = every_dataset(cfg, (splits[0].name,))[0][1]
    needs_masks = [split.name for split in splits if _needs_masks(cfg, split.name)]
    own, saved = dataset.get("metainfo") or {}, str(dataset.type).startswith("mmmeta.")
    # The classes in a saved config came from its data, unless some were left out by choice.
    chosen = request.names or (own.get("classes", ()) if not saved or own.get("left_out") else ())
    if trained.get("classes") and (saved or not chosen):
        return describe_objects(splits, trained["classes"], tuple(trained.get("left_out", ())), needs_masks)
    return describe_objects(splits, tuple(chosen), None, needs_masks)


def _examples(split: Split, found: Description, count: int) -> Iterator[Example]:
    """Shrunk first: a thousand masks of a large photo would fill the memory."""
    import cv2

    coco = list_objects(split)
    shown = {image["id"]: image for image in spread(coco["images"], count)}
    on_them = [item for item in coco["annotations"] if item["image_id"] in shown and not item["iscrowd"]]
    annotations = renumbered(coco | {"annotations": on_them}, found.classes)["annotations"]
    for image in shown.values():
        objects = [item for item in annotations if item["image_id"] == image["id"]]
        path, size = split.images / image["file_name"], (image["width"], image["height"])
        factor = min(1, _SHOWN_SIDE / max(size))
        small = (max(1, round(size[0] * factor)), max(1, round(size[1] * factor)))
        pixels = read_labelled(path, size, found.survey.as_stored, Reading(range=found.reading.range))
        boxes = np.array([item["bbox"] for item in objects]).reshape(-1, 4) * factor
        boxes[:, 2:] += boxes[:, :2]
        masks = np.zeros((len(objects), *small[::-1]), bool)
        for mask, outline in zip(masks, (item["segmentation"] for item in objects), strict=True):
            if isinstance(outline, dict):
                mask[:] = cv2.resize(patch_of(outline, size)[1].view(np.uint8).T, small[::-1]).T
            elif outline:
                window, patch = patch_of(
                    [np.multiply(polygon, factor).tolist() for polygon in outline], small
                )
                mask[window] = patch
        labels = np.array([item["category_id"] - 1 for item in objects], dtype=int)
        pixels = cv2.resize(pixels, small, interpolation=cv2.INTER_AREA)
        yield path, pixels, Detections(boxes, np.ones(len(boxes)), labels, masks, found.classes)


def _random_sample(shape: Shape) -> Any:
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks

    corner, extent = torch.rand(2, _USUAL_OBJECTS, 2) * torch.tensor(shape[::-1]) / 2
    instances = InstanceData(
        bboxes=torch.cat([corner, corner + extent], dim=1),
        labels=torch.zeros(_USUAL_OBJECTS, dtype=torch.long),
        masks=BitmapMasks(np.ones((_USUAL_OBJECTS, *shape), np.uint8), *shape),
    )
    return DetDataSample(gt_instances=instances)


def _fit_metric(metric: ConfigDict, split: Split | None, found: Description) -> None:
    if kind(metric) == "CocoMetric":
        metric.type = "mmmeta.CocoMetric"
        if split:
            metric.update(ann_file=str(split.labels), images=str(split.images), part=split.part)
            metric.update({"format": split.format} if split.format or "format" in metric else {})


def _prediction_in(sample: Any, classes: Classes, score_threshold: float) -> Detections | None:
    if "pred_instances" not in sample or {"bboxes", "scores", "labels"} - set(sample.pred_instances.keys()):
        return None
    found = sample.pred_instances
    boxes, scores = (values.float().numpy(force=True) for values in (found.bboxes, found.scores))
    masks = found.get("masks")
    if torch.is_tensor(masks):
        masks = Patches(list(map(cut_out, masks.bool().numpy(force=True))), (masks.shape[1], masks.shape[2]))
    masks = masks if isinstance(masks, Patches) else None
    order = np.argsort(-scores, kind="stable")
    everything = Detections(boxes, scores, found.labels.numpy(force=True), masks, classes)
    return everything[order[scores[order] >= score_threshold]]


def _put_prediction(sample: Any, result: Detections) -> None:
    arrays = {"bboxes": result.boxes, "scores": result.scores, "labels": result.labels}
    masks = {} if (patches := result._patches) is None else {"masks": patches}
    sample.pred_instances = InstanceData(**{key: torch.from_numpy(arrays[key]) for key in arrays}, **masks)


def _truth_in(sample: Any, classes: Classes) -> Detections | None:
    """Boxes without masks, since test pipelines load those only for some models."""
    if "gt_instances" not in sample or "bboxes" not in sample.gt_instances:
        return None
    boxes, labels = sample.gt_instances.bboxes, sample.gt_instances.labels.numpy(force=True)
    boxes = getattr(boxes, "tensor", boxes).numpy(force=True)
    return Detections(boxes, np.ones(len(labels)), labels, None, classes)


def _records(result: Detections, category_ids: Sequence[int]) -> list[dict[str, Any]]:
    records = zip(result.labels, result._records(), strict=True)
    return [{"category_id": category_ids[label], **record} for label, record in records]


BOXES = Task(
    name="boxes",
    base_config="retinanet_poolformer_s12",
    serves=lambda cfg: True,
    labels=OBJECTS,
    example_config="retinanet_poolformer_s12",
    datasets=("CocoDataset",),
    paths=lambda dataset: ((dataset.get("data_prefix") or {}).get("img", ""), dataset.ann_file),
    point_at=_point_at,
    describe=_describe,
    examples=_examples,
    usual_shape=lambda size: ((size or 1333) * 3 // 5, size or 1333),
    random_sample=_random_sample,
    fit_metric=_fit_metric,
    headline="mAP",
    main_score="coco/bbox_mAP",
    full_marks=1,
    put_prediction=_put_prediction,
    counted="objects",
    join_tiles=join_detections,
    random_tile="mmmeta.RandomTile",
    prediction_in=_prediction_in,
    truth_in=_truth_in,
    records=_records,
    onnx_outputs={name: {0: "objects"} for name in ("boxes", "scores", "labels")},
)
MASKS = replace(
    BOXES,
    name="masks",
    base_config="mask_rcnn_poolformer_s12",
    main_score="coco/segm_mAP",
    serves=lambda cfg: any(_needs_masks(cfg, split) for split in SPLITS),
    onnx_outputs=BOXES.onnx_outputs | {"masks": {0: "objects", 1: "height", 2: "width"}},
)
