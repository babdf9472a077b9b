"""The detections that speak against a label, or for one that is missing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from mmmeta.evaluation.analysis.findings import Suspect, disagreement
from mmmeta.evaluation.analysis.matching import MATCHING_IOU, Kind, Matched

# Unless a class is nearly always right, only a detection that is surer than this share of its right ones
# speaks for a missing label.
_LEAST_RANK = 0.25
_NEARLY_ALWAYS = 0.85
_MISSING_WEIGHT = 0.75  # against a wrong class, where the label at least confirms that an object is there
_MOSTLY = 0.7  # of a box lies inside another


def find_suspects(
    images: Sequence[Matched],
    threshold: float,
    is_trusted: np.ndarray,
    classes: Sequence[str],
    path_of: Callable[[Matched], Path],
) -> list[Suspect]:
    """Return them the likeliest first. `is_trusted` says for each class whether its detections count."""
    least_scores = _least_scores(images, threshold, len(classes))
    ranked = []
    for image in images:
        is_doubt = image.kept(threshold) & is_trusted[image.labels] & (image.kinds != Kind.RIGHT)
        unlabelled: list[int] = []
        for index in np.flatnonzero(is_doubt).tolist():
            score = image.scores[index]
            label = image.labels[index]
            suspect = Suspect(
                path_of(image), "", classes[label], score, "", None, image.boxes[index].tolist()
            )
            if image.kinds[index] == Kind.WRONG_CLASS:
                doubt = score - image.support[image.partners[index]]
                ranked.append((doubt, _with_label(suspect, image, index, classes)))
            elif (
                score >= least_scores[label]
                and _lacks_label(image, index, threshold)
                and not _is_the_same_object(image.boxes[index], image.boxes[unlabelled])
            ):
                unlabelled.append(index)
                doubt = _MISSING_WEIGHT * score * (1 - image.ious[index])
                ranked.append((doubt, _without_label(suspect, image, index, classes)))
    return [suspect for _, suspect in sorted(ranked, key=lambda item: -item[0])]


def _least_scores(images: Sequence[Matched], threshold: float, classes: int) -> np.ndarray:
    """Return the score from which each class's detections may speak for a missing label."""
    kept = np.concatenate([image.kept(threshold) for image in images])
    scores = np.concatenate([image.scores for image in images])[kept]
    labels = np.concatenate([image.labels for image in images])[kept]
    is_right = np.concatenate([image.kinds for image in images])[kept] == Kind.RIGHT
    least = np.zeros(classes)
    for label in np.unique(labels[is_right]):
        if is_right[labels == label].mean() < _NEARLY_ALWAYS:
            least[label] = np.quantile(scores[is_right & (labels == label)], _LEAST_RANK)
    return least


def _lacks_label(image: Matched, index: int, threshold: float) -> bool:
    """Say whether a label is missing. A loose box, a part, or a box around several is the model's mistake."""
    if image.kinds[index] == Kind.DUPLICATE:
        return False
    if not image.objects:
        return True
    if image.ious[index] > 0 and image.missed(threshold)[image.partners[index]]:
        return False
    own = image.boxes[index : index + 1]
    labelled = np.array([item["bbox"] for item in image.objects], float)
    # Against a crowd, `iou` divides by the first box's area alone.
    inside = rle.iou(own, labelled, [1] * len(labelled))[0]
    around = rle.iou(labelled, own, [1])[:, 0]
    return bool(
        inside.max() < _MOSTLY and (around * (image.true_labels == image.labels[index])).max() < _MOSTLY
    )


def _is_the_same_object(box: np.ndarray, surer: np.ndarray) -> bool:
    """Say whether a box lies mostly inside a surer one, or around one, or would match one."""
    if not len(surer):
        return False
    inside = rle.iou(box[None], surer, [1] * len(surer))
    around = rle.iou(surer, box[None], [1])
    overlaps = rle.iou(box[None], surer, [0] * len(surer))
    return bool(max(inside.max(), around.max()) >= _MOSTLY or overlaps.max() >= MATCHING_IOU)


def _with_label(suspect: Suspect, image: Matched, index: int, classes: Sequence[str]) -> Suspect:
    position = int(image.partners[index])
    annotation: Any = image.objects[position]
    label = classes[image.true_labels[position]]
    return suspect._replace(
        label=label,
        caption=disagreement(label, suspect.prediction, suspect.score),
        label_box=annotation["bbox"],
        annotation_id=annotation.get("id_in_file", position + 1),
    )


def _without_label(suspect: Suspect, image: Matched, index: int, classes: Sequence[str]) -> Suspect:
    caption = (
        f"Predicted as “{suspect.prediction}” with a score of {suspect.score:.2f}, and no label matches it."
    )
    if image.ious[index] > 0:
        neighbour = classes[image.true_labels[image.partners[index]]]
        caption += f" It overlaps a “{neighbour}”, with an IoU of {image.ious[index]:.2f}."
    return suspect._replace(caption=caption)
