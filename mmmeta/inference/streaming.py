"""Predict on many files. One thread reads ahead and one writes behind, each a few images at most."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.config.tiling import tiling_of
from mmmeta.datasets.images.decoding import read_image
from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.images.image_files import header
from mmmeta.evaluation.batching import Packed
from mmmeta.inference import video
from mmmeta.inference.predictor import Predictor
from mmmeta.inference.result_files import Origin, Writer
from mmmeta.utils.log import note

_MOST_WAITING = 16
_PIXELS_WAITING = 2**24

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
    """Predict on each file, and go on past one that fails. `tick` hears how far a video has come."""
    headers = ImageHeaders()
    errors = dict[Path, Exception]()

    def write(item: _Item) -> None:
        path = item.origin.path
        try:
            if item.error:
                raise item.error
            if item.pixels is None:
                writer.end_video()
            elif path not in errors:
                writer.add(item.origin, item.pixels, item.result)
                frame = item.origin.frame
                if frame:
                    tick(f"frame {frame.number + 1:,} ")
        except Exception as error:
            errors.setdefault(path, error)
        if item.pixels is None and not item.error:
            done(path, errors.pop(path, None))

    with ThreadPoolExecutor(1) as reading_thread, ThreadPoolExecutor(1) as writing_thread:
        behind: deque[Future[None]] = deque()
        for item in _predicted(
            predictor, _ahead(_read(predictor, names, headers), reading_thread), threshold
        ):
            behind.append(writing_thread.submit(write, item))
            while len(behind) > _most_waiting_beside(item):
                behind.popleft().result()
        for waiting in behind:
            waiting.result()
    for line in headers.notes(predictor.decoding.bands, as_stored=False):
        note(line)


def _most_waiting_beside(item: _Item) -> int:
    """Return how many others may wait. None does beside a very large image."""
    pixels = 1 if item.pixels is None else item.pixels.shape[0] * item.pixels.shape[1]
    return min(_PIXELS_WAITING // pixels, _MOST_WAITING)


def _read(predictor: Predictor, names: dict[Path, Path], headers: ImageHeaders) -> Iterator[_Item]:
    decoding = predictor.decoding
    tiles = tiling_of(predictor.cfg)
    for number, (path, name) in enumerate(names.items(), 1):
        origin = Origin(path, name, number)
        try:
            if video.is_video(path):
                for frame in video.frames_of(path):
                    packed = predictor.pack(read_image(frame.pixels, decoding), tiles)
                    yield _Item(Origin(path, name, number, frame), frame.pixels, packed)
            else:
                headers.add(path, header(path))
                pixels = read_image(path, replace(decoding, bands=3))
                packed = predictor.pack(pixels if decoding.bands == 3 else read_image(path, decoding), tiles)
                yield _Item(origin, pixels[..., ::-1], packed)
        except Exception as error:
            yield _Item(origin, error=error)
        yield _Item(origin)


def _ahead(items: Iterator[_Item], thread: ThreadPoolExecutor) -> Iterator[_Item]:
    waiting = deque([thread.submit(next, items, None)])
    most_waiting = 1
    while (item := waiting.popleft().result()) is not None:
        if item.pixels is not None:
            most_waiting = _most_waiting_beside(item) + 1
        waiting.extend(thread.submit(next, items, None) for _ in range(most_waiting - len(waiting)))
        yield item


def _predicted(predictor: Predictor, items: Iterator[_Item], threshold: float) -> Iterator[_Item]:
    """Yield the items in their order, each image with its result or its error."""
    for batch in predictor.batcher.batches(items, lambda item: item.packed):
        _run(predictor, [item for item in batch if item.packed], threshold)
        yield from batch


def _run(predictor: Predictor, images: list[_Item], threshold: float) -> None:
    if not images:
        return
    try:
        packed = [item.packed for item in images if item.packed]
        results = predictor.run_batch(packed, threshold, tiling_of(predictor.cfg))
    except Exception as error:
        if len(images) == 1:
            images[0].error = error
        else:  # find the one at fault
            for item in images:
                _run(predictor, [item], threshold)
        return
    for item, result in zip(images, results, strict=True):
        item.result = result
        item.packed = None
