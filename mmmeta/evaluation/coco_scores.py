"""COCO's average precisions from hotcoco, with the values that mmdet takes from pycocotools."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import hotcoco
import numpy as np

ITEMS = ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l")


class Scores(NamedTuple):
    overall: dict[str, float]  # -1 where the data has no such object
    by_class: list[float]  # NaN for a class with no object
    table: str
    evaluation: Any  # hotcoco's. Its images are numbered from 1, in the order of their ids


def score(
    truth: Mapping[str, Any],
    predictions: Sequence[Mapping[str, Any]],
    iou_type: str,
    iou_thresholds: Sequence[float],
    detection_limits: Sequence[int],
    max_detections: int = 100,
) -> Scores:
    """Score with mAP at `max_detections`, one of three limits. A category's id is its label plus 1."""
    # In the ids' order, which breaks ties in score. An id may be text.
    image_ids = sorted(image["id"] for image in truth["images"])
    numbers = {image_id: number for number, image_id in enumerate(image_ids, 1)}
    fields = (
        "id",
        "category_id",
        "bbox",
        "area",
        "iscrowd",
        *(["segmentation"] if iou_type == "segm" else []),
    )
    images = [
        {"id": numbers[image["id"]], "width": image["width"], "height": image["height"]}
        for image in truth["images"]
    ]
    categories = [{"id": item["id"], "name": item["name"]} for item in truth["categories"]]
    annotations = []
    for item in truth["annotations"]:
        annotations.append({field: item[field] for field in fields} | {"image_id": numbers[item["image_id"]]})
    known = hotcoco.COCO({"images": images, "categories": categories, "annotations": annotations})
    detections = known.load_res((_masks if iou_type == "segm" else _boxes)(predictions, numbers))
    evaluation = hotcoco.COCOeval(known, detections, iou_type)
    evaluation.params.maxDets = list(detection_limits)
    evaluation.params.iouThrs = list(map(float, iou_thresholds))
    evaluation.evaluate()
    evaluation.accumulate()
    # Its axes are IoU threshold, recall, class, size and detection limit.
    precision = np.asarray((evaluation.eval or {})["precision"])
    at = [precision[np.asarray(iou_thresholds) == threshold, :, :, 0, -1] for threshold in (0.5, 0.75)]
    parts = [
        precision[..., 0, list(detection_limits).index(max_detections)],
        *at,
        *(precision[..., size, -1] for size in (1, 2, 3)),
    ]
    overall = {item: _mean(part, -1.0) for item, part in zip(ITEMS, parts, strict=True)}
    by_class = [_mean(precision[:, :, label, 0, -1], np.nan) for label in range(precision.shape[2])]
    return Scores(overall, by_class, "\n".join(evaluation.summary_lines()), evaluation)


def _mean(values: np.ndarray, default: float) -> float:
    return float(values[values > -1].mean()) if (values > -1).any() else default


def _boxes(predictions: Sequence[Mapping[str, Any]], numbers: Mapping[Any, int]) -> np.ndarray:
    rows = np.concatenate(
        [
            np.column_stack(
                [
                    np.full(len(item["scores"]), numbers[item["img_id"]]),
                    item["bboxes"],
                    item["scores"],
                    item["labels"] + 1,
                ]
            ).astype(np.float64)
            for item in predictions
        ]
    )
    rows[:, 3:5] -= rows[:, 1:3]
    return rows


def _masks(predictions: Sequence[Mapping[str, Any]], numbers: Mapping[Any, int]) -> list[dict[str, Any]]:
    """Return records with no box, so that an object's size is its mask's."""
    records = []
    for prediction in predictions:
        image_id = numbers[prediction["img_id"]]
        scores = prediction.get("mask_scores", prediction["scores"]).tolist()
        for label, score, mask in zip(
            prediction["labels"].tolist(), scores, prediction["masks"], strict=True
        ):
            records.append(
                {"image_id": image_id, "category_id": label + 1, "score": score, "segmentation": mask}
            )
    return records
