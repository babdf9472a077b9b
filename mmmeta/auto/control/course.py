"""How a run's iterations map to its progress, from 0 to 1."""

from bisect import bisect, bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

Point = tuple[int, float]  # an iteration, and the progress after it


@dataclass(frozen=True)
class Course:
    """Progress runs in straight lines, from (0, 0) through `turns` to (`length`, 1)."""

    length: int
    turns: Sequence[Point] = ()

    def progress(self, iteration: int) -> float:
        points = [(0, 0.0), *(turn for turn in self.turns if turn[0] < self.length), (self.length, 1.0)]
        after = bisect([point[0] for point in points], iteration)
        if after == len(points):
            return 1.0
        (start, low), (end, high) = points[after - 1 : after + 1]
        return low + (high - low) * (iteration - start) / (end - start)

    def iteration_at(self, progress: float) -> int:
        """Return the first iteration that reaches this progress."""
        return bisect_left(range(self.length), progress, key=self.progress)

    def turned(self, iteration: int, length: int, progress: float | None = None) -> "Course":
        """Return the course that is the same up to `iteration`, and then ends at `length`.

        With `progress`, it leaps there first.
        """
        turns = [turn for turn in self.turns if turn[0] <= iteration]
        turns.append((iteration, self.progress(iteration)))
        return Course(length, turns if progress is None else [*turns, (iteration, progress)])
