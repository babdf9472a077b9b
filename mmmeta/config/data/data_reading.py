"""Read the data that a config names."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmmeta.config.checks.model_checks import require_class_list
from mmmeta.config.data.data_flags import existing_data
from mmmeta.config.data.data_paths import require_data, splits_of
from mmmeta.config.data.input_bands import bands_of
from mmmeta.config.files.trained import Trained
from mmmeta.datasets.checks.accounting import account_for_images
from mmmeta.datasets.images.decoding import Decoding
from mmmeta.datasets.info import OBJECTS, DatasetInfo, Request
from mmmeta.datasets.transforms.image_loading import decoding_in
from mmmeta.flags import Flags
from mmmeta.tasks import Task, task_of
from mmmeta.tasks.dataset_reading import read_dataset
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import every_dataset, type_of


def read_data(
    cfg: Config,
    splits: tuple[str, ...],
    flags: Flags,
    trained: Trained,
    is_new: bool = False,
    is_searched: bool = False,
) -> DatasetInfo:
    """Read the splits that a command uses, and refuse what would fail late or score wrongly.

    `trained` tells of the weights. A run that `is_new` decides every fact afresh, and asks where in doubt.
    """
    require_data(cfg, splits)
    require_class_list(cfg)
    task = task_of(cfg)
    used = every_dataset(cfg, splits)
    first = used[0][1]
    ours = splits_of(task, used)
    if len(ours) < len(used):
        if flags.classes or flags.range:
            flag = "--classes" if flags.classes else "--range"
            raise UserError(f"{flag} cannot be applied to a {type_of(first)}; set that in the config.")
        return DatasetInfo()

    known = DatasetInfo() if is_new else trained.info
    in_config = decoding_in(first.get("metainfo") or {}).range
    bands = flags.cfg_options.get("model.backbone.in_channels", bands_of(cfg))
    request = Request(
        root=Path(first.get("data_root") or "."),
        splits=ours,
        others=splits_of(task, every_dataset(cfg, ("train", "val"))) if "train" not in splits else (),
        names=_chosen_classes(task, first, flags, known),
        known=known,
        seen=trained.seen,
        needs_masks=[name for name in splits if task.config.needs_masks(cfg, name)],
        decoding=Decoding(bands, flags.range or known.decoding.range or in_config),
    )
    earlier = splits_of(task, [("train", dataset) for dataset in trained.datasets])
    info = read_dataset(task.data, request, earlier)
    is_a_guess = is_searched and not flags.format  # a config's own files, and a named format, are none
    account_for_images(
        info, existing_data(flags.data), [*ours, *request.others], task.data.labels, is_a_guess
    )
    problems = [*info.remarks.faults, *(dict.fromkeys(info.remarks.questions) if is_new else ())]
    if problems:
        raise UserError(" ".join(problems))
    return info


def _chosen_classes(task: Task, dataset: ConfigDict, flags: Flags, known: DatasetInfo) -> Sequence[str]:
    """Return the classes of --classes, or the objects that a config chose. A saved model keeps its own."""
    if task.data.labels != OBJECTS:
        return flags.classes
    metainfo = dataset.get("metainfo") or {}
    is_saved = "category_ids" in metainfo or (
        "classes" in metainfo and str(dataset.type).startswith("mmmeta.")
    )
    if is_saved and known.classes:
        return ()
    # The classes in a saved config came from its data, unless some were left out by choice.
    return flags.classes or (metainfo.get("classes", ()) if not is_saved or metainfo.get("left_out") else ())


def fingerprint(info: DatasetInfo) -> int:
    """Return a number that changes when images or labels come or go."""
    parts = []
    for summary in info.summaries:
        names = sorted(path.name for path in summary.files)
        parts.append((names, sorted(summary.counts.items())))
    return zlib.crc32(ascii(parts).encode())
