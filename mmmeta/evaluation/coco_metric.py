"""mmdet's COCO metric, on any of our formats of objects and with hotcoco's speed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet import evaluation
from mmengine.logging import MMLogger

from mmmeta.datasets.coco_dataset import Annotations
from mmmeta.datasets.formats import coco as coco_json
from mmmeta.datasets.info import Split
from mmmeta.datasets.object_labels import list_objects
from mmmeta.datasets.sources import with_sources
from mmmeta.evaluation import coco_scores
from mmmeta.utils.coco_records import coco_records
from mmmeta.utils.cropped_masks import CroppedMasks
from mmmeta.utils.log import note
from mmmeta.utils.saving import NamedFile
from mmmeta.utils.wording import amount

_COCO_LIMIT = 100


class CocoMetric(evaluation.CocoMetric):
    """It scores a model that detects nothing as 0, where mmdet reports nothing, and keeps each class's AP.

    `max_detections` is how many detections of one class in one image count. COCO counts 100.
    With `in_tiles`, the head has applied that limit to each tile, so all count.
    """

    _coco_api: Any
    metrics: list[str]
    classwise: bool
    has_noted_crowding = False
    is_on_a_sample = False  # of the images, so that the others' objects are not missed

    def __init__(
        self,
        ann_file: str | None = None,
        images: str | None = None,
        part: Any = None,
        format: str | None = None,
        origin: int | None = None,
        sources: Any = None,
        max_detections: int | None = None,
        in_tiles: bool = False,
        overwrite: bool = False,
        format_only: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.format_only = format_only  # mmdet would insist on an outfile_prefix, where --out will do
        self.in_tiles = in_tiles
        self.detection_limits = list(self.proposal_nums)
        # Where its three limits lack 100, mmdet's mAP is -1.
        has_coco_limit = _COCO_LIMIT in self.detection_limits
        self.max_detections = max_detections or (
            _COCO_LIMIT if has_coco_limit else max(self.detection_limits)
        )
        if self.max_detections != _COCO_LIMIT or not has_coco_limit:
            self._count_up_to(self.max_detections)

        self.split = None
        if ann_file:
            split = Split("", Path(images or ""), Path(ann_file), part, format, origin=origin)
            self.split = with_sources(split, sources)
            self.truth = list_objects(self.split) if images else coco_json.read(self.split, with_images=False)
        self.dumps: dict[str, NamedFile] = {}
        prefix = options.get("outfile_prefix")
        if self.split and prefix:
            self.outfile_prefix = None  # mmdet would write there in place, and with its own ids
            for iou_type in ("bbox", "segm"):
                self.dumps[iou_type] = NamedFile(Path(f"{prefix}.{iou_type}.json"), overwrite=overwrite)
        self.per_class: dict[str, list[float]] = {}
        self.predictions: list[Any] = []  # of the last evaluation, for the report
        self.evaluations: dict[str, Any] = {}

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        if self._coco_api is None and self.split:  # the classes are not known until now
            self._coco_api = Annotations(self.truth, self.dataset_meta["classes"])
            del self.truth
        for sample in data_samples:
            instances = sample["pred_instances"]
            if isinstance(instances.get("masks"), CroppedMasks):
                instances["masks"] = instances["masks"].run_length_codes()
        super().process(data_batch, data_samples)

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.predictions = [prediction for _, prediction in results]
        self.evaluations = {}
        counts = [len(prediction["scores"]) for prediction in self.predictions]
        if self.in_tiles:
            self._count_up_to(max(self.max_detections, _COCO_LIMIT + 1, *counts))
        self._dump()
        if self.format_only and self.split:
            return {}
        if not self.format_only and not any(counts):
            return self._zero_scores()
        self._note_crowding()
        scores: dict[str, float] = {}
        for iou_type in list(self.metrics):
            if self._suits_hotcoco(iou_type):
                scores |= self._score_with_hotcoco(iou_type)
            else:
                scores |= self._score_with_mmdet(iou_type, results)
        return scores

    def records(self, iou_type: str = "bbox", with_masks: bool = True) -> list[dict[str, Any]]:
        """Return the last evaluation's detections in COCO's results form, with the data's own ids."""
        category_ids = [category["original_id"] for category in self._coco_api.dataset["categories"]]
        records = []
        for prediction in self.predictions:
            scores = prediction["scores"]
            if iou_type == "segm":
                scores = prediction.get("mask_scores", scores)
            image_id = prediction["img_id"]
            source = {"image_id": image_id, "file_name": self._coco_api.imgs[image_id]["file_name"]}
            detections = coco_records(
                prediction["bboxes"],
                category_id=[category_ids[label] for label in prediction["labels"]],
                score=scores.tolist(),
                segmentation=prediction.get("masks") if with_masks else None,
            )
            records += [source | detection for detection in detections]
        return records

    def has_masks(self) -> bool:
        return any("masks" in prediction for prediction in self.predictions)

    def _count_up_to(self, limit: int) -> None:
        self.max_detections = limit
        self.detection_limits = [min(1, limit), min(10, limit), limit]

    def _zero_scores(self) -> dict[str, float]:
        if not self.is_on_a_sample:
            note("The model detected nothing, so every AP is 0.")
        self.per_class = {f"{name} AP": [0.0] * len(self.dataset_meta["classes"]) for name in self.metrics}
        items = self.metric_items or coco_scores.ITEMS
        return {f"{name}_{item}": 0.0 for name in self.metrics if name in ("bbox", "segm") for item in items}

    def _note_crowding(self) -> None:
        if self._coco_api is None or self.has_noted_crowding or self.in_tiles:
            return
        objects = [len(self._coco_api.imgToAnns.get(item["img_id"], ())) for item in self.predictions]
        crowded = sum(count > self.max_detections for count in objects)
        if crowded:
            self.has_noted_crowding = True
            note(
                f"There are more objects than the limit of {self.max_detections} detections in "
                f"{amount(crowded, 'image')}, up to {max(objects):,}, which lowers the score. "
                "--max-detections raises the limit."
            )

    def _suits_hotcoco(self, iou_type: str) -> bool:
        limits = self.detection_limits
        has_three_rising_limits = len(limits) == 3 and limits == sorted(set(limits))
        return (
            (iou_type == "bbox" or (iou_type == "segm" and "masks" in self.predictions[0]))
            and self.split is not None
            and set(self.metric_items or ()) <= set(coco_scores.ITEMS)
            and (has_three_rising_limits or self.max_detections != _COCO_LIMIT)
        )

    def _score_with_hotcoco(self, iou_type: str) -> dict[str, float]:
        truth = self._coco_api.dataset
        if self.is_on_a_sample:
            sample = {prediction["img_id"] for prediction in self.predictions}
            truth = truth | {
                "annotations": [item for item in truth["annotations"] if item["image_id"] in sample]
            }
        result = coco_scores.score(
            truth, self.predictions, iou_type, self.iou_thrs, self.detection_limits, self.max_detections
        )
        MMLogger.get_current_instance().info(f"COCO's scores for {iou_type}:\n{result.table}")
        self.evaluations[iou_type] = result.evaluation
        by_class = np.round(result.by_class, 3).tolist()  # NumPy's rounding, as in mmdet
        self.per_class[f"{iou_type} AP"] = by_class
        scores = {}
        if self.classwise:
            for name, value in zip(self.dataset_meta["classes"], by_class, strict=True):
                scores[f"{name}_precision"] = value
        for item in self.metric_items or coco_scores.ITEMS:
            scores[f"{iou_type}_{item}"] = float(np.round(result.overall[item], 3))
        return scores

    def _score_with_mmdet(self, iou_type: str, results: list[Any]) -> dict[str, float]:
        """Score one type at a time, since mmdet gives the class scores of every type the same keys."""
        all_types = self.metrics
        wants_class_scores = self.classwise
        self.metrics = [iou_type]
        self.classwise = True
        scores = super().compute_metrics(results)
        self.metrics = all_types
        self.classwise = wants_class_scores
        class_keys = [f"{name}_precision" for name in self.dataset_meta["classes"]]
        if class_keys[0] in scores:
            self.per_class[f"{iou_type} AP"] = [float(scores[key]) for key in class_keys]
        return {key: value for key, value in scores.items() if wants_class_scores or key not in class_keys}

    def _dump(self) -> None:
        has_masks = self.has_masks()
        for iou_type, file in self.dumps.items():
            if iou_type in ("bbox", *self.metrics) or has_masks or file.file.is_file():  # none may be stale
                records = self.records(iou_type, with_masks=iou_type == "segm")
                file.save(json.dumps(records if iou_type == "bbox" or has_masks else []))
