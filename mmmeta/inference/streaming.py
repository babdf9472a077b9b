"""Predict on many files. One thread reads ahead and one writes behind, each a few images at most."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.config.tiling import tiling_of
from mmmeta.data.decoding import Reading, read_image
from mmmeta.data.images import header
from mmmeta.data.survey import Survey
from mmmeta.inference import video
from mmmeta.inference.predictor import Packed, Predictor
from mmmeta.inference.result_files import Origin, Writer
from mmmeta.log import note

_MOST_WAITING, _PIXELS_WAITING = 16, 2**24

Done = Callable[[Path, Exception | None], None]  # hears of each input once


@dataclass
class _Item:
    """An image, a frame, or with no pixels the end of an input."""

    origin: Origin
    pixels: np.ndarray | None = None
    packed: Packed | None = None
    result: Any = None
    error: Exception | None = None


def predict_files(
    predictor: Predictor,
    names: dict[Path, Path],
    threshold: float,
    writer: Writer,
    done: Done,
    tick: Callable[[str], None],
) -> None:
    """A file that fails is reported, and the rest go on. `tick` hears how far a video has come."""
    survey, errors = Survey(), dict[Path, Exception]()

    def write(item: _Item) -> None:
        path = item.origin.path
        try:
            if item.error:
                raise item.error
            if item.pixels is None:
                writer.end_video()
            elif path not in errors:
                writer.add(item.origin, item.pixels, item.result)
                if frame := item.origin.frame:
                    tick(f"frame {frame.number + 1:,} ")
        except Exception as error:
            errors.setdefault(path, error)
        if item.pixels is None and not item.error:
            done(path, errors.pop(path, None))

    with ThreadPoolExecutor(1) as reading, ThreadPoolExecutor(1) as writing:
        behind: deque[Future[None]] = deque()
        for item in _predicted(predictor, _ahead(_read(predictor, names, survey), reading), threshold):
            behind.append(writing.submit(write, item))
            while len(behind) > _room_beside(item):
                behind.popleft().result()
        for waiting in behind:
            waiting.result()
    for line in survey.notes(predictor._reading.bands):
        note(line)


def _room_beside(item: _Item) -> int:
    """How many others may wait. None does beside a very large image."""
    pixels = 1 if item.pixels is None else item.pixels.shape[0] * item.pixels.shape[1]
    return min(_PIXELS_WAITING // pixels, _MOST_WAITING)


def _read(predictor: Predictor, names: dict[Path, Path], survey: Survey) -> Iterator[_Item]:
    reading, tiles = predictor._reading, tiling_of(predictor._cfg)
    for number, (path, name) in enumerate(names.items(), 1):
        origin = Origin(path, name, number)
        try:
            if video.is_video(path):
                for frame in video.frames_of(path):
                    packed = predictor._pack(read_image(frame.pixels, reading), tiles)
                    yield _Item(Origin(path, name, number, frame), frame.pixels, packed)
            else:
                survey.add(path, header(path))
                pixels = read_image(path, Reading(range=reading.range))
                packed = predictor._pack(pixels if reading.bands == 3 else read_image(path, reading), tiles)
                yield _Item(origin, pixels[..., ::-1], packed)
        except Exception as error:
            yield _Item(origin, error=error)
        yield _Item(origin)


def _ahead(items: Iterator[_Item], thread: ThreadPoolExecutor) -> Iterator[_Item]:
    waiting, room = deque([thread.submit(next, items, None)]), 1
    while (item := waiting.popleft().result()) is not None:
        room = room if item.pixels is None else _room_beside(item) + 1
        waiting.extend(thread.submit(next, items, None) for _ in range(room - len(waiting)))
        yield item


def _predicted(predictor: Predictor, items: Iterator[_Item], threshold: float) -> Iterator[_Item]:
    """In their order."""
    held: list[_Item] = []
    for item in items:
        batch = [other.packed for other in held if other.packed]
        if item.packed and batch and not predictor._fits(batch, item.packed):
            yield from _run(predictor, held, threshold)
            held, batch = [], []
        held.append(item)
        batch += filter(None, [item.packed])
        if not batch or not predictor._fits(batch, batch[-1]):
            yield from _run(predictor, held, threshold)
            held = []
    yield from _run(predictor, held, threshold)


def _run(predictor: Predictor, held: list[_Item], threshold: float) -> list[_Item]:
    images, tiles = [item for item in held if item.packed], tiling_of(predictor._cfg)
    try:
        results = (
            predictor._run([item.packed for item in images if item.packed], threshold, tiles)
            if images
            else []
        )
        for item, result in zip(images, results, strict=True):
            item.result, item.packed = result, None
    except Exception as error:
        if len(images) == 1:
            images[0].error = error
        else:  # find the one at fault
            for item in images:
                _run(predictor, [item], threshold)
    return held
