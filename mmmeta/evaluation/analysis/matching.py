"""Pair one image's detections with its labels. Every count in a detector's report comes from this pairing.

The surest detection chooses first, so what a detection is does not depend on the score threshold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from pycocotools import mask as rle

from mmmeta.evaluation.double_detections import is_double_detection

MATCHING_IOU = 0.5
_TOUCHING_IOU = 0.1


class Kind(IntEnum):
    RIGHT = 0
    WRONG_CLASS = 1
    POOR_FIT = 2
    DUPLICATE = 3
    FALSE_ALARM = 4
    UNCOUNTED = 5  # on a crowd, or another class's opinion of one object, which `predict` drops too


@dataclass
class Matched:
    """The detections are the surest first."""

    record: Mapping[str, Any]  # the image's
    objects: list[Any]
    crowds: list[Any]
    true_labels: np.ndarray
    claimed_by: np.ndarray  # each object's detection, or -1
    boxes: np.ndarray  # x, y, width and height
    masks: list[Any] | None  # COCO's codes, if masks are scored
    scores: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray
    partners: np.ndarray  # the object that each has claimed or lies nearest to, or -1
    ious: np.ndarray  # with that object
    support: np.ndarray  # for each object, the best score of a detection of its own class on it
    coco_outcomes: np.ndarray  # see `average_precision`

    def kept(self, threshold: float) -> np.ndarray:
        return (self.scores >= threshold) & (self.kinds != Kind.UNCOUNTED)

    def missed(self, threshold: float) -> np.ndarray:
        """Mark the objects that have no detection, of any class."""
        return ~np.append(self.kept(threshold), False)[self.claimed_by]

    def cells(self, threshold: float, classes: int) -> np.ndarray:
        """Return rows of a true and a predicted label. The label `classes` stands for no partner."""
        kept = self.kept(threshold)
        has_claim = self.kinds[kept] <= Kind.WRONG_CLASS
        true = np.append(self.true_labels, classes)[np.where(has_claim, self.partners[kept], -1)]
        missed = self.true_labels[self.missed(threshold)]
        return np.column_stack([[*true, *missed], [*self.labels[kept], *[classes] * len(missed)]]).astype(int)


def match(metric: Any, prediction: Mapping[str, Any], with_masks: bool) -> Matched:
    truth = metric._coco_api
    annotations = truth.imgToAnns.get(prediction["img_id"], ())
    objects = [item for item in annotations if not item["iscrowd"]]
    crowds = [item for item in annotations if item["iscrowd"]]
    labelled = [*objects, *crowds]
    scores = prediction.get("mask_scores" if with_masks else "scores", prediction["scores"]).astype(float)
    order = np.argsort(-scores, kind="stable")
    scores = scores[order]
    labels = prediction["labels"][order]
    corners = prediction["bboxes"][order].astype(float).reshape(-1, 4)
    boxes = np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1)
    masks = [prediction["masks"][index] for index in order] if with_masks else None

    ious = np.zeros((len(scores), len(labelled)))
    if ious.size:
        theirs = list(map(truth.annToRLE, labelled)) if with_masks else [item["bbox"] for item in labelled]
        ious = rle.iou(masks or boxes, theirs, [item["iscrowd"] for item in labelled])
    true_labels = np.array([item["category_id"] - 1 for item in labelled], int)
    own_ious = ious * (labels[:, None] == true_labels)
    is_dropped = np.zeros(len(scores), bool)
    if not metric.dataset_meta.get("has_stacked_labels"):
        is_dropped = is_double_detection(corners, scores, labels)
    count = len(objects)
    kinds, partners, claimed_by = _pair_up(ious[:, :count], own_ious, is_dropped)
    return Matched(
        record=truth.imgs[prediction["img_id"]],
        objects=objects,
        crowds=crowds,
        true_labels=true_labels[:count],
        claimed_by=claimed_by,
        boxes=boxes,
        masks=masks,
        scores=scores,
        labels=labels,
        kinds=kinds,
        partners=partners,
        ious=np.pad(ious, ((0, 0), (0, 1)))[np.arange(len(scores)), partners],
        support=((own_ious[:, :count] >= MATCHING_IOU) * scores[:, None]).max(0, initial=0),
        coco_outcomes=_coco_outcomes(own_ious, count, labels, metric.iou_thrs, metric.max_detections),
    )


def _pair_up(
    ious: np.ndarray, own_ious: np.ndarray, is_dropped: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match detections to objects. `own_ious` are zero between classes, and have columns for the crowds."""
    count = ious.shape[1]
    on_a_crowd = own_ious[:, count:].max(1, initial=0) >= MATCHING_IOU
    kinds = np.where(is_dropped | on_a_crowd, Kind.UNCOUNTED, Kind.FALSE_ALARM)
    partners = np.full(len(ious), -1)
    claimed_by = np.full(count, -1)
    for index in np.flatnonzero(~is_dropped & (ious >= _TOUCHING_IOU).any(1)):
        is_free = claimed_by < 0
        own_and_free = own_ious[index, :count] * is_free
        tries = (
            (Kind.RIGHT, own_and_free, MATCHING_IOU),
            (Kind.WRONG_CLASS, ious[index] * is_free, MATCHING_IOU),
            (Kind.DUPLICATE, ious[index], MATCHING_IOU),
            (Kind.POOR_FIT, own_and_free, _TOUCHING_IOU),
            (Kind.FALSE_ALARM, ious[index], _TOUCHING_IOU),
        )
        for kind, overlaps, least in tries[: 1 if on_a_crowd[index] else None]:
            nearest = overlaps.argmax()
            if overlaps[nearest] >= least:
                kinds[index] = kind
                partners[index] = nearest
                if kind <= Kind.WRONG_CLASS:
                    claimed_by[nearest] = index
                break
    return kinds, partners, claimed_by


def _coco_outcomes(
    own_ious: np.ndarray, count: int, labels: np.ndarray, thresholds: Sequence[float], limit: int
) -> np.ndarray:
    """Match as COCO does, each class alone, since the spread of AP needs that."""
    lowest = np.asarray(thresholds)
    outcomes = -(own_ious[:, count:].max(1, initial=0)[:, None] >= lowest).astype(np.int8)
    is_free = np.ones((len(lowest), count), bool)
    for index in np.flatnonzero((own_ious[:, :count] >= lowest.min()).any(1)):
        overlaps = own_ious[index, :count] * is_free
        rows = np.flatnonzero(overlaps.max(1) >= lowest)
        outcomes[index, rows] = 1
        is_free[rows, overlaps[rows].argmax(1)] = False
    for label in np.flatnonzero(np.bincount(labels) > limit):
        outcomes[np.flatnonzero(labels == label)[limit:]] = -1
    return outcomes
