"""Decode every image, which training would otherwise be the first to do."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mmmeta.datasets.images.decoding import Decoding, read_image
from mmmeta.utils.errors import UserError

_MOST_THREADS = 8
_AT_A_TIME = 256


def decode_all(files: Sequence[Path], decoding: Decoding) -> Iterator[UserError | None]:
    """Yield each file's fault, or None. The decoders let go of Python's lock, so threads are enough."""

    def fault(path: Path) -> UserError | None:
        try:
            read_image(path, decoding, as_stored=True)
        except UserError as error:
            return error.with_traceback(None)
        return None

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for start in range(0, len(files), _AT_A_TIME):  # so that Ctrl-C need not wait for them all
            yield from pool.map(fault, files[start : start + _AT_A_TIME])
