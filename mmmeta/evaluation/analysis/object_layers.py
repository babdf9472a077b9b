"""One image's labels and detections, as the viewer draws them."""

import math
from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np
from pycocotools.mask import frPyObjects

from mmmeta.evaluation.analysis.matching import Kind, Matched
from mmmeta.utils.cropped_masks import cut_out

_FINEST_MASK = 1024  # pixels along an image's longer side


def layers_of(image: Matched, thresholds: Sequence[float], kind_names: Sequence[str]) -> dict[str, Any]:
    """Return an image's layers. A detection's `step` is the index of the last threshold that keeps it."""
    shown = np.flatnonzero(image.kept(thresholds[0])).tolist()
    positions = {index: position for position, index in enumerate(shown)}
    has_masks = image.masks is not None
    detections = []
    for index in shown:
        detection = {
            "label": int(image.labels[index]),
            "box": _rounded(image.boxes[index]),
            "score": round(float(image.scores[index]), 3),
            "step": int(np.searchsorted(thresholds, image.scores[index], "right")) - 1,
            "kind": kind_names[Kind(image.kinds[index])],
            "partner": int(image.partners[index]),
            "iou": math.floor(100 * image.ious[index]) / 100,  # 0.499 must not read as a match
        }
        detections.append(detection | ({"outline": _outline(image.masks[index])} if image.masks else {}))

    def labelled(annotation: Any) -> dict[str, Any]:
        shape = {"label": annotation["category_id"] - 1, "box": _rounded(annotation["bbox"])}
        return shape | ({"outline": _outline(annotation["segmentation"])} if has_masks else {})

    claims = [{"claim": positions.get(index, -1)} for index in image.claimed_by.tolist()]
    return {
        "objects": [labelled(item) | claim for item, claim in zip(image.objects, claims, strict=True)],
        "crowds": [labelled(item) for item in image.crowds],
        "detections": detections,
    }


def _rounded(values: Any) -> list[float]:
    return [round(float(value), 1) for value in values]


def _outline(mask: Any) -> str:
    """Return an SVG path, from polygons or a run-length code."""
    polygons = mask
    if isinstance(mask, dict):
        code = frPyObjects(mask, *mask["size"]) if isinstance(mask["counts"], list) else mask
        step = math.ceil(max(mask["size"]) / _FINEST_MASK)
        pixels = hotcoco.mask.decode(code)[::step, ::step]
        polygons = [points.flatten() * step for points in cut_out(pixels).outlines()]
    return "".join("M" + " ".join(f"{value:g}" for value in _rounded(points)) + "Z" for points in polygons)
