"""Train on each batch several times, so that a frozen backbone runs on it only once."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any

from torch import Tensor


class ReusedBatch(dict[str, Any]):
    """A batch that will come again. It keeps the backbone's features of each pass over a part of it."""

    def __init__(self, batch: dict[str, Any]) -> None:
        # A worker's tensors each hold a file open, and copies do not.
        super().__init__(deepcopy(batch))
        self.features: list[list[Tensor]] = []


@dataclass
class Reuse:
    """Until iteration `end`, or for good, one step in `times` takes a new batch.

    The steps between go back by equal distances, up to `pool` batches, so that no batch comes twice in a
    row. The order follows from the iteration alone, so a resumed run has the same.
    """

    times: int
    pool: int
    end: int | None = None

    def batch_at(self, iteration: int) -> int:
        """Return the number of the loader's batch that this iteration trains on."""
        if self.end is not None and iteration >= self.end:
            return math.ceil(self.end / self.times) + iteration - self.end
        newest, turn = divmod(iteration, self.times)
        return newest - min(newest, self.pool) * turn // self.times

    def oldest_needed(self, iteration: int) -> int:
        """Return the number of the earliest batch that this or any later iteration may train on."""
        if self.end is not None and iteration >= self.end:
            return self.batch_at(iteration)
        newest = iteration // self.times
        return newest - min(newest, self.pool) * (self.times - 1) // self.times

    def in_order(self, batches: Iterator[Any], first_iteration: int) -> Iterator[Any]:
        """Yield each iteration's batch. `batches` must start with the oldest that is needed."""
        numbered = enumerate(batches, self.oldest_needed(first_iteration))
        kept: dict[int, Any] = {}
        for iteration in count(first_iteration):
            wanted = self.batch_at(iteration)
            while wanted not in kept:
                number, batch = next(numbered)
                kept[number] = ReusedBatch(batch) if self.end is None or iteration < self.end else batch
            while next(iter(kept)) < self.oldest_needed(iteration):
                del kept[next(iter(kept))]
            yield kept[wanted]
