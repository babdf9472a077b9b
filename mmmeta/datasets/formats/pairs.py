"""Images and label maps under any names. They pair up by name, at one size, and one of each pair is flat."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmmeta.datasets.cache import cached
from mmmeta.datasets.formats.layouts import named_splits
from mmmeta.datasets.images.image_files import READ_SUFFIXES, header, opened, walk_files
from mmmeta.datasets.info import Split, clean_name
from mmmeta.datasets.split_names import split_named, words_in
from mmmeta.utils.errors import UserError

IMAGE_WORDS = {"image", "images", "img", "imgs", "input", "inputs", "photo", "photos", "raw", "rgb", "frames"}
MASK_WORDS = {
    "mask",
    "masks",
    "label",
    "labels",
    "gt",
    "gts",
    "ground",
    "truth",
    "groundtruth",
    "target",
    "targets",
}
MASK_WORDS |= {"annotation", "annotations", "annot", "ann", "segmentation", "segmentations"}

_ROLE_WORDS = IMAGE_WORDS | MASK_WORDS | {"seg", *(suffix[1:] for suffix in READ_SUFFIXES)}
_PAIRS_TRIED = 12
_AGREEMENT = 0.75
_FLAT = 0.8  # the share of a label map's pixels that equal their neighbours
_LEVELS = 8  # grey levels that JPEG's noise stays within

Pair = tuple[str, str]


def find(root: Path) -> list[Split]:
    splits = {_split_of(image, root) for image, _ in _pairs(root)}
    return named_splits({split: (root, root, split or "") for split in splits})


def read(split: Split) -> list[tuple[Path, Path]]:
    """Return each image with its label map."""
    pairs = [
        pair for pair in _pairs(split.labels) if (_split_of(pair[0], split.labels) or "") == split.subset
    ]
    if not pairs:
        raise UserError(f"{split.labels} no longer has images that pair up with label maps.")
    return [(Path(image), Path(label_map)) for image, label_map in pairs]


def pairing_key(stem: str, dropped: Collection[str] = _ROLE_WORDS) -> tuple[str, ...]:
    """Return the key that `001_image` and `001_mask` share."""
    return tuple(word for word in words_in(clean_name(stem)) if word not in dropped)


def _pairs(root: Path) -> list[Pair]:
    return cached((root, "paired files"), lambda: _find_pairs(root))


def _find_pairs(root: Path) -> list[Pair]:
    files = list(walk_files(root, READ_SUFFIXES))
    uses = Counter(word for file in files for word in set(words_in(_stem(file))) if not word.isdecimal())
    affixes = {word for word, count in uses.items() if count > 1 and 3 * count >= len(files)}
    for dropped in (_ROLE_WORDS, _ROLE_WORDS | affixes):
        by_difference = defaultdict(list)
        for pair in _named_alike(files, root, dropped):
            first, second = sorted(pair, key=lambda file: _difference(file, pair))
            by_difference[_difference(first, pair), _difference(second, pair)].append((first, second))
        if 4 * sum(map(len, by_difference.values())) < len(files):
            continue
        pairs = [pair for roles, alike in by_difference.items() for pair in _with_map_second(alike, roles)]
        if pairs and 4 * len(pairs) >= len(files):
            return sorted(pairs)
    return []


def _named_alike(files: Sequence[str], root: Path, dropped: Collection[str]) -> Iterator[Pair]:
    by_name = defaultdict(list)
    splits = {
        folder: _split_of(os.path.join(folder, "file"), root) for folder in set(map(os.path.dirname, files))
    }
    for file in files:
        by_name[splits[os.path.dirname(file)], pairing_key(_stem(file), dropped)].append(file)
    for alike in by_name.values():
        by_folder = defaultdict(list)
        for file in alike:  # numbers may start again in each scene's folder
            by_folder[pairing_key(os.path.dirname(file)) if len(alike) > 2 else ()].append(file)
        yield from ((group[0], group[1]) for group in by_folder.values() if len(group) == 2)


def _difference(file: str, pair: Pair) -> tuple[str, ...]:
    """Return the words of its path that the other file's path lacks."""
    other = pair[1] if file == pair[0] else pair[0]
    return tuple(sorted(Counter(words_in(file)) - Counter(words_in(other))))


def _with_map_second(pairs: list[Pair], roles: tuple[tuple[str, ...], ...]) -> list[Pair]:
    """Put the map second in pairs that all differ alike by name. Return none if they hold no maps."""
    sample = pairs[:: max(1, len(pairs) // _PAIRS_TRIED)][:_PAIRS_TRIED]
    flatness = []
    for pair in sample:
        try:
            sizes = [sorted(header(file).size) for file in pair]
            flatness.append([_flatness(file) if sizes[0] == sizes[1] else (0.0, 0) for file in pair])
        except UserError:  # the checks name a damaged file
            continue
    if not flatness:
        return []
    shares, values = np.moveaxis(np.array(flatness), 2, 0)
    for side in (1, 0):
        other = 1 - side
        is_named = bool(MASK_WORDS & set(roles[side])) and not MASK_WORDS & set(roles[other])
        # Two classes of drawings are both flat, and a class of blank images has no outlines.
        is_plainer = (2 * values[:, side] < values[:, other]) & (values[:, side].max() > 1)
        is_map = (shares[:, side] >= _FLAT) & (is_named | is_plainer)
        if is_map.mean() >= _AGREEMENT:
            return [(pair[other], pair[side]) for pair in pairs]
    return []


def _flatness(file: str) -> tuple[float, int]:
    """Return the share of pixels that equal their neighbour, and the number of distinct values."""
    if header(file).format == "bands":  # a TIFF of numbers, which Pillow may not read
        import tifffile

        pixels = np.atleast_3d(tifffile.imread(file, key=0)).sum(2, dtype=float)
    else:
        with opened(file) as image:
            is_lossy = image.format == "JPEG"
            pixels = np.atleast_3d(np.asarray(image)).sum(2, dtype=float)
        if is_lossy:  # only masks of black and white survive it
            is_extreme = np.minimum(pixels, pixels.max() - pixels) < 3 * _LEVELS
            return float(is_extreme.mean()), len(np.unique(pixels))
    return float((pixels == np.roll(pixels, 1, axis=1)).mean()), len(np.unique(pixels))


def _split_of(file: str, root: Path) -> str | None:
    folders = os.path.relpath(file, root).split(os.sep)[:-1]
    return next(filter(None, map(split_named, folders)), None)


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]
