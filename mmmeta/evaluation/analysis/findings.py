"""What the report shows, whatever the task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SIZES = ("small, under 32 x 32 pixels", "medium", "large, over 96 x 96 pixels")
SIZE_LIMITS = (32**2, 96**2)
RIGHT = "right"  # among the kinds of error, for what is none
WRONG_CLASS = "wrong class"

# Predictions that are right less often accuse no label. Missing labels lower it, so it is not strict.
TRUSTED_PRECISION = 0.5
_FEWEST_RIGHT = 3
_MOST_PAIRS = 8

Cell = tuple[int, int]  # of the confusion matrix: a true class and a predicted one
Box = Sequence[float]  # x, y, width and height


class Loss(NamedTuple):
    """What one kind of error costs."""

    kind: str
    lost: float
    number: int
    meaning: str


class Pair(NamedTuple):
    """What it costs that one class is taken for another."""

    cell: Cell
    lost: float
    number: int


class Example(NamedTuple):
    """One scored image."""

    path: Path
    size: tuple[int, int] | None  # as it was labelled
    badness: float
    cells: Mapping[Cell, float]  # how much of it is in each
    layers: Callable[[], dict[str, Any]] | None  # what the viewer draws, if that was kept


class Suspect(NamedTuple):
    """A label that is likely to be wrong or missing."""

    path: Path
    label: str  # empty if it is missing
    prediction: str
    score: float
    caption: str
    label_box: Box | None = None
    predicted_box: Box | None = None
    annotation_id: int | str = ""


class Cut(NamedTuple):
    """A detector's results at one score threshold."""

    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass
class Findings:
    unit: str  # what is counted
    score: str  # the name of the score that `losses` and `pairs` cost
    confusion: np.ndarray  # truth by prediction; a detector's has one more row and column, for no partner
    counts: np.ndarray  # these six for each class
    images: np.ndarray
    most_in_an_image: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    class_scores: np.ndarray
    class_score: str  # the name of those
    spread: float  # the main score's standard deviation over resampled images
    losses: list[Loss]
    pairs: list[Pair]
    examples: list[Example]  # the worst first
    suspects: list[Suspect]  # the likeliest first
    is_trusted: bool  # to accuse labels
    size_score: str = ""
    sizes: list[tuple[str, float, int]] = field(default_factory=list)
    cut: Cut | None = None  # at which a detector's errors are counted
    cuts: list[Cut] = field(default_factory=list)  # rising; that one is among them
    best_threshold: float | None = None  # with the best F1 on these images
    missed_side: float | None = None  # the usual missed object's, over its image's longer side


class Analysis:
    """It sees each image of an evaluation, in the process that predicted it."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.classes = classes
        self.seen: dict[Any, Any] = {}  # by image, so that one which two processes saw counts once

    def observe(self, sample: Any) -> None:
        """Keep what the metrics do not."""

    def per_class(self) -> dict[str, list[float]]:
        """Return the scores of each class that the task's metric lacks."""
        return {}

    def findings(self, metrics: Sequence[Any], threshold: float | None = None) -> Findings | None:
        """A detector's errors are counted at `threshold`, or else at that with the best F1."""
        raise NotImplementedError

    def records(self, metrics: Sequence[Any], with_masks: bool = False) -> list[dict[str, Any]] | None:
        """Return all predictions, where the task has a form for them."""
        return None


def share(part: Any, whole: Any) -> np.ndarray:
    """Divide, and give NaN where the whole is 0."""
    return np.divide(part, np.where(np.asarray(whole) > 0, whole, np.nan))


def trusted_classes(confusion: np.ndarray) -> np.ndarray:
    """Mark the classes whose predictions are right so often that they may be held against a label."""
    right = confusion.diagonal()
    return (right >= _FEWEST_RIGHT) & (right >= TRUSTED_PRECISION * confusion.sum(0))


def halves_the_errors_of_guessing(confusion: np.ndarray) -> bool:
    """Say whether a model errs at most half as often as one that always answers the commonest class."""
    return bool(2 * confusion.trace() >= confusion.sum() + confusion.sum(1).max() > 0)


def costliest_pairs(mixed: np.ndarray, cost: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[Pair]:
    """Return the costliest cells of a confusion matrix. `cost` gets the rows and columns of its errors."""
    rows, columns = (mixed - np.diag(mixed.diagonal())).nonzero()
    lost = cost(rows, columns)
    return [
        Pair((int(rows[at]), int(columns[at])), float(lost[at]), int(mixed[rows[at], columns[at]]))
        for at in np.argsort(-lost, kind="stable")[:_MOST_PAIRS]
    ]


def disagreement(label: str, prediction: str, score: float) -> str:
    return f"Labelled “{label}”, but predicted as “{prediction}” with a score of {score:.2f}."
