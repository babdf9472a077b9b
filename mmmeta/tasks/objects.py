"""Boxes, and boxes with masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData

from mmmeta.data.description import OBJECTS, Classes, Description, Split
from mmmeta.data.images import read_labelled
from mmmeta.data.objects import describe_objects, list_objects, renumbered
from mmmeta.hosts.nodes import SPLITS, every_dataset, kind, walk
from mmmeta.results import Detections
from mmmeta.tasks.task import Example, Request, Shape, Task, spread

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


def _examples(split: Split, found: Description, count: int) -> list[Example]:
    from pycocotools.coco import COCO

    coco, shown = COCO(), list[Example]()
    coco.dataset = renumbered(list_objects(split), found.classes)
    coco.createIndex()
    for image in spread(coco.dataset["images"], count):
        objects = [item for item in coco.imgToAnns[image["id"]] if not item["iscrowd"]]
        boxes = np.array([item["bbox"] for item in objects]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        has_masks = objects and all(item["segmentation"] for item in objects)
        masks = np.stack([coco.annToMask(item) for item in objects]).astype(bool) if has_masks else None
        labels = np.array([item["category_id"] - 1 for item in objects], dtype=int)
        path = split.images / image["file_name"]
        pixels = read_labelled(path, (image["width"], image["height"]), found.orientations.as_stored)
        shown.append((path, pixels, Detections(boxes, np.ones(len(boxes)), labels, masks, found.classes)))
    return shown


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
    order = found.scores.argsort(descending=True, stable=True)
    kept = order[found.scores[order] >= score_threshold]
    masks = found.masks[kept].bool().numpy(force=True) if torch.is_tensor(found.get("masks")) else None
    boxes, scores = (values[kept].float().numpy(force=True) for values in (found.bboxes, found.scores))
    return Detections(boxes, scores, found.labels[kept].numpy(force=True), masks, classes)


def _truth_in(sample: Any, classes: Classes) -> Detections | None:
    """Boxes without masks, since test pipelines load those only for some models."""
    if "gt_instances" not in sample or "bboxes" not in sample.gt_instances:
        return None
    boxes, labels = sample.gt_instances.bboxes, sample.gt_instances.labels.numpy(force=True)
    boxes = getattr(boxes, "tensor", boxes).numpy(force=True)
    return Detections(boxes, np.ones(len(labels)), labels, None, classes)


def _records(result: Detections, category_ids: Sequence[int]) -> list[dict[str, Any]]:
    from pycocotools.mask import encode

    records = [
        {
            "category_id": category_ids[label],
            "class_name": result.classes[label],
            "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
            "score": float(score),
        }
        for (x1, y1, x2, y2), score, label in zip(
            result.boxes.tolist(), result.scores, result.labels, strict=True
        )
    ]
    for record, mask in zip(records, () if result.masks is None else result.masks, strict=False):
        code = encode(np.asfortranarray(mask, np.uint8))
        record["segmentation"] = {"size": code["size"], "counts": code["counts"].decode()}
    return records


BOXES = Task(
    serves=lambda cfg: True,
    labels=OBJECTS,
    datasets=("CocoDataset",),
    paths=lambda dataset: ((dataset.get("data_prefix") or {}).get("img", ""), dataset.ann_file),
    point_at=_point_at,
    describe=_describe,
    examples=_examples,
    usual_shape=lambda size: ((size or 1333) * 3 // 5, size or 1333),
    random_sample=_random_sample,
    fit_metric=_fit_metric,
    headline="mAP",
    prediction_in=_prediction_in,
    truth_in=_truth_in,
    records=_records,
    onnx_outputs={name: {0: "objects"} for name in ("boxes", "scores", "labels")},
)
MASKS = replace(
    BOXES,
    serves=lambda cfg: any(_needs_masks(cfg, split) for split in SPLITS),
    onnx_outputs=BOXES.onnx_outputs | {"masks": {0: "objects", 1: "height", 2: "width"}},
)
