"""What makes a score look better than the model is: images that it has seen, and classes left unscored."""

import filecmp
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from mmmeta.datasets.description import Description, Summary, counted
from mmmeta.datasets.identity import digest
from mmmeta.datasets.similarity import find_links, is_certain
from mmmeta.datasets.thumbnails import Thumbnails

MOST_COMPARED = 20_000  # images that a run compares by their pixels; COCO's would delay it by minutes

_SAME_DIGEST_TRIED = 8


def check_scored_splits(
    description: Description,
    training_files: Sequence[Path],
    trained: Collection[str] = (),
    most_compared: float = MOST_COMPARED,
) -> None:
    """Add the caveats of each split but the training one. `trained` are the digests of earlier runs."""
    for summary in description.summaries:
        if summary.split.name != "train":
            _check_leaks(description, summary, training_files, trained, most_compared)
            _check_classes(description, summary)


def _check_leaks(
    description: Description,
    summary: Summary,
    training_files: Sequence[Path],
    trained: Collection[str],
    most_compared: float,
) -> None:
    files = summary.files
    name = summary.split.name
    copies = _exact_copies(files, training_files)
    of_all = f"{{}} of the {len(files):,} {name} images"
    # Validating on exactly the training set is deliberate, as in a test of overfitting.
    is_meant = len(copies) == len(files) == len(training_files)
    are_most = 2 * len(copies) > len(files)
    if name == "val" and are_most and not is_meant and not summary.split.part:
        what = f"{of_all} are also training images, which flatters the score"
        description.faults += [
            f"{line} Remove them from one split." for line in counted(what, _names(copies))
        ]
        return
    if trained:
        copies |= {path for path in files if digest(path) in trained}
    description.caveats += counted(
        f"{of_all} are also training images, which flatters the score", _names(copies)
    )
    others = [path for path in files if path not in copies]
    if others and training_files and len(others) + len(training_files) <= most_compared:
        what = (
            f"{of_all} are near-copies of training images, such as neighbouring frames, which flatters "
            "the score"
        )
        description.caveats += counted(what, _names(near_copies(others, training_files)))


def _check_classes(description: Description, summary: Summary) -> None:
    """A class that is in no split at all is only a name in a list."""
    training = [item.counts for item in description.summaries if item.split.name == "train"]
    expected = sum(training, Counter()) if training else description.classes
    absent = [name for name in description.classes if name in expected and not summary.counts[name]]
    what = (
        f"The score says nothing of {{}} classes, which have no example among the {summary.split.name} images"
    )
    description.caveats += counted(what, absent)


def _names(files: Collection[Path]) -> list[str]:
    return sorted(path.name for path in files)


def _exact_copies(files: Sequence[Path], originals: Sequence[Path]) -> set[Path]:
    sizes = {os.path.getsize(path) for path in files}
    by_digest: dict[str, list[Path]] = {}
    for path in originals:
        if os.path.getsize(path) in sizes:
            by_digest.setdefault(digest(path), []).append(path)
    copies = set()
    for path in files if by_digest else ():
        candidates = by_digest.get(digest(path), [])[:_SAME_DIGEST_TRIED]
        if any(filecmp.cmp(path, original, shallow=False) for original in candidates):
            copies.add(path)
    return copies


def near_copies(files: Sequence[Path], originals: Sequence[Path]) -> set[Path]:
    thumbnails = Thumbnails([*originals, *files])
    copies: set[Path] = set()
    for link in find_links(thumbnails, start=len(originals), among=len(originals)):
        path = thumbnails.files[link.first]
        if path not in copies and is_certain(link, thumbnails):
            copies.add(path)
    return copies
