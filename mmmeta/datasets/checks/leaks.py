"""What makes a score look better than the model is: images that it has seen, and classes left unscored."""

import math
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from mmmeta.datasets.images.identity import SeenImages, digest
from mmmeta.datasets.images.similarity import find_links, is_certain
from mmmeta.datasets.images.thumbnails import Thumbnails
from mmmeta.datasets.info import DatasetInfo, Summary, counted
from mmmeta.utils.wording import amount

MOST_COMPARED = 20_000  # images that a run compares by their pixels; COCO's would delay it by minutes


def check_scored_splits(
    info: DatasetInfo, training_files: Sequence[Path], seen: SeenImages, is_thorough: bool = False
) -> None:
    """Add the caveats of each split but the training one. `seen` are the images of earlier runs."""
    for summary in info.summaries:
        if summary.split.name != "train":
            _check_leaks(info, summary, training_files, seen, math.inf if is_thorough else MOST_COMPARED)
            _check_classes(info, summary)


def _check_leaks(
    info: DatasetInfo,
    summary: Summary,
    training_files: Sequence[Path],
    seen: SeenImages,
    most_compared: float,
) -> None:
    files = summary.files
    name = summary.split.name
    copies = _exact_copies(files, training_files)
    of_all = f"{{}} of the {amount(len(files), info.image_of(summary))}"
    # Validating on exactly the training set is deliberate, as in a test of overfitting.
    is_meant = len(copies) == len(files) == len(training_files)
    are_most = 2 * len(copies) > len(files)
    if name == "val" and are_most and not is_meant and not summary.split.part:
        what = f"{of_all} [is also a training image|are also training images], which flatters the score"
        info.remarks.faults += [
            f"{line} Remove them from one split." for line in counted(what, _names(copies))
        ]
        return
    copies |= {path for path in files if path in seen}
    info.remarks.caveats += counted(
        f"{of_all} [is also a training image|are also training images], which flatters the score",
        _names(copies),
    )
    others = [path for path in files if path not in copies]
    if others and training_files and len(others) + len(training_files) <= most_compared:
        what = (
            f"{of_all} [is a near-copy|are near-copies] of training images, such as neighbouring frames, "
            "which flatters the score"
        )
        info.remarks.caveats += counted(what, _names(near_copies(others, training_files)))


def _check_classes(info: DatasetInfo, summary: Summary) -> None:
    """Note the classes that a split lacks. One that is in no split at all is only a name in a list."""
    training = [item.counts for item in info.summaries if item.split.name == "train"]
    expected = sum(training, Counter()) if training else info.classes
    absent = [name for name in info.classes if name in expected and not summary.counts[name]]
    what = f"The score says nothing of {{}} class[|es] with no example among the {info.image_of(summary)}s"
    info.remarks.caveats += counted(what, absent)


def _names(files: Collection[Path]) -> list[str]:
    return sorted(path.name for path in files)


def _exact_copies(files: Sequence[Path], originals: Sequence[Path]) -> set[Path]:
    sizes = {os.path.getsize(path) for path in files}
    digests = {digest(path) for path in originals if os.path.getsize(path) in sizes}
    return {path for path in files if digests and digest(path) in digests}


def near_copies(files: Sequence[Path], originals: Sequence[Path]) -> set[Path]:
    thumbnails = Thumbnails([*originals, *files])
    copies: set[Path] = set()
    for link in find_links(thumbnails, start=len(originals), among=len(originals)):
        path = thumbnails.files[link.first]
        if path not in copies and is_certain(link, thumbnails):
            copies.add(path)
    return copies
