"""From a `Request` to a `DatasetInfo`. Every guess about a data set is made here, or in a reader below."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmmeta.datasets.checks.leaks import MOST_COMPARED, check_scored_splits, near_copies
from mmmeta.datasets.images.decoding import Decoding, range_note, range_of
from mmmeta.datasets.images.identity import digest
from mmmeta.datasets.info import DatasetInfo, Request, Split
from mmmeta.datasets.splitting.choosing import choose_held_out
from mmmeta.datasets.splitting.parts import Part, holding_out, is_chosen, side_of, with_side
from mmmeta.tasks.task_data import TaskData
from mmmeta.utils.errors import UserError
from mmmeta.utils.wording import amount


def read_dataset(data: TaskData, request: Request, earlier: Sequence[Split] = ()) -> DatasetInfo:
    """Read the splits for training or for a test. `earlier` is where the weights' training images were."""
    if request.is_the_models_data:
        splits = [replace(split, origin=request.known.origin) for split in request.splits]
        request = replace(request, splits=splits)
    if request.splits[0].name == "train":
        info = _for_training(data, request, earlier)
        training_files = info.training_files()
    else:
        info = _for_testing(data, request)
        training_files = _seen_files(data, request, [*earlier, *request.others])
    check_scored_splits(info, training_files, request.seen, request.is_thorough)
    if request.seen.is_lost and any(split.part for split in request.splits):
        info.remarks.caveats.append(
            "An exported model does not say which images it was trained on. If this data has some, the "
            "score flatters; the run's work directory, in place of the file, keeps them out."
        )
    decoding = _decoding(request, info)
    if decoding.range and info.headers.files_16_bit:
        info.remarks.notes.append(range_note(decoding.range))
    root = Path(os.path.abspath(request.root))
    return replace(info, root=root, decoding=decoding, as_stored=_is_labelled_as_stored(data, request, info))


def _decoding(request: Request, info: DatasetInfo) -> Decoding:
    """Return how to decode the images. A trained model keeps its own way, but for a range that is stated."""
    known = request.known
    value_range = request.decoding.range or known.decoding.range
    if value_range is None and not known.classes:
        in_training = set(info.training_files())
        value_range = range_of([path for path in info.headers.files_16_bit if path in in_training])
    return Decoding(request.decoding.bands, value_range, known.decoding.as_shown)


def _is_labelled_as_stored(data: TaskData, request: Request, info: DatasetInfo) -> bool:
    """Say how to turn the photos whose own size cannot tell. All the splits decide that together."""
    if request.is_the_models_data:
        return request.known.as_stored
    headers = info.headers
    if headers.unclear and request.others:
        splits = [replace(split, part=None) for split in (*request.others, *request.splits)]
        with suppress(UserError, OSError):  # a test does not need the other splits
            headers = data.describe(replace(request, splits=splits, needs_masks=())).headers
    return headers.stored > headers.upright


def _for_training(data: TaskData, request: Request, earlier: Sequence[Split]) -> DatasetInfo:
    """Choose the validation images, if the data has none, among those that the weights have not seen."""
    shared = next((split for split in request.splits if split.part), None)
    if shared is None:
        return data.describe(request)
    whole = replace(shared, name="train", part=None)
    files = data.image_files(whole)
    seen = request.seen
    part = shared.part if is_chosen(shared.part) else None
    if part is None and request.known.classes and earlier:  # a resumed run
        part = earlier[0].part
    held_out = set(data.image_files(_side(shared, part, "val"))) if part else set()
    if part and 0 < len(held_out) < len(files) and (not seen or _is_unchanged(files, held_out, request)):
        return data.describe(_with_part(request, part))

    info = data.describe(replace(request, splits=[whole]))
    if not info.summaries:
        raise UserError(f"{shared.images} is ADE20K, but is not split into training and validation.")
    classes = info.summaries[0].classes_an_image
    trained = {path for path in files if path in seen}
    copies = _copies_of_seen_files(data, request, files, earlier) if len(trained) < len(seen) else set()
    chosen = choose_held_out(files, classes, trained | copies, held_out)
    if not chosen and copies:  # as from a fixed camera. The check for leaks then says that the score flatters
        chosen = choose_held_out(files, classes, trained, held_out)
    if not chosen and trained:
        raise UserError(
            f"the weights were trained on the images in {shared.images}, so none is left to validate on. "
            "Add new images, or a val split."
        )
    if not chosen:
        raise UserError(f"{shared.labels} has too few images to hold some out for validation.")
    return data.describe(_with_part(request, holding_out(map(shared.name_of, chosen))))


def _is_unchanged(files: Sequence[Path], held_out: set[Path], request: Request) -> bool:
    """Say whether the weights have seen all of the training side, and nothing that is only on the other."""
    training = [path for path in files if path not in held_out]
    in_training = set(map(digest, training))
    has_leaked = any(path in request.seen and digest(path) not in in_training for path in held_out)
    return not has_leaked and all(path in request.seen for path in training)


def _for_testing(data: TaskData, request: Request) -> DatasetInfo:
    """Take all the images that the model was not trained on, if the data has no split of its own."""
    split = request.splits[0]
    if not split.part:
        return data.describe(request)
    whole = replace(split, part=None)
    files = data.image_files(whole)
    seen = request.seen
    if not seen and seen.some_names and seen.some_names <= {path.name for path in files}:
        return data.describe(_with_part(request, "val"))
    new = [path for path in files if path not in seen]
    wants_training_side = side_of(split.part) == "train"
    if is_chosen(split.part) and (wants_training_side or not new):
        return data.describe(request)
    if len(new) == len(files) or (wants_training_side and not new):
        return data.describe(replace(request, splits=[whole]))
    if not new:
        raise UserError(f"the model was trained on every image in {request.root}, so none is left to score.")
    info = data.describe(_with_part(request, holding_out(map(split.name_of, new))))
    if not wants_training_side:
        left_out = amount(len(files) - len(new), "image")
        info.remarks.notes.append(f"Left out {left_out} that the model was trained on.")
    return info


def _seen_files(data: TaskData, request: Request, splits: Sequence[Split]) -> list[Path]:
    """Return the weights' training images that these splits still have."""
    files: dict[str, Path] = {}
    for split in splits if 0 < len(request.seen) <= MOST_COMPARED else ():
        with suppress(UserError, OSError):  # nothing needs the earlier data
            present = data.image_files(replace(split, part=None))
            files |= {digest(path): path for path in present if path in request.seen}
    return list(files.values())


def _copies_of_seen_files(
    data: TaskData, request: Request, files: Sequence[Path], earlier: Sequence[Split]
) -> set[Path]:
    unknown = [path for path in files if path not in request.seen]
    originals = _seen_files(data, request, earlier)
    if not unknown or not originals or len(unknown) + len(originals) > MOST_COMPARED:
        return set()
    return near_copies(unknown, originals)


def _with_part(request: Request, part: Part) -> Request:
    return replace(request, splits=[_side(split, part, side_of(split.part)) for split in request.splits])


def _side(split: Split, part: Part, side: str | None) -> Split:
    return replace(split, part=with_side(part, side)) if side else split
