"""From a `Request` to a `DatasetInfo`. Every guess about a data set is made here, or in a reader below."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmmeta.datasets import formats
from mmmeta.datasets.checks.leaks import check_scored_splits
from mmmeta.datasets.checks.prelabels import check_prelabels
from mmmeta.datasets.images.decoding import Decoding, range_note, range_of
from mmmeta.datasets.info import OBJECTS, DatasetInfo, Request, Split, root_of
from mmmeta.datasets.sources import join_readings
from mmmeta.tasks.scored_images import (
    read_for_testing,
    read_for_training,
    seen_files,
    with_one_validation,
    with_something_to_score,
)
from mmmeta.tasks.task_data import TaskData
from mmmeta.utils.errors import UserError


def read_dataset(data: TaskData, request: Request, earlier: Sequence[Split] = ()) -> DatasetInfo:
    """Read the splits for training or for a test. `earlier` is where the weights' training images were."""
    earlier = [member for split in earlier for member in split.members]
    if request.splits[0].of_each_source:
        requests = _request_for_each_source(data, request, earlier)
        readings = {source: _read_source(data, each, earlier) for source, each in requests.items()}
        info = join_readings(readings, request, data.labels)
    else:
        info = _read_source(data, request, earlier)
    if request.is_for_training:
        training_files = info.training_files()
    else:
        others = [member for split in request.others for member in split.members]
        training_files = seen_files(data, request, [*earlier, *others])
    check_scored_splits(info, training_files, request.seen, request.is_thorough)
    if request.seen.is_lost and any(member.part for split in request.splits for member in split.members):
        info.remarks.caveats.append(
            "An exported model does not say which images it was trained on. If this data has some, the "
            "score flatters; the run's work directory, in place of the file, keeps them out."
        )
    decoding = _decoding(request, info)
    if decoding.range and info.headers.files_16_bit:
        info.remarks.notes.append(range_note(decoding.range))
    return replace(info, root=Path(os.path.abspath(request.root)), decoding=decoding)


def _read_source(data: TaskData, request: Request, earlier: Sequence[Split]) -> DatasetInfo:
    request = _with_saved_facts(request, earlier)
    info = (
        read_for_training(data, request, earlier)
        if request.is_for_training
        else read_for_testing(data, request)
    )
    check_prelabels(info, data.labels, is_new_run=request.is_for_training and not request.known.classes)
    return replace(info, as_stored=_is_labelled_as_stored(data, request, info))


def _with_saved_facts(request: Request, earlier: Sequence[Split]) -> Request:
    """Return the request with what the model's run decided of these very files, if it read them."""
    root = Path(os.path.abspath(request.root))
    saved = next(
        (split for split in earlier if split.source and root_of(split.source) == request.root.absolute()),
        None,
    )
    if saved and request.known.classes:
        request = replace(
            request, known=replace(request.known, root=root, origin=saved.origin, codes=saved.codes)
        )
    if not request.is_the_models_data:
        return request
    return replace(request, splits=[replace(split, origin=request.known.origin) for split in request.splits])


def _request_for_each_source(
    data: TaskData, request: Request, earlier: Sequence[Split]
) -> dict[Path, Request]:
    by_source: dict[Path, list[Split]] = {}
    for split in request.splits:
        for member in split.members:
            assert member.source
            by_source.setdefault(member.source, []).append(member)
    if request.is_for_training:
        by_source = with_one_validation(data, by_source, request.seen, earlier)
    else:
        by_source = with_something_to_score(data, by_source, request.seen)

    others = [member for split in request.others for member in split.members]
    requests = {}
    for source, splits in by_source.items():
        has_objects = formats.format_of(splits[0], data.labels).labels == OBJECTS
        requests[source] = replace(
            request,
            root=root_of(source),
            splits=splits,
            others=[split for split in others if split.source == source],
            names=() if has_objects else request.names,  # objects are chosen once they are joined
            is_thorough=True,  # so no source is left to its framework's own data set
        )
    return requests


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
