"""Data sets with one class for each image."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmmeta.data import formats
from mmmeta.data.description import (
    IMAGES,
    Classes,
    Description,
    Split,
    Summary,
    unknown_class,
)


def list_examples(split: Split) -> list[tuple[Path, str]]:
    """Each image with its class."""
    return split.select(formats.read(split, IMAGES), lambda example: f"{example[1]}/{example[0].name}")


def describe_classes(splits: Sequence[Split], classes: Classes = ()) -> Description:
    """With no `classes`, they are the sorted names, which is ImageNet's order. Images are not opened."""
    found = Description()
    for split in splits:
        files, names = zip(*list_examples(split), strict=True)
        found.summaries.append(Summary(split, list(files), Counter(names)))
    own = {
        name
        for summary in found.summaries
        if summary.split.labels == splits[0].labels
        for name in summary.counts
    }
    found.classes = classes or tuple(sorted(own))
    for summary in found.summaries:
        if unknown := [name for name in summary.counts if name not in found.classes]:
            raise unknown_class(summary.split.images, unknown[0], found.classes)
    return found
