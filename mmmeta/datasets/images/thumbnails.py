"""Very small copies of a data set's images, to compare them by."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from mmmeta.datasets.cache import cached
from mmmeta.datasets.images.decoding import Decoding, range_of, read_image
from mmmeta.datasets.images.image_files import header, opened
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note

SIDE = 32

_TINT_SIDE = 4
_MOST_THREADS = 8
_AT_A_TIME = 512
_MANY = 2000


class Thumbnails:
    """Each has 1 kB. `is_read` is False for a damaged image, which other checks name."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.grey = np.zeros((len(files), SIDE, SIDE), np.uint8)
        self.tint = np.zeros((len(files), _TINT_SIDE, _TINT_SIDE, 2), np.uint8)
        self.is_read = np.zeros(len(files), bool)
        # Splitting and the checks both need them, and a large photo is slow to decode.
        self._known: dict[Path, bytes] = cached("thumbnails", dict)
        unknown = sum(path not in self._known for path in files)
        if unknown > _MANY:
            note(f"Comparing {unknown:,} images, to find copies among them.")
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            for start in range(0, len(files), _AT_A_TIME):  # so that Ctrl-C need not wait for them all
                list(pool.map(self._read, range(len(files))[start : start + _AT_A_TIME]))

    def _read(self, index: int) -> None:
        path = self.files[index]
        if path not in self._known:
            try:
                pixels = cv2.cvtColor(read_square(path, SIDE), cv2.COLOR_BGR2YCrCb)
            except UserError:
                return
            tint = cv2.resize(pixels, (_TINT_SIDE, _TINT_SIDE), interpolation=cv2.INTER_AREA)[..., 1:]
            self._known[path] = pixels[..., 0].tobytes() + tint.tobytes()
        grey, tint = np.split(np.frombuffer(self._known[path], np.uint8), [SIDE * SIDE])
        self.grey[index].flat = grey
        self.tint[index].flat = tint
        self.is_read[index] = True


def read_square(path: Path, side: int) -> np.ndarray:
    """Return the whole image as side x side BGR pixels."""
    image_header = header(path)
    if image_header.format == "JPEG" and image_header.orientation == 1:
        with opened(path) as image:
            image.draft("RGB", (2 * side, 2 * side))  # JPEG can be decoded at an eighth of its size
            pixels = np.asarray(image.convert("RGB"))[..., ::-1]
    else:
        value_range = (range_of([path]) or (0, 1)) if image_header.is_16_bit else None
        pixels = read_image(path, Decoding(range=value_range))
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
