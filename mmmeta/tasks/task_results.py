"""What a task's models predict: how it is scored, read from the frameworks' samples, and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData, PixelData
from PIL import Image, ImageOps

from mmmeta.datasets.images.image_files import SUFFIXES
from mmmeta.datasets.info import Classes
from mmmeta.evaluation.analysis.classes import ClassAnalysis
from mmmeta.evaluation.analysis.findings import Analysis
from mmmeta.evaluation.analysis.objects import ObjectAnalysis
from mmmeta.evaluation.analysis.pixels import PixelAnalysis
from mmmeta.evaluation.double_detections import is_double_detection
from mmmeta.evaluation.tile_merging import Window, merge_detections, merge_label_maps
from mmmeta.results import Classification, Detections, Result, Segmentation
from mmmeta.utils.cropped_masks import CroppedMasks, cut_out

OVERLAY = "_overlay"


class TaskResults(ABC):
    main_score: str
    headline: str  # how the keys of the main scores end
    full_marks: float = 100
    analysis: type[Analysis]
    counted: str  # what a result's `counts` counts
    has_score_threshold = False
    has_records = True  # False where its pictures hold the whole result
    has_prelabels = False

    def merge_tiles(self, results: Iterable[Any], windows: Sequence[Window]) -> Result:
        raise NotImplementedError

    @abstractmethod
    def prediction_in(self, sample: Any, classes: Classes, score_threshold: float = 0.0) -> Result | None: ...

    @abstractmethod
    def truth_in(self, sample: Any, classes: Classes) -> Result | None: ...

    @abstractmethod
    def put_prediction(self, sample: Any, result: Any) -> None:
        """Write a result into the framework's data sample."""

    def records(self, result: Any, category_ids: Sequence[int]) -> list[dict[str, Any]]:
        return result.records()

    def picture_names(self, name: Path) -> list[Path]:
        """Return the files that `pictures` go to. The last is the drawn one."""
        return [name if name.suffix.lower() in SUFFIXES else name.with_suffix(".jpg")]

    def pictures(self, result: Any, pixels: np.ndarray) -> Iterator[Image.Image]:
        yield result.draw(pixels)

    def compact(self, result: Any) -> Any:
        """Return the result in a form that is cheap to keep."""
        return result

    def above(self, result: Any, score_threshold: float) -> Any:
        return result

    def without_doubles(self, result: Any) -> Any:
        """Return the result without second detections of one object under other classes."""
        return result

    def draw_labels(self, truth: Any, pixels: np.ndarray, side: int) -> Image.Image:
        """Draw a training sample that will be shown `side` pixels large."""
        return truth.draw(pixels, with_scores=False)


class DetectionResults(TaskResults):
    main_score = "coco/bbox_mAP"
    headline = "mAP"
    full_marks = 1
    analysis = ObjectAnalysis
    counted = "objects"
    has_score_threshold = True
    has_prelabels = True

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
        """Return the true boxes, with no masks, since test pipelines load those only for some models."""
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

    def records(self, result: Detections, category_ids: Sequence[int]) -> list[dict[str, Any]]:
        return result.records(category_ids)

    def above(self, result: Detections, score_threshold: float) -> Detections:
        return result.filter(min_score=score_threshold)

    def without_doubles(self, result: Detections) -> Detections:
        """Keep each object under one class. The heads suppress overlaps only within one, as AP rewards."""
        return result[~is_double_detection(result.boxes, result.scores, result.labels, result.patches)]

    def draw_labels(self, truth: Detections, pixels: np.ndarray, side: int) -> Image.Image:
        """Draw on an enlarged image, or the captions would cover a small one."""
        picture = ImageOps.contain(Image.fromarray(pixels), (side, side))
        boxes = truth.boxes * picture.width / pixels.shape[1]
        enlarged = Detections(boxes, truth.scores, truth.labels, None, truth.classes)
        return enlarged.draw(picture, with_scores=False)


class InstanceSegmentationResults(DetectionResults):
    main_score = "coco/segm_mAP"


class SemanticSegmentationResults(TaskResults):
    main_score = "mIoU"
    headline = "mIoU"
    analysis = PixelAnalysis
    counted = "pixels"
    has_records = False

    def merge_tiles(self, results: Iterable[Segmentation], windows: Sequence[Window]) -> Segmentation:
        return merge_label_maps(results, windows)

    def prediction_in(
        self, sample: Any, classes: Classes, score_threshold: float = 0.0
    ) -> Segmentation | None:
        if "pred_sem_seg" not in sample:
            return None
        labels = sample.pred_sem_seg.data[0]
        if labels.is_floating_point():  # as a head of one channel gives them
            labels = labels.long()
        return Segmentation(labels.numpy(force=True), classes)

    def truth_in(self, sample: Any, classes: Classes) -> Segmentation | None:
        if "gt_sem_seg" not in sample or sample.gt_sem_seg.shape != tuple(sample.ori_shape[:2]):
            return None
        return Segmentation(sample.gt_sem_seg.data[0].numpy(force=True), classes)

    def put_prediction(self, sample: Any, result: Segmentation) -> None:
        sample.pred_sem_seg = PixelData(data=torch.from_numpy(result.labels)[None])

    def picture_names(self, name: Path) -> list[Path]:
        return [name.with_suffix(".png"), name.with_name(f"{name.stem}{OVERLAY}.jpg")]

    def pictures(self, result: Segmentation, pixels: np.ndarray) -> Iterator[Image.Image]:
        yield result.label_map()
        yield result.draw(pixels)

    def compact(self, result: Segmentation) -> Segmentation:
        return Segmentation(result.labels.astype(np.uint8), result.classes)


class ClassificationResults(TaskResults):
    main_score = "accuracy/top1"
    headline = "top1"
    analysis = ClassAnalysis
    counted = "images"

    def prediction_in(
        self, sample: Any, classes: Classes, score_threshold: float = 0.0
    ) -> Classification | None:
        if "pred_score" not in sample:
            return None
        return Classification(sample.pred_score.float().numpy(force=True), classes)

    def truth_in(self, sample: Any, classes: Classes) -> Classification | None:
        if "gt_label" not in sample:
            return None
        return Classification(np.arange(len(classes)) == int(sample.gt_label[0]), classes)

    def put_prediction(self, sample: Any, result: Classification) -> None:
        sample.set_pred_score(result.scores)
        sample.set_pred_label(int(result.scores.argmax()))


def _as_patches(masks: Any) -> CroppedMasks | None:
    if torch.is_tensor(masks):
        return CroppedMasks(
            list(map(cut_out, masks.bool().numpy(force=True))), (masks.shape[1], masks.shape[2])
        )
    return masks if isinstance(masks, CroppedMasks) else None
