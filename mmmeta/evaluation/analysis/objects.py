"""A detector's errors, at one score threshold."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.evaluation.analysis import bootstrap
from mmmeta.evaluation.analysis.findings import (
    RIGHT,
    SIZE_LIMITS,
    SIZES,
    TRUSTED_PRECISION,
    WRONG_CLASS,
    Analysis,
    Cut,
    Example,
    Findings,
    Loss,
    costliest_pairs,
    share,
    trusted_classes,
)
from mmmeta.evaluation.analysis.matching import Kind, Matched, match
from mmmeta.evaluation.analysis.object_layers import layers_of
from mmmeta.evaluation.analysis.object_suspects import find_suspects

MISSED = "missed"
FALSE_ALARM = "false alarm"

_TRUSTED_RECALL = 0.3
_DETECTIONS_AN_OBJECT = 5  # lower thresholds than give so many are not offered


def best_threshold(scores: np.ndarray, hits: np.ndarray, objects: int) -> float:
    """Return the threshold with the best F1."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    f1 = 2 * hits[order].cumsum() / (np.arange(1, len(scores) + 1) + objects)
    ends = np.flatnonzero(np.diff(ranked, append=-1))  # equal scores stand or fall together
    best = ends[f1[ends].argmax()]
    highest = ranked[best]
    next_lower = ranked[best + 1] if best + 1 < len(ranked) else 0.9 * highest
    # Any value between the two cuts alike, so take the one with the fewest digits.
    for digits in range(2, 10):
        threshold = float(f"{(highest + next_lower) / 2:.{digits}g}")
        if next_lower < threshold <= highest:
            return threshold
    return float(highest)


class ObjectAnalysis(Analysis):
    def findings(self, metrics: Sequence[Any], threshold: float | None = None) -> Findings | None:
        metric = next((item for item in metrics if getattr(item, "evaluations", None)), None)
        if metric is None:
            return None
        evaluation = _Evaluation(metric, self.classes)
        return evaluation.findings(threshold) if len(evaluation.scores) else None

    def records(self, metrics: Sequence[Any], with_masks: bool = False) -> list[dict[str, Any]] | None:
        metric = next((item for item in metrics if getattr(item, "predictions", None) and item.split), None)
        if metric is None:
            return None
        return metric.records("segm" if with_masks and metric.has_masks() else "bbox")


