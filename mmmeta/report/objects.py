"""A detector's errors, from hotcoco's matching at an overlap of 0.5."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mmmeta.drawing import write
from mmmeta.report.findings import SIZE_LIMITS, SIZES, SUSPECTS, WORST, Analysis, Case, Findings, Loss, share

# TIDE's kinds (Bolya et al., 2020).
_KINDS = {
    "Cls": (
        "wrong class",
        "on an object, with another class",
        "Check those classes' labels, and add examples.",
    ),
    "Loc": (
        "poor box",
        "the right class, overlapping too little",
        "Try a larger --size, or train for longer.",
    ),
    "Both": ("wrong class and poor box", "both of those", "Train for longer."),
    "Dupe": ("duplicate", "a second detection of one object", "Train for longer."),
    "Bkg": (
        "background",
        "where nothing is labelled",
        "Look for missing labels, and add images with no objects.",
    ),
    "Miss": (
        "missed",
        "an object with nothing near it",
        "Try a larger --size or --tile, or --max-detections.",
    ),
}
_RIGHT, _WRONG = (60, 220, 130), (255, 50, 70)
_LEAST_SURE, _MOST_CAPTIONS = 0.25, 12

Mark = tuple[Sequence[float], str, bool]  # corners, a caption, and whether it is right


def best_cut(scores: np.ndarray, hits: np.ndarray, objects: int) -> tuple[float, np.ndarray]:
    """The threshold with the best F1, and rows of a threshold with its precision, recall and F1."""
    order = np.argsort(-scores, kind="stable")
    ranked, found, kept = scores[order], hits[order].cumsum(), np.arange(1, len(scores) + 1)
    rows = np.column_stack([ranked, found / kept, found / max(objects, 1), 2 * found / (kept + objects)])
    rows = rows[np.diff(ranked, append=-1) != 0]  # equal scores stand or fall together
    best = int(rows[:, 3].argmax())
    high, low = rows[best, 0], rows[best + 1, 0] if best + 1 < len(rows) else 0.9 * rows[best, 0]
    short = (float(f"{(high + low) / 2:.{digits}g}") for digits in range(2, 10))
    return next((value for value in short if low < value <= high), float(high)), rows


class ObjectAnalysis(Analysis):
    def findings(self, metrics: Sequence[Any]) -> Findings | None:
        if (metric := next((item for item in metrics if getattr(item, "evaluations", None)), None)) is None:
            return None
        kind = "segm" if "segm" in metric.evaluations else "bbox"
        evaluation, truth, count = metric.evaluations[kind], metric._coco_api, len(self.classes)
        matches = evaluation.image_diagnostics(iou_thr=0.5, score_thr=_LEAST_SURE)
        lengths = [len(item["scores"]) for item in metric.predictions]
        images = np.repeat(np.arange(len(lengths)), lengths)
        boxes, labels = (
            np.concatenate([item[key] for item in metric.predictions]) for key in ("bboxes", "labels")
        )
        own = [
            item.get("mask_scores", item["scores"]) if kind == "segm" else item["scores"]
            for item in metric.predictions
        ]
        scores = np.concatenate(own).astype(float)
        status = np.array([matches["dt_status"].get(number, "") for number in range(1, len(scores) + 1)])
        hits, counted = status == "tp", np.isin(status, ("tp", "fp"))  # a detection of a crowd is neither
        objects = [item for item in truth.dataset["annotations"] if not item["iscrowd"]]
        if not counted.any():
            return None
        threshold, rows = best_cut(scores[counted], hits[counted], len(objects))
        kept = counted & (scores >= threshold)
        right, counts = (
            np.bincount(values, minlength=count)
            for values in (labels[kept & hits], np.array([item["category_id"] - 1 for item in objects], int))
        )
        matrix = evaluation.confusion_matrix(iou_thr=0.5, max_det=max(lengths), min_score=threshold)["matrix"]
        tide, precision = evaluation.tide_errors(), np.asarray(evaluation.eval["precision"])
        in_size = np.bincount(np.searchsorted(SIZE_LIMITS, [item["area"] for item in objects]), minlength=3)
        by_size = [part[part > -1] for part in (precision[..., size, -1] for size in (1, 2, 3))]
        found = Findings(
            "objects",
            "AP50",
            [*self.classes, "nothing"],
            matrix.astype(np.int64),
            counts,
            share(right, np.bincount(labels[kept], minlength=count)),
            share(right, counts),
            [
                Loss(name, tide["delta_ap"][key], tide["counts"][key], *words)
                for key, (name, *words) in _KINDS.items()
            ],
            "AP",
            [
                (name, part.mean(), n)
                for name, part, n in zip(SIZES, by_size, in_size, strict=True)
                if part.size
            ],
            legend=(
                "Left: the labels, with missed objects in red. Right: the detections, with false ones in red."
            ),
            threshold=threshold,
            at_threshold=tuple(rows[rows[:, 0] >= threshold][-1, 1:]),
            by_threshold=rows[:: -(-len(rows) // 500)],
        )
        matched = {matches["dt_match"][number + 1] for number in np.flatnonzero(kept & hits).tolist()}

        def case(place: int, caption: str, only: int | None = None) -> Case:
            image = truth.imgs[metric.predictions[place]["img_id"]]
            labelled = [
                (_corners(item["bbox"]), self.classes[item["category_id"] - 1], item["id"] in matched)
                for item in truth.imgToAnns.get(image["id"], ())
                if not item["iscrowd"]
            ]
            shown = np.flatnonzero(kept & (images == place)) if only is None else [only]
            detected = [(boxes[at], f"{self.classes[labels[at]]} {scores[at]:.2f}", hits[at]) for at in shown]
            path, size = metric.split.images / image["file_name"], (image["width"], image["height"])
            return Case(path, size, caption, partial(_draw, labelled, detected))

        true, false = (np.bincount(images[kept & part], minlength=len(lengths)) for part in (hits, ~hits))
        on_each = [truth.imgToAnns.get(item["img_id"], ()) for item in metric.predictions]
        missed = np.array([sum(not item["iscrowd"] for item in items) for items in on_each]) - true
        badness = (false + missed) ** 2 / np.maximum(false + missed + 2 * true, 1)
        for place in np.argsort(-badness, kind="stable")[: min(WORST, np.count_nonzero(badness))]:
            found.worst.append(
                case(place, f"{true[place]} found, {missed[place]} missed, {false[place]} false")
            )

        sure = np.median(scores[kept & hits]) if (kept & hits).any() else 1  # as the usual right detection
        doubts = [item for item in matches["label_errors"] if item["dt_score"] >= max(sure, threshold)]
        found.suspect_count = len(doubts)
        for item in sorted(doubts, key=lambda item: -item["dt_score"])[:SUSPECTS]:
            there = (
                f"the label says {item['gt_category']}"
                if item["gt_category"]
                else "nothing is labelled there"
            )
            caption = f"{item['dt_category']} with a score of {item['dt_score']:.2f}, but {there}"
            found.suspects.append(case(images[item["dt_id"] - 1], caption, item["dt_id"] - 1))
        return found

    def records(self, metrics: Sequence[Any]) -> list[dict[str, Any]] | None:
        metric = next((item for item in metrics if getattr(item, "predictions", None) and item.split), None)
        if metric is None:
            return None
        ids, records = [item["own_id"] for item in metric._coco_api.dataset["categories"]], []
        for item in metric.predictions:
            boxes = item["bboxes"].astype(float)
            boxes[:, 2:] -= boxes[:, :2]
            columns = (
                item["labels"].tolist(),
                boxes.round(3).tolist(),
                item["scores"].astype(float).round(7).tolist(),
            )
            source = {
                "image_id": item["img_id"],
                "file_name": metric._coco_api.imgs[item["img_id"]]["file_name"],
            }
            for place, (label, box, score) in enumerate(zip(*columns, strict=True)):
                records.append({**source, "category_id": ids[label], "bbox": box, "score": score})
                if "masks" in item:
                    code = item["masks"][place]
                    text = code["counts"] if isinstance(code["counts"], str) else code["counts"].decode()
                    records[-1]["segmentation"] = {"size": code["size"], "counts": text}
        return records


def _corners(box: Sequence[float]) -> list[float]:
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def _draw(
    labelled: Sequence[Mark], detected: Sequence[Mark], image: Image.Image, scale: float
) -> list[Image.Image]:
    panels = [image.copy(), image.copy()]
    for panel, marks in zip(panels, (labelled, detected), strict=True):
        pen, mistakes = ImageDraw.Draw(panel), sum(not right for *_, right in marks)
        for box, caption, right in sorted(marks, key=lambda mark: not mark[2]):
            corners = np.sort(np.reshape(box, (2, 2)) * scale, 0).flatten().tolist()
            pen.rectangle(corners, outline=_RIGHT if right else _WRONG, width=1 if right else 2)
            if (mistakes if not right else len(marks)) <= _MOST_CAPTIONS:
                write(pen, (corners[0], corners[1] - 13), caption, 1.25)
    return panels
