"""Hold out a fifth of a data set that has only one split.

Near-copies and neighbouring frames stay on one side, and each class is on both sides where it can be.
The choice follows the files' content, so it repeats, and few images change sides when others are added.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmmeta.datasets.images.identity import digest, sample_digest
from mmmeta.datasets.images.similarity import find_links
from mmmeta.datasets.images.thumbnails import Thumbnails

_HELD_OUT = 0.2
_LARGEST_GROUP = 0.7  # of all images; a larger one leaves too little to train or to validate on
_LARGEST_PIECE = 0.1  # of all images, when such a group is cut
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.\w+\.\w+")
_MOST_ROBOFLOW_COPIES = 12  # more files than this share their first name by chance

Pair = tuple[int, int]


@dataclass(frozen=True)
class _Group:
    members: list[int]
    counts: Counter[str]  # the images that have each class


def choose_held_out(
    files: Sequence[Path],
    classes: Sequence[Collection[str]],
    trained: Collection[Path] = (),
    preferred: Collection[Path] = (),
) -> set[Path]:
    """Return the validation images. `classes` has the classes in each image.

    None of the `trained` images is chosen, so the result may be empty. `preferred` ones come first.
    """
    digests = [(sample_digest(path), digest(path)) for path in files]
    pairs = [*_named_as_copies(files), *((link.first, link.second) for link in find_links(Thumbnails(files)))]

    def choose(largest: int) -> tuple[set[Path], list[list[int]]]:
        groups = _joined(len(files), pairs, largest)
        free = [group for group in groups if not any(files[index] in trained for index in group)]
        free.sort(
            key=lambda group: (not any(files[index] in preferred for index in group), _rank(group, digests))
        )
        return {files[index] for index in _stratified(free, classes)}, groups

    held_out, groups = choose(len(files))
    if held_out and max(map(len, groups)) <= _LARGEST_GROUP * len(files):
        return held_out
    # As with one long video. The check for leaks then says that the score flatters.
    return choose(max(1, int(_LARGEST_PIECE * len(files))))[0]


def _named_as_copies(files: Sequence[Path]) -> Iterator[Pair]:
    """Pair Roboflow's augmented copies by their photo's name, since the pixels may have changed too much."""
    by_photo = defaultdict(list)
    for index, path in enumerate(files):
        match = _ROBOFLOW_COPY.fullmatch(path.name)
        if match:
            by_photo[path.parent, match[1]].append(index)
    for indices in by_photo.values():
        if len(indices) <= _MOST_ROBOFLOW_COPIES:
            yield from ((indices[0], index) for index in indices[1:])


def _joined(count: int, pairs: Sequence[Pair], largest: int) -> list[list[int]]:
    """Join the pairs in their order, but never into a group beyond `largest`."""
    group_of = [[index] for index in range(count)]
    for first, second in pairs:
        small, large = sorted((group_of[first], group_of[second]), key=len)
        if small is not large and len(small) + len(large) <= largest:
            large += small
            for index in small:
                group_of[index] = large
    return [group for index, group in enumerate(group_of) if group[0] == index]


def _rank(group: list[int], digests: Sequence[tuple[str, str]]) -> tuple[bytes, str]:
    """Return a group's turn. Its lowest digest is hashed again, or large groups would come first."""
    of_the_sample, of_the_whole = min(digests[index] for index in group)
    return hashlib.sha256(of_the_sample.encode()).digest(), of_the_whole


def _stratified(ranked: list[list[int]], classes: Sequence[Collection[str]]) -> set[int]:
    """Take groups in their order, for the rarest class first, until each class has its share."""
    totals = Counter(name for names in classes for name in names)
    target = max(1, round(_HELD_OUT * len(classes)))
    groups = [
        _Group(indices, Counter(name for index in indices for name in classes[index])) for indices in ranked
    ]
    by_class = defaultdict(list)
    for group in groups:
        for name in group.counts:
            by_class[name].append(group)
    held_out: set[int] = set()
    taken = Counter[str]()

    def is_free(group: _Group) -> bool:
        """Say whether every class keeps an image to train on without this group."""
        if group.members[0] in held_out or len(held_out) + len(group.members) == len(classes):
            return False
        return all(taken[name] + count < totals[name] for name, count in group.counts.items())

    def take(group: _Group) -> None:
        held_out.update(group.members)
        taken.update(group.counts)

    def fits(group: _Group) -> bool:
        """Say whether it brings the size nearer to the target."""
        return len(held_out) + len(group.members) / 2 < target

    rarest_first = sorted(totals, key=lambda name: (totals[name], name))
    for name in rarest_first:
        free = [] if taken[name] else list(filter(is_free, by_class[name]))
        if free:
            modest = (group for group in free if group.counts[name] <= 2 * _HELD_OUT * totals[name])
            group = next(modest, min(free, key=lambda group: len(group.members)))
            if 2 * (len(held_out) + len(group.members)) <= len(classes):
                take(group)
    for name in rarest_first:
        for group in by_class[name]:
            is_wanted = taken[name] + group.counts[name] / 2 < _HELD_OUT * totals[name]
            if is_wanted and fits(group) and is_free(group):
                take(group)
    for group in groups:
        if fits(group) and is_free(group):
            take(group)
    if not held_out and groups and len(groups[0].members) == 1 and len(classes) > 1:
        take(groups[0])  # every image has a class of its own
    return held_out
