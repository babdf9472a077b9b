"""Data sets with one class for each image."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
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
from mmmeta.data.images import header, unread_note
from mmmeta.errors import UserError

_OPENED = 500


def list_examples(split: Split) -> list[tuple[Path, str]]:
    """Each image with its class."""
    return split.select(formats.read(split, IMAGES), lambda example: f"{example[1]}/{example[0].name}")


def stand_for(names: Collection[str], classes: Classes) -> bool:
    """Whether `names` are ImageNet's ids, such as n01440764, for `classes` in English. Both sort alike."""
    is_id = re.compile(r"n\d{8}").fullmatch
    return len(names) == len(classes) and all(map(is_id, names)) and not any(map(is_id, classes))


def describe_classes(splits: Sequence[Split], classes: Classes = ()) -> Description:
    """With no `classes`, they are the sorted names, which is ImageNet's order. Few images are opened."""
    found = Description()
    for split in splits:
        files, names = zip(*list_examples(split), strict=True)
        found.summaries.append(Summary(split, list(files), Counter(names)))
        found.notes += unread_note(split.images)
        for path in files[:: -(-len(files) // _OPENED)]:
            with suppress(UserError):  # `inspect` names every damaged one
                found.survey.add(path, header(path))
    own = {
        name
        for summary in found.summaries
        if summary.split.labels == splits[0].labels
        for name in summary.counts
    }
    found.classes = tuple(sorted(own)) if not classes or stand_for(own, classes) else classes
    for summary in found.summaries:
        if unknown := [name for name in summary.counts if name not in found.classes]:
            raise unknown_class(summary.split.images, unknown[0], found.classes)
    return found
