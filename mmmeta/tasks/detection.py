"""Object detection: a box and a class for each object."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData
from PIL import Image, ImageOps

from mmmeta.datasets.decoding import Decoding, read_labelled
from mmmeta.datasets.description import OBJECTS, Classes, Description, Split
from mmmeta.datasets.objects import describe_objects, list_objects, renumbered
from mmmeta.datasets.outlines import patch_of
from mmmeta.errors import UserError
from mmmeta.evaluation.analysis.objects import ObjectAnalysis
from mmmeta.evaluation.second_opinions import is_second_opinion
from mmmeta.evaluation.tile_merging import Window, merge_detections
from mmmeta.nodes import every_dataset, type_of
from mmmeta.patches import Patches, cut_out, cut_out_scaled
from mmmeta.results import Detections
from mmmeta.tasks import resizing
from mmmeta.tasks.task import (
    PLACE_SIDE,
    Axes,
    Example,
    OnnxOutputs,
    Request,
    Shape,
    Sighting,
    Task,
    evenly_spaced,
)

_SHOWN_SIDE = 480
_CONTEXT = 0.25  # of a box's side, around it
_USUAL_OBJECTS = 7  # COCO's mean for an image
_ONNX_OUTPUTS: Axes = {"boxes": {0: "objects"}, "scores": {0: "objects"}, "labels": {0: "objects"}}


class DetectionTask(Task):
    name = "detection"
    stored_name = "boxes"
    paper_config = "retinanet_poolformer_s12"

    labels = OBJECTS
    labels_in_words = "objects, not all of them with an outline"
    dataset_types = ("CocoDataset",)

    fill = "pad"
    random_tile = "mmmeta.RandomTile"
    onnx_outputs = _ONNX_OUTPUTS

    main_score = "coco/bbox_mAP"
    headline = "mAP"
    full_marks = 1
    analysis = ObjectAnalysis

    counted = "objects"
    has_score_threshold = True
    has_prelabels = True

    def serves(self, cfg: Config) -> bool:
        return True

    def needs_masks(self, cfg: Config, split: str) -> bool:
        return False

    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        return (dataset.get("data_prefix") or {}).get("img", ""), dataset.ann_file

    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None:
        dataset.update(ann_file=labels, data_prefix={**dataset.get("data_prefix", {}), "img": images})

    def describe(self, request: Request) -> Description:
        cfg = request.cfg
        splits = request.splits
        if cfg is None:
            return describe_objects(splits, tuple(request.names))
        needs_masks = [split.name for split in splits if self.needs_masks(cfg, split.name)]
        dataset = every_dataset(cfg, (splits[0].name,))[0][1]
        metainfo = dataset.get("metainfo") or {}
        is_saved = str(dataset.type).startswith("mmmeta.")
        chosen = request.names
        # The classes in a saved config came from its data, unless some were left out by choice.
        if not chosen and (not is_saved or metainfo.get("left_out")):
            chosen = metainfo.get("classes", ())
        if request.trained.get("classes") and (is_saved or not chosen):
            left_out = tuple(request.trained.get("left_out", ()))
            return describe_objects(splits, request.trained["classes"], left_out, needs_masks)
        return describe_objects(splits, tuple(chosen), None, needs_masks)

    def image_files(self, split: Split) -> list[Path]:
        return [split.images / image["file_name"] for image in list_objects(split)["images"]]

    def examples(self, split: Split, description: Description, count: int) -> Iterator[Example]:
        """Each image is shrunk first, since a thousand masks of a large photo would fill the memory."""
        coco = list_objects(split)
        shown = {image["id"]: image for image in evenly_spaced(coco["images"], count)}
        on_shown = [item for item in coco["annotations"] if item["image_id"] in shown and not item["iscrowd"]]
        annotations = renumbered(coco | {"annotations": on_shown}, description.classes)["annotations"]
        decoding = Decoding(range=description.decoding.range)
        for image in shown.values():
            objects = [item for item in annotations if item["image_id"] == image["id"]]
            path = split.images / image["file_name"]
            size = (image["width"], image["height"])
            factor = min(1, _SHOWN_SIDE / max(size))
            small_size = (max(1, round(size[0] * factor)), max(1, round(size[1] * factor)))
            pixels = read_labelled(path, size, description.survey.as_stored, decoding)
            pixels = cv2.resize(pixels, small_size, interpolation=cv2.INTER_AREA)
            boxes = np.array([item["bbox"] for item in objects]).reshape(-1, 4) * factor
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([item["category_id"] - 1 for item in objects], dtype=int)
            masks = _shrunk_masks(objects, size, small_size, factor)
            yield path, pixels, Detections(boxes, np.ones(len(boxes)), labels, masks, description.classes)

    def sightings(self, pixels: np.ndarray, truth: Detections) -> Iterator[Sighting]:
        height, width = pixels.shape[:2]
        for box, label in zip(truth.boxes, truth.labels, strict=True):
            margin = _CONTEXT * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
            left, top, right, bottom = (box + margin).round().clip(0, [width, height] * 2).astype(int)
            if min(right - left, bottom - top) >= 4:
                place = np.zeros((PLACE_SIDE, PLACE_SIDE))
                x, y = (
                    ((box[:2] + box[2:]) / 2 / (width, height) * PLACE_SIDE)
                    .clip(0, PLACE_SIDE - 1)
                    .astype(int)
                )
                place[y, x] = 1
                crop = pixels[top:bottom, left:right]
                yield Sighting(int(label), crop, cv2.blur(place, (5, 5)), crop.mean((0, 1)))

    def fit_metrics(
        self, metrics: list[ConfigDict], splits: list[Split | None], description: Description
    ) -> None:
        coco_metrics = [metric for metric in metrics if type_of(metric) == "CocoMetric"]
        if coco_metrics and len(splits) > 1 and len(coco_metrics) != len(splits):
            raise UserError(
                f"a CocoMetric scores one annotation file, and the config evaluates on {len(splits)} data "
                "sets. Join their files, or give each its own metric in a MultiDatasetsEvaluator."
            )
        for metric, split in zip(coco_metrics, cycle(splits)):
            metric.type = "mmmeta.CocoMetric"
            if split:
                metric.update(ann_file=str(split.labels), images=str(split.images))
                metric.part = split.part
                if split.format or "format" in metric:
                    metric["format"] = split.format

    def sized_side(self, size: tuple[int, int]) -> int:
        return max(size)

    def set_size(self, cfg: Config, size: int) -> None:
        for steps in resizing.resizing_pipelines(cfg):
            canvas = resizing.canvas_in(steps)
            windows = resizing.windows_in(steps)
            if windows:
                resizing.scale_lengths(steps, size / windows.size)
            elif canvas:
                resizing.scale_lengths(steps, size / max(canvas))
            else:
                resizing.set_longer_side(steps, size)

    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        return {"lr": 2e-4 if model.get("roi_head") else 1e-4, "weight_decay": 1e-4}

    def usual_shape(self, size: int | None) -> Shape:
        width = size or 1333
        return width * 3 // 5, width

    def tested_shape(self, cfg: Config) -> Shape:
        bounds = resizing.evaluated_scale(cfg)
        return (min(bounds), max(bounds)) if bounds else self.usual_shape(None)

    def random_sample(self, shape: Shape) -> Any:
        from mmdet.structures import DetDataSample
        from mmdet.structures.mask import BitmapMasks

        corner, extent = torch.rand(2, _USUAL_OBJECTS, 2) * torch.tensor(shape[::-1]) / 2
        instances = InstanceData(
            bboxes=torch.cat([corner, corner + extent], dim=1),
            labels=torch.zeros(_USUAL_OBJECTS, dtype=torch.long),
            masks=BitmapMasks(np.ones((_USUAL_OBJECTS, *shape), np.uint8), *shape),
        )
        return DetDataSample(gt_instances=instances)

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        settings = {"nms": {"type": "nms", "iou_threshold": 0.5}, "max_per_img": max_detections}
        return {"type": "mmmeta.DetTTAModel", "tta_cfg": settings}

    def merge_tiles(self, results: Iterable[Detections], windows: Sequence[Window]) -> Detections:
        return merge_detections(results, windows)

    def prediction_in(self, sample: Any, classes: Classes, score_threshold: float = 0.0) -> Detections | None:
        instances = sample.get("pred_instances")
        if instances is None or not {"bboxes", "scores", "labels"} <= set(instances.keys()):
            return None
        boxes = instances.bboxes.float().numpy(force=True)
        scores = instances.scores.float().numpy(force=True)
        labels = instances.labels.numpy(force=True)
        detections = Detections(boxes, scores, labels, _as_patches(instances.get("masks")), classes)
        order = np.argsort(-scores, kind="stable")
        return detections[order[scores[order] >= score_threshold]]

    def truth_in(self, sample: Any, classes: Classes) -> Detections | None:
        """The result has no masks, since test pipelines load those only for some models."""
        if "gt_instances" not in sample or "bboxes" not in sample.gt_instances:
            return None
        boxes = sample.gt_instances.bboxes
        corners = getattr(boxes, "tensor", boxes).numpy(force=True)
        labels = sample.gt_instances.labels.numpy(force=True)
        return Detections(corners, np.ones(len(labels)), labels, None, classes)

    def put_prediction(self, sample: Any, result: Detections) -> None:
        instances = InstanceData(
            bboxes=torch.from_numpy(result.boxes),
            scores=torch.from_numpy(result.scores),
            labels=torch.from_numpy(result.labels),
        )
        if result.patches is not None:
            instances.masks = result.patches
        sample.pred_instances = instances

    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Detections:
        height, width = sample.ori_shape[:2]
        image_indices = outputs.get("image_index", np.zeros(len(outputs["labels"])))
        rows = np.flatnonzero(image_indices == index)[:max_detections]
        scale = np.array(sample.scale_factor, np.float32)
        boxes = outputs["boxes"][rows] / np.tile(scale, 2)
        boxes = np.minimum(boxes, np.array([width, height, width, height], np.float32))
        masks = None
        if "masks" in outputs:
            patches = [cut_out_scaled(outputs["masks"][row], scale, (height, width)) for row in rows]
            masks = Patches(patches, (height, width))
        detections = Detections(boxes, outputs["scores"][rows], outputs["labels"][rows], masks, ())
        return detections[(boxes[:, :2] < (width, height)).all(1)]  # any other lies in the padding

    def records(self, result: Detections, category_ids: Sequence[int]) -> list[dict[str, Any]]:
        return result.records(category_ids)

    def above(self, result: Detections, score_threshold: float) -> Detections:
        return result.filter(min_score=score_threshold)

    def once_each(self, result: Detections) -> Detections:
        """The heads suppress overlaps only within a class, which is what AP rewards."""
        return result[~is_second_opinion(result.boxes, result.scores, result.labels, result.patches)]

    def draw_labels(self, truth: Detections, pixels: np.ndarray, side: int) -> Image.Image:
        """The image is enlarged first, or the captions would cover a small one."""
        picture = ImageOps.contain(Image.fromarray(pixels), (side, side))
        boxes = truth.boxes * picture.width / pixels.shape[1]
        enlarged = Detections(boxes, truth.scores, truth.labels, None, truth.classes)
        return enlarged.draw(picture, with_scores=False)


def _as_patches(masks: Any) -> Patches | None:
    if torch.is_tensor(masks):
        return Patches(list(map(cut_out, masks.bool().numpy(force=True))), (masks.shape[1], masks.shape[2]))
    return masks if isinstance(masks, Patches) else None


def _shrunk_masks(
    objects: Sequence[Any], size: tuple[int, int], small_size: tuple[int, int], factor: float
) -> np.ndarray:
    masks = np.zeros((len(objects), *small_size[::-1]), bool)
    for mask, item in zip(masks, objects, strict=True):
        outline = item["segmentation"]
        if isinstance(outline, dict):  # a run-length code, which is stored by columns
            by_columns = patch_of(outline, size)[1].view(np.uint8).T
            mask[:] = cv2.resize(by_columns, small_size[::-1]).T
        elif outline:
            polygons = [np.multiply(polygon, factor).tolist() for polygon in outline]
            window, patch = patch_of(polygons, small_size)
            mask[window] = patch
    return masks
