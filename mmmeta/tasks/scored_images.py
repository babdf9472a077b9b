"""Which images are scored, in data that has no validation split of its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmmeta.datasets.checks.leaks import MOST_COMPARED, near_copies
from mmmeta.datasets.checks.prelabels import unchanged_prelabels
from mmmeta.datasets.images.identity import SeenImages, digest
from mmmeta.datasets.info import DatasetInfo, Request, Split
from mmmeta.datasets.splitting.choosing import choose_held_out
from mmmeta.datasets.splitting.parts import Part, count_held_out, holding_out, is_chosen, side_of, with_side
from mmmeta.tasks.task_data import TaskData
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.wording import amount

BySource = dict[Path, list[Split]]


def with_one_validation(
    data: TaskData, by_source: BySource, seen: SeenImages, earlier: Sequence[Split]
) -> BySource:
    """Send each source that has no validation split wholly to training, but for one if none has any."""
    unsplit = [source for source, splits in by_source.items() if splits[0].part]
    validated = [
        source for source, splits in by_source.items() if any(split.name == "val" for split in splits)
    ]

    def claim_of(source: Path) -> tuple[bool, ...]:
        """Rank a source for holding images out. Earlier scores compare only on the same images."""
        shared = by_source[source][0]
        files = data.image_files(replace(shared, part=None))
        trained = {path for path in files if path in seen}
        prelabelled = unchanged_prelabels(shared, data.labels)
        has_free_images = len(files) > 1 and bool(set(files) - trained - prelabelled)
        was_held_out = bool(trained) and bool(_still_held_out(data, shared, _part_in(earlier), trained))
        return has_free_images, was_held_out, bool(trained), not prelabelled

    if unsplit and set(validated) <= set(unsplit):
        unsplit.remove(max(unsplit, key=claim_of))
    return {
        source: [replace(split, part=None) for split in splits if split.name != "val"]
        if source in unsplit
        else splits
        for source, splits in by_source.items()
    }


def with_something_to_score(data: TaskData, by_source: BySource, seen: SeenImages) -> BySource:
    """Leave out the sources that the model was wholly trained on, unless they are all there is."""

    def was_trained_on(split: Split) -> bool:
        return side_of(split.part) == "val" and all(
            path in seen for path in data.image_files(replace(split, part=None))
        )

    left = {source: splits for source, splits in by_source.items() if not was_trained_on(splits[0])}
    for source in by_source if left else ():
        if source not in left:
            note(f"Left out {source}, since the model was trained on all its images.")
    return left or by_source


def read_for_training(data: TaskData, request: Request, earlier: Sequence[Split]) -> DatasetInfo:
    """Choose the validation images, if the data has none, among those that the weights have not seen."""
    shared = next((split for split in request.splits if split.part), None)
    if shared is None:
        return data.describe(request)
    whole = replace(shared, name="train", part=None)
    files = data.image_files(whole)
    seen = request.seen
    trained = {path for path in files if path in seen}
    part = shared.part if is_chosen(shared.part) else None
    if part is None and (request.known.classes or trained):  # a resumed run, or the next round
        part = _part_in(earlier)
    held_out = set(data.image_files(_side(shared, part, "val"))) if part else set()
    if part and 0 < len(held_out) < len(files) and (not seen or _is_unchanged(files, held_out, request)):
        return data.describe(_with_part(request, part))
    prelabelled = unchanged_prelabels(whole, data.labels)
    kept = _still_held_out(data, shared, part, trained | prelabelled)
    if 0 < len(kept) < len(files):
        return data.describe(_with_part(request, holding_out(map(shared.name_of, kept))))

    info = data.describe(replace(request, splits=[whole]))
    if not info.summaries:
        raise UserError(f"{shared.images} is ADE20K, but is not split into training and validation.")
    classes = info.summaries[0].classes_an_image
    copies = _copies_of_seen_files(data, request, files, earlier) if len(trained) < len(seen) else set()
    # Where nothing else is left, as from a fixed camera, a later check says what is wrong with the score.
    for unlisted, excluded in (
        (set(), trained | prelabelled | copies),
        (prelabelled, trained),
        (set(), trained),
    ):
        listed = {path: names for path, names in zip(files, classes, strict=True) if path not in unlisted}
        chosen = choose_held_out(list(listed), list(listed.values()), excluded, held_out) if listed else set()
        if chosen:
            return data.describe(_with_part(request, holding_out(map(shared.name_of, chosen))))
    if trained:
        raise UserError(
            f"the weights were trained on the images in {shared.images}, so none is left to validate on. "
            "Add new images, or a val split."
        )
    raise UserError(f"{shared.labels} has too few images to hold some out for validation.")


def _part_in(earlier: Sequence[Split]) -> Part | None:
    return next((split.part for split in earlier if split.part), None)


def _still_held_out(data: TaskData, shared: Split, part: Part | None, excluded: set[Path]) -> set[Path]:
    """Return the images that an earlier run held out, if at least half of them can still serve."""
    if not part:
        return set()
    held_out = data.image_files(_side(shared, part, "val"))
    kept = set(held_out) - excluded
    return kept if 2 * len(kept) >= (count_held_out(part) or len(held_out)) else set()


def _is_unchanged(files: Sequence[Path], held_out: set[Path], request: Request) -> bool:
    """Say whether the weights have seen all of the training side, and nothing that is only on the other."""
    training = [path for path in files if path not in held_out]
    in_training = set(map(digest, training))
    has_leaked = any(path in request.seen and digest(path) not in in_training for path in held_out)
    return not has_leaked and all(path in request.seen for path in training)


def read_for_testing(data: TaskData, request: Request) -> DatasetInfo:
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


def seen_files(data: TaskData, request: Request, splits: Sequence[Split]) -> list[Path]:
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
    originals = seen_files(data, request, earlier)
    if not unknown or not originals or len(unknown) + len(originals) > MOST_COMPARED:
        return set()
    return near_copies(unknown, originals)


def _with_part(request: Request, part: Part) -> Request:
    return replace(request, splits=[_side(split, part, side_of(split.part)) for split in request.splits])


def _side(split: Split, part: Part, side: str | None) -> Split:
    return replace(split, part=with_side(part, side)) if side else split
