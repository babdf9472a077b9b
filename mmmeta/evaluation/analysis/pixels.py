"""A segmentor's errors, from the confusion matrices of each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmmeta.datasets.pixel_labels import IGNORED
from mmmeta.evaluation.analysis import bootstrap
from mmmeta.evaluation.analysis.examples import MOST_EXAMPLES, worth_showing
from mmmeta.evaluation.analysis.findings import (
    RIGHT,
    SIZE_LIMITS,
    SIZES,
    Analysis,
    Cell,
    Example,
    Findings,
    Loss,
    Suspect,
    costliest_pairs,
    halves_the_errors_of_guessing,
    share,
    trusted_classes,
)
from mmmeta.evaluation.analysis.pixel_layers import SmallMaps, layers_of

NEAR_A_BORDER = "near a border"
_MEANINGS = {
    NEAR_A_BORDER: "a wrong pixel within 1% of the image's longer side from a labelled border",
    "wrong region": "a wrong pixel further inside, given a class that the image also holds",
    "absent class": "a wrong pixel further inside, given a class that the image does not hold",
}
_KINDS = (RIGHT, *_MEANINGS)
_BORDER_SHARE = 0.01
_SUSPECT_SHARE = 0.02  # of an image


@dataclass
class _Seen:
    cells: np.ndarray  # rows of a kind, a true label, a predicted one, and their count
    size: tuple[int, int]
    maps: SmallMaps | None  # while it may still be shown
    # Its largest patch of an absent class: that class, the label there, its share of the image and its box.
    stranger: tuple[int, int, float, list[int]] | None


class PixelAnalysis(Analysis):
    def __init__(self, classes: tuple[str, ...]) -> None:
        super().__init__(classes)
        self.with_maps: dict[str, _Seen] = {}
        self.confusion_so_far = np.zeros((len(classes), len(classes)), np.int64)

    def observe(self, sample: Any) -> None:
        count = len(self.classes)
        if not {"gt_sem_seg", "pred_sem_seg"} <= set(sample.keys()) or count > IGNORED:  # labels are bytes
            return
        truth, predicted = (
            maps.data[0].byte().numpy(force=True) for maps in (sample.gt_sem_seg, sample.pred_sem_seg)
        )
        truth = np.where(truth < count, truth, np.uint8(IGNORED))
        is_border = _borders(truth)
        cells = _cells(truth, predicted, is_border, count)
        np.add.at(self.confusion_so_far, (cells[:, 1], cells[:, 2]), cells[:, 3])
        maps = SmallMaps.of(truth, predicted, is_border)
        seen = _Seen(cells, (truth.shape[1], truth.shape[0]), maps, _stranger(cells, maps))
        self.seen[sample.img_path] = self.with_maps[sample.img_path] = seen
        if len(self.with_maps) > 2 * MOST_EXAMPLES:
            self._drop_maps()

    def _drop_maps(self) -> None:
        suspected = [Path(path) for path, _ in _with_strangers(self.with_maps)]
        shown = {
            example.path
            for example in worth_showing(_examples(self.with_maps), suspected, self.confusion_so_far)
        }
        for path in [path for path in self.with_maps if Path(path) not in shown]:
            self.with_maps.pop(path).maps = None

    def findings(self, metrics: Sequence[Any], threshold: float | None = None) -> Findings | None:
        if not self.seen:
            return None
        count = len(self.classes)
        by_kind = np.zeros((len(_KINDS), count, count), np.int64)
        # For each image and class
        labelled, predicted, right = np.zeros((3, len(self.seen), count))
        for image, (_, seen) in enumerate(sorted(self.seen.items())):
            kinds, true, given, pixels = seen.cells.T
            by_kind[kinds, true, given] += pixels
            labelled[image] = np.bincount(true, pixels, count)
            predicted[image] = np.bincount(given, pixels, count)
            right[image] = np.bincount(true, pixels * (true == given), count)
        unions = labelled + predicted - right
        matrix = by_kind.sum(0)
        is_trusted = halves_the_errors_of_guessing(matrix)
        accusers = trusted_classes(matrix) & is_trusted

        def resampled(weights: np.ndarray) -> np.ndarray:
            return 100 * bootstrap.mean_where_defined(share(weights @ right, weights @ unions))

        def loss(kind: str, part: np.ndarray) -> Loss:
            repaired = matrix - part + np.diag(part.sum(1))
            return Loss(kind, _mean_iou(repaired) - _mean_iou(matrix), int(part.sum()), _MEANINGS[kind])

        return Findings(
            unit="pixels",
            score="mIoU",
            confusion=matrix,
            counts=matrix.sum(1),
            images=(labelled > 0).sum(0),
            most_in_an_image=labelled.max(0).astype(int),
            precision=share(matrix.diagonal(), matrix.sum(0)),
            recall=share(matrix.diagonal(), matrix.sum(1)),
            class_scores=100 * _ious(matrix),
            class_score="IoU",
            spread=bootstrap.spread(resampled, len(self.seen)),
            losses=[loss(kind, part) for kind, part in zip(_MEANINGS, by_kind[1:], strict=True)],
            pairs=costliest_pairs(matrix, partial(_cost_of_cells, matrix)),
            examples=_examples(self.seen),
            suspects=[
                self._suspect(path, *stranger)
                for path, stranger in _with_strangers(self.seen)
                if accusers[stranger[0]]
            ],
            is_trusted=is_trusted,
            size_score="recall of a class, by its area in the image",
            sizes=_by_size(labelled[labelled > 0], right[labelled > 0]),
        )

    def _suspect(self, path: str, predicted: int, true: int, area: float, box: list[int]) -> Suspect:
        label = self.classes[true]
        prediction = self.classes[predicted]
        caption = (
            f"A patch of {area:.0%} of the image is predicted as “{prediction}”, which is labelled "
            f"nowhere in it. The commonest label there is “{label}”."
        )
        return Suspect(Path(path), label, prediction, area, caption, predicted_box=box)


def _borders(truth: np.ndarray) -> np.ndarray:
    reach = max(1, round(_BORDER_SHARE * max(truth.shape)))
    return cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, np.ones((2 * reach + 1,) * 2, np.uint8)) > 0


def _kinds(true: np.ndarray, given: np.ndarray, is_near: np.ndarray, in_the_image: np.ndarray) -> np.ndarray:
    """Return each pixel's index in `_KINDS`. `in_the_image` are the labelled classes."""
    return np.select([true == given, is_near == 1, np.isin(given, in_the_image)], [0, 1, 2], 3)


