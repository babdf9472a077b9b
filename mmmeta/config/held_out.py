"""Data with one split: choose its validation images, among those that the model has not been trained on."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict

from mmmeta.config.data_paths import split_of
from mmmeta.datasets.description import Description, Split
from mmmeta.datasets.identity import digest, unpacked
from mmmeta.datasets.leaks import MOST_COMPARED, near_copies
from mmmeta.datasets.parts import Part, holding_out, is_chosen, side_of, with_side
from mmmeta.datasets.splitting import choose_held_out
from mmmeta.errors import UserError
from mmmeta.nodes import datasets
from mmmeta.tasks.task import Request, Task
from mmmeta.weights.saved_config import saved_setting


@dataclass(frozen=True)
class History:
    """The images that the weights were trained on."""

    trained: Collection[str] = ()  # their digests
    splits: Sequence[Split] = ()  # where they were then
    part: Part | None = None  # that of the run that is resumed
    is_lost: bool = False  # the weights are an exported model, which says nothing of its images

    @classmethod
    def of(cls, meta: Mapping[str, Any], task: Task, part: Part | None = None) -> "History":
        """`meta` is that of a checkpoint or a model file."""
        digests = unpacked((meta.get("dataset_meta") or {}).get("trained_images", ""))
        loader = saved_setting(meta, "train_dataloader") if digests else None
        splits = [split_of(task, "train", item) for item in datasets(ConfigDict(loader))] if loader else []
        is_lost = "settings_in_file" in meta and not digests
        return cls(digests, list(filter(None, splits)), part, is_lost)

    def files_in(self, task: Task, splits: Sequence[Split]) -> list[Path]:
        """Return the trained images that are still there, where they were or in `splits`."""
        if not 0 < len(self.trained) <= MOST_COMPARED:
            return []
        files: dict[str, Path] = {}
        for split in (*self.splits, *splits):
            with suppress(UserError, OSError):  # nothing needs the earlier data
                files |= {digest(path): path for path in task.image_files(replace(split, part=None))}
        return [path for code, path in files.items() if code in self.trained]

    def with_copies_in(self, task: Task, splits: Sequence[Split]) -> "History":
        """Add the near-copies of trained images, where mmmeta has to choose the images to score."""
        shared = next((replace(split, part=None) for split in splits if split.part), None)
        if shared is None or not self.trained:
            return self
        digests = {path: digest(path) for path in task.image_files(shared)}
        if set(digests.values()).issuperset(self.trained):
            return self  # the originals are all here, and the split keeps their copies with them
        unknown = [path for path in digests if digests[path] not in self.trained]
        originals = self.files_in(task, [shared])
        if not unknown or not originals or len(unknown) + len(originals) > MOST_COMPARED:
            return self
        copies = {digests[path] for path in near_copies(unknown, originals)}
        return replace(self, trained=copies.union(self.trained))


def describe_for_training(task: Task, request: Request, history: History) -> Description:
    shared = next((split for split in request.splits if split.part), None)
    if shared is None:
        return task.describe(request)
    earlier = shared.part if is_chosen(shared.part) else history.part
    whole = replace(shared, name="train", part=None)
    files = task.image_files(whole)
    earlier_files = set(task.image_files(_side(shared, earlier, "val"))) if earlier else set()
    if earlier and 0 < len(earlier_files) < len(files):
        on_the_training_side = {digest(path) for path in files if path not in earlier_files}
        on_the_other = {digest(path) for path in earlier_files} - on_the_training_side
        is_unchanged = on_the_training_side.issubset(history.trained) and on_the_other.isdisjoint(
            history.trained
        )
        if is_unchanged or not history.trained:
            return task.describe(_with_part(request, earlier))

    description = task.describe(replace(request, splits=[whole]))
    if not description.summaries:
        raise UserError(f"{shared.images} is ADE20K, but is not split into training and validation.")
    preferred = {place for place, path in enumerate(files) if path in earlier_files}
    held_out = choose_held_out(files, description.summaries[0].classes_an_image, history.trained, preferred)
    if not held_out and history.trained and len(files) > 1:
        raise UserError(
            f"the weights were trained on the images in {shared.images}, so none is left to validate on. "
            "Add new images, or a val split."
        )
    if not held_out:
        raise UserError(f"{shared.labels} has too few images to hold some out for validation.")
    part = holding_out(shared.name_of(files[place]) for place in held_out)
    return task.describe(_with_part(request, part))


def describe_for_testing(task: Task, request: Request, history: History) -> Description:
    """The validation side has all the images that the model was not trained on."""
    split = request.splits[0]
    if not split.part:
        return task.describe(request)
    whole = replace(split, part=None)
    files = task.image_files(whole)
    trained_names = set(request.trained.get("trained_on", ()))  # format 1 began with a few names
    if not history.trained and trained_names and trained_names <= {path.name for path in files}:
        return task.describe(_with_part(request, "val"))
    new = [path for path in files if not history.trained or digest(path) not in history.trained]
    wants_training_side = side_of(split.part) == "train"
    if is_chosen(split.part) and (wants_training_side or not new):
        return task.describe(request)
    if len(new) == len(files) or (wants_training_side and not new):
        return task.describe(replace(request, splits=[whole]))
    if not new:
        raise UserError(f"the model was trained on every image in {request.root}, so none is left to score.")
    description = task.describe(_with_part(request, holding_out(map(split.name_of, new))))
    if not wants_training_side:
        description.notes.append(f"Left out {len(files) - len(new):,} images that the model was trained on.")
    return description


def _with_part(request: Request, part: Part) -> Request:
    splits = [_side(split, part, side_of(split.part)) for split in request.splits]
    return replace(request, splits=splits)


def _side(split: Split, part: Part, side: str | None) -> Split:
    return replace(split, part=with_side(part, side)) if side else split