class _Evaluation:
    def __init__(self, metric: Any, classes: Sequence[str]) -> None:
        self.metric = metric
        self.classes = classes
        self.iou_type = "segm" if "segm" in metric.evaluations else "bbox"
        predictions = sorted(metric.predictions, key=lambda item: item["img_id"])  # as COCO breaks ties
        self.images = [match(metric, item, self.iou_type == "segm") for item in predictions]
        poor_fit = "poor mask" if self.iou_type == "segm" else "poor box"
        self.kind_names = (RIGHT, WRONG_CLASS, poor_fit, "duplicate", FALSE_ALARM)
        self.objects = sum(len(image.objects) for image in self.images)
        kinds = np.concatenate([image.kinds for image in self.images])
        is_counted = kinds != Kind.UNCOUNTED
        self.kinds = kinds[is_counted]
        self.scores = np.concatenate([image.scores for image in self.images])[is_counted]

    def findings(self, threshold: float | None) -> Findings:
        count = len(self.classes)
        with_best_f1 = best_threshold(self.scores, self.kinds == Kind.RIGHT, self.objects)
        threshold = threshold or with_best_f1
        cut = self._cut(threshold)
        thresholds = self._thresholds_around(threshold)
        cells = [image.cells(threshold, count) for image in self.images]
        confusion = np.zeros((count + 1, count + 1), np.int64)
        np.add.at(confusion, tuple(np.concatenate(cells).T), 1)
        on_each = np.stack([np.bincount(image.true_labels, minlength=count) for image in self.images])
        right = confusion.diagonal()[:count]
        f1_of_one = 2 / max(
            (self.scores >= threshold).sum() + self.objects, 1
        )  # that turns from wrong to right
        is_trusted = cut.precision >= TRUSTED_PRECISION and cut.recall >= _TRUSTED_RECALL
        accusers = trusted_classes(confusion) & is_trusted
        examples = [self._example(*pair, thresholds) for pair in zip(self.images, cells, strict=True)]
        return Findings(
            unit="objects",
            score="F1",
            confusion=confusion,
            counts=on_each.sum(0),
            images=(on_each > 0).sum(0),
            most_in_an_image=on_each.max(0),
            precision=share(right, confusion.sum(0)[:count]),
            recall=share(right, on_each.sum(0)),
            class_scores=np.array(self.metric.per_class[f"{self.iou_type} AP"]),
            class_score=f"{self.iou_type} AP",
            spread=bootstrap.spread(self.resampled_ap(), len(self.images)),
            losses=self._losses(cut),
            pairs=costliest_pairs(confusion[:count, :count], lambda *at: f1_of_one * confusion[at]),
            examples=sorted(examples, key=lambda example: -example.badness),
            suspects=find_suspects(self.images, threshold, accusers, self.classes, self._path_of),
            is_trusted=is_trusted,
            size_score="AP",
            sizes=self._by_size(),
            cut=cut,
            best_threshold=with_best_f1,
            cuts=[self._cut(value) for value in thresholds],
            missed_side=self._missed_side(threshold),
        )

    def _cut(self, threshold: float) -> Cut:
        kinds = self.kinds[self.scores >= threshold]
        right = int((kinds == Kind.RIGHT).sum())
        f1 = 2 * right / max(len(kinds) + self.objects, 1)
        return Cut(threshold, right / max(len(kinds), 1), right / max(self.objects, 1), f1)

    def _thresholds_around(self, chosen: float) -> list[float]:
        """Return round values that lie evenly between the lowest useful score and the highest."""
        ranked = np.sort(self.scores)[::-1]
        useful = max(ranked[: _DETECTIONS_AN_OBJECT * max(self.objects, 1)][-1], min(chosen, ranked[0]) / 10)
        values = {float(f"{value:.2g}") for value in np.linspace(min(chosen, useful), ranked[0], 120)}
        return sorted({chosen, *(value for value in values if value <= ranked[0])})

    def _losses(self, cut: Cut) -> list[Loss]:
        counts = np.bincount(self.kinds[self.scores >= cut.threshold], minlength=len(Kind)).tolist()
        missed = sum(int(image.missed(cut.threshold).sum()) for image in self.images)
        poorly_fitted = sum(_missed_by_a_poor_fit(image, cut.threshold) for image in self.images)

        def gain(right: int, detections: int) -> float:
            return 2 * (counts[Kind.RIGHT] + right) / max(sum(counts) + detections + self.objects, 1) - cut.f1

        def loss(kind: Kind, found: int, meaning: str) -> Loss:
            """Return the gain from making `found` of these detections right, and removing the others."""
            return Loss(self.kind_names[kind], gain(found, found - counts[kind]), counts[kind], meaning)

        return [
            Loss(MISSED, gain(missed, missed), missed, "a labelled object that no detection matches"),
            loss(Kind.FALSE_ALARM, 0, "a detection that matches no labelled object"),
            loss(
                Kind.WRONG_CLASS,
                counts[Kind.WRONG_CLASS],
                "a detection that matches an object of another class",
            ),
            loss(
                Kind.POOR_FIT,
                poorly_fitted,
                "a detection that overlaps an object of its class, but too little",
            ),
            loss(Kind.DUPLICATE, 0, "a detection of an object that a surer one has matched"),
        ]

    def resampled_ap(self) -> bootstrap.Score:
        numbers = np.arange(len(self.images))
        images = np.repeat(numbers, [len(image.scores) for image in self.images])
        scores, labels, outcomes, true_labels = (
            np.concatenate([getattr(image, name) for image in self.images])
            for name in ("scores", "labels", "coco_outcomes", "true_labels")
        )
        true_images = np.repeat(numbers, [len(image.objects) for image in self.images])
        order = np.argsort(-scores, kind="stable")
        classes = []
        for label in np.unique(true_labels):
            rows = order[labels[order] == label]
            classes.append((images[rows], outcomes[rows], true_images[true_labels == label]))

        def score(weights: np.ndarray) -> np.ndarray:
            of_each = [bootstrap.average_precision(weights, *item) for item in classes]
            return bootstrap.mean_where_defined(np.reshape(of_each, (-1, len(weights))).T)

        return score

    def _by_size(self) -> list[tuple[str, float, int]]:
        precision = np.asarray(self.metric.evaluations[self.iou_type].eval["precision"])
        areas = [item["area"] for image in self.images for item in image.objects]
        counts = np.bincount(np.searchsorted(SIZE_LIMITS, areas), minlength=len(SIZES))
        rows = []
        for index, name in enumerate(SIZES):
            values = precision[..., index + 1, -1]  # COCO's first range is that of all sizes
            if (values > -1).any():
                rows.append((name, values[values > -1].mean(), counts[index]))
        return rows

    def _missed_side(self, threshold: float) -> float | None:
        sides = [
            (item["bbox"][2] * item["bbox"][3]) ** 0.5 / max(image.record["width"], image.record["height"])
            for image in self.images
            for item, is_missed in zip(image.objects, image.missed(threshold), strict=True)
            if is_missed
        ]
        return float(np.median(sides)) if sides else None

    def _path_of(self, image: Matched) -> Path:
        return self.metric.split.images / image.record["file_name"]

    def _example(self, image: Matched, cells: np.ndarray, thresholds: Sequence[float]) -> Example:
        counts = Counter((true, predicted) for true, predicted in cells.tolist())
        errors = sum(count for (true, predicted), count in counts.items() if true != predicted)
        badness = errors * errors / max(2 * len(cells) - errors, 1)  # their number times their share
        size = (image.record["width"], image.record["height"])
        layers = partial(layers_of, image, thresholds, self.kind_names)
        return Example(self._path_of(image), size, badness, counts, layers)


def _missed_by_a_poor_fit(image: Matched, threshold: float) -> int:
    objects = np.unique(image.partners[image.kept(threshold) & (image.kinds == Kind.POOR_FIT)])
    return int(image.missed(threshold)[objects].sum())