def _cells(truth: np.ndarray, predicted: np.ndarray, is_border: np.ndarray, count: int) -> np.ndarray:
    # OpenCV counts pairs of bytes several times as fast as NumPy, but in float32, so a band at a time.
    counts = np.zeros((2, count, count), np.int64)
    band_height = max(1, 2**24 // truth.shape[1])
    for top in range(0, len(truth), band_height):
        planes = [plane[top : top + band_height] for plane in (is_border.view(np.uint8), truth, predicted)]
        counts += cv2.calcHist(planes, [0, 1, 2], None, [2, count, count], [0, 2, 0, count, 0, count]).astype(
            int
        )
    near, true, given = counts.nonzero()
    kinds = _kinds(true, given, near, true)
    # The right pixels of one class are one row, near a border or not.
    cells, rows = np.unique(np.column_stack([kinds, true, given]), axis=0, return_inverse=True)
    return np.column_stack([cells, np.bincount(rows.reshape(-1), counts[counts > 0]).astype(np.int64)])


def _stranger(cells: np.ndarray, maps: SmallMaps) -> tuple[int, int, float, list[int]] | None:
    _, true, given, pixels = cells.T
    absent_areas = np.bincount(given, pixels * ~np.isin(given, true), 1)
    if not absent_areas.any() or absent_areas.max() < _SUSPECT_SHARE * pixels.sum():
        return None
    label = int(absent_areas.argmax())
    truth, predicted, _ = maps.unpacked()
    is_label = (predicted == label) & (truth != IGNORED)
    _, patches, stats, _ = cv2.connectedComponentsWithStats(is_label.astype(np.uint8))
    areas = np.append(0, stats[1:, cv2.CC_STAT_AREA]) / truth.size
    largest = int(areas.argmax())
    if areas[largest] < _SUSPECT_SHARE:
        return None
    commonest = int(np.bincount(truth[patches == largest]).argmax())
    return label, commonest, float(areas[largest]), (stats[largest, :4] * maps.step).tolist()


def _with_strangers(images: dict[str, _Seen]) -> list[tuple[str, tuple[int, int, float, list[int]]]]:
    strangers = [(path, seen.stranger) for path, seen in images.items() if seen.stranger]
    return sorted(strangers, key=lambda item: -item[1][2])


def _examples(images: dict[str, _Seen]) -> list[Example]:
    examples = []
    for path, seen in images.items():
        total = max(int(seen.cells[:, 3].sum()), 1)
        wrong = 1 - int(seen.cells[seen.cells[:, 0] == 0, 3].sum()) / total if len(seen.cells) else 0.0
        cells: dict[Cell, float] = {}
        for _, true, given, pixels in seen.cells.tolist():
            cells[true, given] = cells.get((true, given), 0) + pixels / total
        layers = partial(_layers, seen, seen.maps, total, wrong) if seen.maps else None
        examples.append(Example(Path(path), seen.size, wrong, cells, layers))
    return sorted(examples, key=lambda example: -example.badness)


def _layers(seen: _Seen, maps: SmallMaps, total: int, wrong: float) -> dict[str, Any]:
    marks = [
        [true, given, _KINDS[kind], float(f"{pixels / total:.3g}")]
        for kind, true, given, pixels in seen.cells.tolist()
    ]
    truth, predicted, is_border = maps.unpacked()
    kinds = _kinds(truth, predicted, is_border, seen.cells[:, 1]) * (truth != IGNORED)
    return {"marks": marks, "wrong": round(wrong, 4), **layers_of(truth, predicted, kinds)}


def _by_size(areas: np.ndarray, right: np.ndarray) -> list[tuple[str, float, int]]:
    sizes = np.searchsorted(SIZE_LIMITS, areas)
    recalls = right / areas
    return [
        (SIZES[size], recalls[sizes == size].mean(), int((sizes == size).sum())) for size in np.unique(sizes)
    ]


def _ious(matrix: np.ndarray) -> np.ndarray:
    return share(matrix.diagonal(), matrix.sum(0) + matrix.sum(1) - matrix.diagonal())


def _mean_iou(matrix: np.ndarray) -> float:
    return 100 * float(bootstrap.mean_where_defined(_ious(matrix)))


def _cost_of_cells(matrix: np.ndarray, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return each cell's cost. Its repair adds to one class's intersection, and cuts another's union."""
    right = matrix.diagonal()
    unions = matrix.sum(0) + matrix.sum(1) - right
    pixels = matrix[true, given]
    gains = (
        pixels / unions[true]
        + right[given] / np.maximum(unions[given] - pixels, 1)
        - right[given] / unions[given]
    )
    return 100 * gains / max(np.count_nonzero(unions), 1)
