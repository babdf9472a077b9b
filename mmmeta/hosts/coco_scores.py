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
    task: str,
    overlaps: Sequence[float],
    caps: Sequence[int],
    cap: int = 100,
) -> Scores:
    """A category's id in `truth` is its label plus 1. `caps` are three limits; mAP is at `cap`."""
    # In the ids' order, which breaks ties in score. An id may be text.
    numbers = {own: number for number, own in enumerate(sorted(image["id"] for image in truth["images"]), 1)}
    fields = ("id", "category_id", "bbox", "area", "iscrowd", *(["segmentation"] if task == "segm" else []))
    known = hotcoco.COCO(
        {
            "images": [
                {"id": numbers[image["id"]], "width": image["width"], "height": image["height"]}
                for image in truth["images"]
            ],
            "categories": [{"id": item["id"], "name": item["name"]} for item in truth["categories"]],
            "annotations": [
                {"image_id": numbers[item["image_id"]], **{field: item[field] for field in fields}}
                for item in truth["annotations"]
            ],
        }
    )
    found = known.load_res((_masks if task == "segm" else _boxes)(predictions, numbers))
    evaluation = hotcoco.COCOeval(known, found, task)
    evaluation.params.maxDets, evaluation.params.iouThrs = list(caps), list(map(float, overlaps))
    evaluation.evaluate()
    evaluation.accumulate()
    # By overlap, recall, class, size and cap.
    precision = np.asarray((evaluation.eval or {})["precision"])
    at = [precision[np.asarray(overlaps) == overlap, :, :, 0, -1] for overlap in (0.5, 0.75)]
    parts = [precision[..., 0, list(caps).index(cap)], *at, *(precision[..., size, -1] for size in (1, 2, 3))]
    return Scores(
        {item: _mean(part, -1.0) for item, part in zip(ITEMS, parts, strict=True)},
        [_mean(precision[:, :, label, 0, -1], np.nan) for label in range(precision.shape[2])],
        "\n".join(evaluation.summary_lines()),
        evaluation,
    )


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
    """With no box, so that an object's size is its mask's."""
    return [
        {"image_id": numbers[item["img_id"]], "category_id": label + 1, "score": score, "segmentation": mask}
        for item in predictions
        for label, score, mask in zip(
            item["labels"].tolist(),
            item.get("mask_scores", item["scores"]).tolist(),
            item["masks"],
            strict=True,
        )
    ]
