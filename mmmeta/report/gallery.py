"""The images and the labels to check that a page holds, within its size."""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mmmeta.evaluation.analysis.examples import worth_showing
from mmmeta.evaluation.analysis.findings import Cell, Example, Findings, Suspect
from mmmeta.report.paths import from_data

Read = Callable[[Path, tuple[int, int] | None], np.ndarray]

ROOM = 8_500_000  # bytes; the rest of a page stays under 1 MB
MOST_SUSPECTS = 10_000

_SIDES = (448, 1600)  # the least and the most, of a picture's longer one
_BYTES_A_PIXEL = 0.13  # of a usual photo as WebP in base 64
_CLOSE_UP_SIDE = 256
_MOST_CLOSE_UPS = 8  # of one image; further ones are cut from its picture
_AROUND_A_SUSPECT = 1.8  # times its box
_LEAST_WINDOW = 48


def gallery_of(findings: Findings, read: Read, sources: Sequence[Path]) -> tuple[dict[str, Any], set[Cell]]:
    """Return them as the page's script takes them, the worst image first, and the cells that they show."""
    suspects = findings.suspects[:MOST_SUSPECTS]
    folder, names = from_data([example.path for example in findings.examples], sources)
    listed = [_listed(suspect, names[suspect.path]) for suspect in suspects]
    listed_by_image = defaultdict(list)
    for suspect, item in zip(suspects, listed, strict=True):
        listed_by_image[suspect.path].append(item)

    room = ROOM - len(json.dumps(listed))
    wanted = worth_showing(findings.examples, listed_by_image, findings.confusion)
    held = {}
    for index, example in enumerate(wanted):
        pixels = read(example.path, example.size)
        picture = _shrunk(pixels, _side_for(pixels, room / (len(wanted) - index)))
        content = _content(example, pixels, picture, names[example.path])
        close_ups = []
        if picture.shape[1] < 0.75 * pixels.shape[1]:
            boxed = [item for item in listed_by_image[example.path] if item["window"]][:_MOST_CLOSE_UPS]
            close_ups = [(item, _close_up(pixels, item["window"])) for item in boxed]
        needed = len(json.dumps(content)) + sum(len(close_up) for _, close_up in close_ups)
        if needed > room:
            break
        room -= needed
        held[example.path] = content
        for item, close_up in close_ups:
            item["closeUp"] = close_up
    images = [held[example.path] for example in findings.examples if example.path in held]
    cells = {cell for example in findings.examples if example.path in held for cell in example.cells}
    return {"folder": folder, "images": images, "suspects": listed}, cells


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _listed(suspect: Suspect, name: str) -> dict[str, Any]:
    boxes = {"labelBox": suspect.label_box, "predictedBox": suspect.predicted_box}
    return {
        "file": name,
        "caption": suspect.caption,
        "annotation": str(suspect.annotation_id),
        "window": _window_around(suspect.label_box or suspect.predicted_box),
        **{name: [round(value, 1) for value in box] for name, box in boxes.items() if box},
    }


def _window_around(box: Sequence[float] | None) -> list[int] | None:
    """Return a square that may reach past the image."""
    if box is None:
        return None
    x, y, width, height = box
    side = round(max(_AROUND_A_SUSPECT * max(width, height), _LEAST_WINDOW))
    return [round(x + (width - side) / 2), round(y + (height - side) / 2), side, side]


def _content(example: Example, pixels: np.ndarray, picture: np.ndarray, name: str) -> dict[str, Any]:
    assert example.layers is not None
    return {
        "file": name,
        "size": example.size or pixels.shape[1::-1],
        "picture": _encoded(picture),
        **example.layers(),
    }


def _side_for(pixels: np.ndarray, allowance: float) -> int:
    elongation = max(pixels.shape[:2]) / min(pixels.shape[:2])
    return int(np.clip((max(allowance, 0) / _BYTES_A_PIXEL * elongation) ** 0.5, *_SIDES))


def _shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    scale = side / max(pixels.shape[:2])
    if scale >= 1:
        return pixels
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _close_up(pixels: np.ndarray, window: Sequence[int]) -> str:
    """Cut it from the whole image, since a small object is a blur in the page's picture."""
    left, top, side, _ = window
    step = max(1, side // (2 * _CLOSE_UP_SIDE))
    rows, columns = (np.arange(start + step // 2, start + side, step) for start in (top, left))
    height, width = pixels.shape[:2]
    cut = pixels[rows.clip(0, height - 1)[:, None], columns.clip(0, width - 1)]
    cut[(rows < 0) | (rows >= height)] = 0
    cut[:, (columns < 0) | (columns >= width)] = 0
    return _encoded(_shrunk(cut, _CLOSE_UP_SIDE))


def _encoded(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "WEBP", quality=72, method=1)
    return data_address(content.getvalue(), "webp")
