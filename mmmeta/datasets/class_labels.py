"""Data sets with one class for each image."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from mmmeta.datasets import formats
from mmmeta.datasets.images.headers import ImageHeaders
from mmmeta.datasets.images.image_files import header, unread_note
from mmmeta.datasets.info import (
    IMAGES,
    Classes,
    DatasetInfo,
    Remarks,
    Split,
    Summary,
    unknown_class,
)
from mmmeta.utils.errors import UserError

_OPENED = 500


def list_examples(split: Split) -> list[tuple[Path, str]]:
    """Return each image with its class."""
    examples = formats.read(split, IMAGES)
    return split.select(
        examples, lambda example: example[0], lambda example: f"{example[1]}/{example[0].name}"
    )


def stand_for(names: Collection[str], classes: Classes) -> bool:
    """Say whether `names` are ImageNet's ids, such as n01440764, for `classes`. Both sort alike."""
    is_id = re.compile(r"n\d{8}").fullmatch
    return len(names) == len(classes) and all(map(is_id, names)) and not any(map(is_id, classes))


def describe_classes(splits: Sequence[Split], classes: Classes = ()) -> DatasetInfo:
    """Read class folders, opening few images. With no `classes`, they are sorted by name, as ImageNet's."""
    remarks = Remarks()
    headers = ImageHeaders()
    summaries = []
    for split in splits:
        files, names = zip(*list_examples(split), strict=True)
        classes_an_image: list[tuple[str, ...]] = [(name,) for name in names]
        summaries.append(Summary(split, list(files), Counter(names), classes_an_image=classes_an_image))
        remarks.notes += unread_note(split.images)
        for path in files[:: math.ceil(len(files) / _OPENED)]:
            with suppress(UserError):  # `inspect` names every damaged one
                headers.add(path, header(path))

    in_training = {
        name for item in summaries if item.split.labels == splits[0].labels for name in item.counts
    }
    if not classes or stand_for(in_training, classes):
        classes = tuple(sorted(in_training))
    for summary in summaries:
        unknown = [name for name in summary.counts if name not in classes]
        if unknown:
            raise unknown_class(summary.split.images, unknown[0], classes)
    return DatasetInfo(classes, summaries=summaries, headers=headers, remarks=remarks)
