"""The few facts about a training set that a plan depends on."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

import cv2
import numpy as np

from mmmeta.auto.flips import HORIZONTAL, VERTICAL, changes_a_label, has_a_top
from mmmeta.datasets.images.image_files import header
from mmmeta.datasets.info import DatasetInfo, Summary
from mmmeta.tasks import Task
from mmmeta.tasks.task_data import LabelledRegion, evenly_spaced
from mmmeta.utils.errors import UserError

_SIZES_SAMPLED = 50
_FLIPS_SAMPLED = 300  # images
_IMAGES_A_CLASS = 24
_FEWEST_A_CLASS = 10
_MOST_SAMPLED = 3000
_REGIONS_A_CLASS = 80


@dataclass(frozen=True)
class ObjectSizes:
    """Each is the side of a square with an object's area, as a share of its image's longer side."""

    smallest: float  # the 2nd percentile
    small: float  # the 5th
    quartile: float  # the 25th
    large: float  # the 98th
    largest: float


@dataclass(frozen=True)
class Flips:
    """What the data says against mirroring it."""

    has_left_and_right: bool = False  # mirrored, one class looks like another
    has_up_and_down: bool = False  # upside down, one class looks like another
    has_a_top: bool = True


@dataclass(frozen=True)
class DataStatistics:
    images: int
    class_counts: tuple[int, ...] = ()  # objects, pixels or images of each class; empty if not counted
    num_classes: int = 0
    side: float = 512  # the usual image's, on the side that --size sets for the task
    shape: tuple[float, float] = (1.0, 1.0)  # its width and height, as shares of its longer side
    objects: ObjectSizes | None = None
    flips: Flips = Flips()
    earlier_flips: tuple[str, ...] | None = None  # those of the run that this one goes on from
    scored_images: int = 0


def measure(info: DatasetInfo, task: Task, checks_flips: bool) -> DataStatistics:
    """Measure the training split, which must come first. Only checking the flips decodes images."""
    train = info.summaries[0]
    sizes = train.sizes or [header(path).size for path in evenly_spaced(train.files, _SIZES_SAMPLED)]
    width_share = median(width / max(width, height) for width, height in sizes)
    height_share = median(height / max(width, height) for width, height in sizes)
    return DataStatistics(
        images=len(train.files),
        class_counts=tuple(train.counts[name] for name in info.classes),
        num_classes=len(info.classes),
        scored_images=sum(len(summary.files) for summary in info.summaries[1:]),
        side=median(map(task.config.sized_side, sizes)),
        shape=(width_share, height_share),
        objects=_object_sizes(train.object_shares),
        flips=_measure_flips(info, task) if checks_flips else Flips(),
        earlier_flips=info.flips,
    )


def _object_sizes(shares: list[float]) -> ObjectSizes | None:
    if not shares:
        return None
    smallest = quantiles(shares * 2, n=50, method="inclusive")[0]  # doubled, since it needs two values
    small, quartile, large = np.quantile(shares, [0.05, 0.25, 0.98]).tolist()
    return ObjectSizes(smallest, small, quartile, large, max(shares))


def _files_for_flips(train: Summary) -> set[Path]:
    """Return images from all over the data, and enough of each class, however many classes there are."""
    by_class: dict[str, list[Path]] = {}
    for path, names in zip(train.files, train.classes_an_image, strict=True):
        for name in names:
            by_class.setdefault(name, []).append(path)
    each = min(_IMAGES_A_CLASS, max(_FEWEST_A_CLASS, _MOST_SAMPLED // max(len(by_class), 1)))
    files = set(evenly_spaced(train.files, _FLIPS_SAMPLED))
    for of_the_class in by_class.values():
        if len(files.intersection(of_the_class)) < each:
            files.update(evenly_spaced(of_the_class, each))
    return files


def _measure_flips(info: DatasetInfo, task: Task) -> Flips:
    split = info.summaries[0].split
    images = []
    by_class: dict[int, list[LabelledRegion]] = {}
    with suppress(UserError):  # the loader names a damaged image
        for _, pixels, truth in task.data.examples(split, info, _files_for_flips(info.summaries[0])):
            images.append(cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_AREA))
            # Objects in one image share its light and its place, so they are no independent evidence.
            in_this_image = Counter[int]()
            for region in task.data.regions(pixels, truth):
                in_this_image[region.label] += 1
                seen = by_class.setdefault(region.label, [])
                if in_this_image[region.label] <= 2 and len(seen) < _REGIONS_A_CLASS:
                    seen.append(
                        region._replace(
                            pixels=cv2.resize(region.pixels, (64, 64), interpolation=cv2.INTER_AREA)
                        )
                    )
    regions = [region for seen in by_class.values() for region in seen]
    return Flips(
        changes_a_label(regions, (HORIZONTAL,)),
        # The two flips together make a half turn, which takes a 6 to a 9.
        changes_a_label(regions, (VERTICAL,)) or changes_a_label(regions, (VERTICAL, HORIZONTAL)),
        has_a_top(evenly_spaced(images, _FLIPS_SAMPLED)),
    )
