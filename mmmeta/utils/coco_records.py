"""The one writer of COCO's records for objects, in results and in annotations alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def coco_records(boxes: np.ndarray, **columns: Sequence[Any] | None) -> list[dict[str, Any]]:
    """Return a record for each of the N x 4 corners, with its value from each column that is not None."""
    corners = boxes.astype(float).reshape(-1, 4)
    origins_and_sizes = np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], axis=1)
    records: list[dict[str, Any]] = [{"bbox": box} for box in origins_and_sizes.round(3).tolist()]
    for name, values in columns.items():
        if values is None:
            continue
        for record, value in zip(records, values, strict=True):
            record[name] = _as_text(value) if isinstance(value, dict) else value
    return records


def _as_text(run_length_code: dict[str, Any]) -> dict[str, Any]:
    """Return the code as text. pycocotools gives bytes, which JSON cannot hold."""
    counts = run_length_code["counts"]
    return {
        "size": run_length_code["size"],
        "counts": counts.decode() if isinstance(counts, bytes) else counts,
    }
