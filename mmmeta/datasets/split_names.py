"""The names that people give to splits: train, training_set, seg_train, TestData, val2017, dev."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

_USUAL = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_USUAL |= {"val": "val", "valid": "val", "validation": "val"}
# Each of these stands for the first of its splits that no other name has taken.
_RARER = {"dev": ("val",), "eval": ("val", "test"), "evaluation": ("val", "test"), "holdout": ("test",)}
_FILLER = "sets?|data|datasets?|splits?|seg|images?|imgs?|dir|folder|files|samples|photos|pics"
_SPLIT_WORD = "|".join(sorted([*_USUAL, *_RARER], key=len, reverse=True))
_JOINED = re.compile(rf"({_FILLER})?({_SPLIT_WORD})({_FILLER})?")


def words_in(name: str) -> list[str]:
    """Split `trainingset` and `TrainImages` as well as `train_set`. Numbers are words too."""
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()):
        joined = _JOINED.fullmatch(word)
        words += filter(None, joined.groups()) if joined else [word]
    return words


def split_named(name: str) -> str | None:
    """Return the split that any word of the name stands for. This is for label files and their folders."""
    words = words_in(name)
    usual = [_USUAL[word] for word in words if word in _USUAL]
    rarer = [_RARER[word][0] for word in words if word in _RARER]
    return next((split for split in ("train", "val", "test") if split in (usual or rarer)), None)


def whole_split_name(name: str) -> str | None:
    return splits_among([name]).get(name)


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Return the split of each name that is one, among folders or files that lie side by side.

    Other words must be fillers such as "set", or be shared with another split's name, as in `chest_train`
    beside `chest_test`. So a class may be called "bullet train".
    """
    parsed = {}
    for name in names:
        words = [word for word in words_in(name) if not word.isdecimal()]
        split_words = [word for word in words if word in _USUAL or word in _RARER]
        if len(split_words) == 1:
            parsed[name] = (split_words[0], [word for word in words if word != split_words[0]])
    by_rank: dict[tuple[int, int], list[str]] = {}
    for name, (word, rest) in parsed.items():
        is_filled = all(re.fullmatch(_FILLER, other) for other in rest)
        if is_filled or any(rest == others and word != other for other, others in parsed.values()):
            rarity = 1 + list(_RARER).index(word) if word in _RARER else 0
            by_rank.setdefault((rarity, bool(rest) + (not is_filled)), []).append(name)
    splits: dict[str, str] = {}
    for rank in sorted(by_rank):  # the plainest name for a split wins
        taken = set(splits.values())
        for name in by_rank[rank]:
            word = parsed[name][0]
            free = [split for split in _RARER.get(word) or [_USUAL[word]] if split not in taken]
            if free:
                splits[name] = free[0]
    return splits


def split_on_the_way(path: Path | str, root: Path) -> str | None:
    """Return the split of the first folder that names one, from `root` down to a file."""
    parent = str(root)
    for name in os.path.relpath(path, root).split(os.sep)[:-1]:
        if name == os.pardir:
            return None
        split = _splits_in(parent, os.stat(parent).st_mtime_ns).get(name) if split_named(name) else None
        if split:
            return split
        parent = os.path.join(parent, name)
    return None


@lru_cache(maxsize=64)
def _splits_in(folder: str, changed_at: int) -> dict[str, str]:
    with os.scandir(folder) as listing:
        return splits_among(entry.name for entry in listing if entry.is_dir())


def in_subset(files: Iterable[str], root: Path, subset: str) -> list[str]:
    """Return a subset's files. None means those in no split, or else all, as a stored run merged them."""
    splits = {file: split_on_the_way(file, root) or "" for file in files}
    chosen = [file for file, split in splits.items() if split == subset]
    return chosen if chosen or subset else list(splits)
