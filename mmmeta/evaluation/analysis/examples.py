"""Which images a page holds, when it has no room for all."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from mmmeta.evaluation.analysis.findings import Cell, Example

MOST_EXAMPLES = 300


def worth_showing(
    examples: Sequence[Example], suspected: Iterable[Path], confusion: np.ndarray
) -> list[Example]:
    """Return the most useful first, from `examples` that are the worst first.

    It takes in turn one of the worst, one with a label to check, one with a class's commonest error, and two
    for cells of the matrix, which begin with the most confused classes.
    """
    by_path = {example.path: example for example in examples if example.layers}
    clearest: dict[Cell, Example] = {}
    for example in by_path.values():
        for cell, amount in example.cells.items():
            if cell not in clearest or amount > clearest[cell].cells[cell]:
                clearest[cell] = example
    errors = sorted((cell for cell in clearest if cell[0] != cell[1]), key=lambda cell: -confusion[cell])
    of_classes: dict[int, Path] = {}
    for cell in errors:
        of_classes.setdefault(cell[0], clearest[cell].path)
    of_cells = _one_for_each_cell(clearest, confusion)
    turns = zip_longest(by_path, dict.fromkeys(suspected), of_classes.values(), of_cells[::2], of_cells[1::2])
    return [by_path[path] for path in dict.fromkeys(chain.from_iterable(turns)) if path in by_path][
        :MOST_EXAMPLES
    ]


def most_confused(confusion: np.ndarray) -> list[int]:
    """Return the matrix's labels, those with the most errors first."""
    errors = confusion - np.diag(confusion.diagonal())
    return np.argsort(-(errors.sum(0) + errors.sum(1)), kind="stable").tolist()


def _one_for_each_cell(clearest: Mapping[Cell, Example], confusion: np.ndarray) -> list[Path]:
    ranks = np.argsort(most_confused(confusion)).tolist()
    paths = [
        clearest[cell].path for cell in sorted(clearest, key=lambda cell: max(ranks[cell[0]], ranks[cell[1]]))
    ]
    return list(dict.fromkeys(paths))
