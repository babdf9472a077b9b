"""A classifier's errors."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmmeta.evaluation.analysis import bootstrap
from mmmeta.evaluation.analysis.findings import (
    RIGHT,
    WRONG_CLASS,
    Analysis,
    Example,
    Findings,
    Loss,
    Suspect,
    costliest_pairs,
    disagreement,
    halves_the_errors_of_guessing,
    share,
    trusted_classes,
)

_SUSPECT_ODDS = 4  # of the prediction against the label


class _Seen(NamedTuple):
    label: int
    predicted: int
    score: float
    label_score: float

    @property
    def odds(self) -> float:
        return self.score / max(self.label_score, 1e-30)


class ClassAnalysis(Analysis):
    def observe(self, sample: Any) -> None:
        if {"gt_label", "pred_score"} <= set(sample.keys()):
            label = int(sample.gt_label[0])
            scores = sample.pred_score.float().numpy(force=True)
            seen = _Seen(label, int(scores.argmax()), float(scores.max()), float(scores[label]))
            self.seen[sample.img_path] = seen

    def per_class(self) -> dict[str, list[float]]:
        if not self.seen:
            return {}
        matrix = self._confusion()
        right = 100 * matrix.diagonal()
        return {
            "precision": share(right, matrix.sum(0)).tolist(),
            "recall": share(right, matrix.sum(1)).tolist(),
            "F1": share(2 * right, matrix.sum(0) + matrix.sum(1)).tolist(),
        }

    def findings(self, metrics: Sequence[Any], threshold: float | None = None) -> Findings | None:
        if not self.seen:
            return None
        matrix = self._confusion()
        counts = matrix.sum(1)
        images = len(self.seen)
        wrong = images - int(matrix.trace())
        is_right = np.array([seen.label == seen.predicted for _, seen in sorted(self.seen.items())])
        is_trusted = halves_the_errors_of_guessing(matrix)
        accusers = trusted_classes(matrix) & is_trusted
        ranked = sorted(self.seen.items(), key=lambda item: (-item[1].odds, item[1].score))
        return Findings(
            unit="images",
            score="top-1 accuracy",
            confusion=matrix,
            counts=counts,
            images=counts,
            most_in_an_image=counts.clip(max=1),
            precision=share(matrix.diagonal(), matrix.sum(0)),
            recall=share(matrix.diagonal(), counts),
            class_scores=np.array(self.per_class()["F1"]),
            class_score="F1",
            spread=bootstrap.spread(lambda weights: 100 * weights @ is_right / images, images),
            losses=[Loss(WRONG_CLASS, 100 * wrong / images, wrong, "an image that is given another class")],
            pairs=costliest_pairs(matrix, lambda *at: 100 * matrix[at] / images),
            examples=[_example(path, seen) for path, seen in ranked],
            suspects=[
                self._suspect(path, seen)
                for path, seen in ranked
                if seen.odds >= _SUSPECT_ODDS and accusers[seen.predicted]
            ],
            is_trusted=is_trusted,
        )

    def records(self, metrics: Sequence[Any], with_masks: bool = False) -> list[dict[str, Any]] | None:
        return [
            {
                "path": path,
                "class_name": self.classes[predicted],
                "score": round(score, 5),
                "truth": self.classes[true],
            }
            for path, (true, predicted, score, _) in self.seen.items()
        ]

    def _confusion(self) -> np.ndarray:
        matrix = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(matrix, tuple(np.array([seen[:2] for seen in self.seen.values()]).T), 1)
        return matrix

    def _suspect(self, path: str, seen: _Seen) -> Suspect:
        label = self.classes[seen.label]
        prediction = self.classes[seen.predicted]
        caption = disagreement(label, prediction, seen.score)
        return Suspect(Path(path), label, prediction, seen.score, caption)


def _example(path: str, seen: _Seen) -> Example:
    cells = {(seen.label, seen.predicted): seen.odds}
    return Example(Path(path), None, seen.odds, cells, partial(_layers, seen))


def _layers(seen: _Seen) -> dict[str, Any]:
    kind = RIGHT if seen.label == seen.predicted else WRONG_CLASS
    return {
        "marks": [[seen.label, seen.predicted, kind, 1]],
        "score": round(seen.score, 3),
        "labelScore": round(seen.label_score, 3),
    }
