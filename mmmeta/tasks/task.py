"""What every task answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.config import Config, ConfigDict
from PIL import Image

from mmmeta.datasets import formats
from mmmeta.datasets.description import Classes, Description, Split
from mmmeta.datasets.images import SUFFIXES
from mmmeta.errors import UserError
from mmmeta.evaluation.analysis.findings import Analysis
from mmmeta.evaluation.tile_merging import Window
from mmmeta.results import Result
from mmmeta.tasks.channels import fit_channels

Shape = tuple[int, int]  # height, width
Axes = dict[str, dict[int, str]]  # each output's dynamic axes
Example = tuple[Path, np.ndarray, Result]  # a file, its BGR pixels and its labels, perhaps shrunk together
OnnxOutputs = Mapping[str, np.ndarray]

PLACE_SIDE = 16


class Sighting(NamedTuple):
    """One labelled thing: an image, an object or a region."""

    label: int
    pixels: np.ndarray
    place: np.ndarray  # a coarse map of where it lies in its image
    colour: np.ndarray  # its mean


@dataclass(frozen=True)
class Request:
    """The data to describe, and what is known of its classes."""

    root: Path
    splits: list[Split]
    names: Sequence[str] = ()  # from --classes
    trained: Mapping[str, Any] = field(default_factory=dict)  # a checkpoint's classes, which must hold
    cfg: Config | None = None  # None where the data is only inspected


class Task(ABC):
    name: str  # also that of its config in configs/auto
    stored_name: str  # in model files
    paper_config: str  # a shipped config for it

    labels: str  # the kind of labels that it learns from
    labels_in_words: str
    other_labels: tuple[str, ...] = ()  # kinds that it can make its own labels from
    dataset_types: tuple[str, ...]  # our type, then the stock ones that it stands in for
    takes_any_dataset = False  # whether --data may replace a data set of any other type

    fill: str | None  # how an image reaches a multiple of 32: "pad", "stretch", or None if all have one size
    rgb_key = "bgr_to_rgb"  # in its preprocessor
    random_tile = ""  # the transform that cuts a training tile; empty if it takes no tiles
    onnx_outputs: Axes
    has_plain_head = False  # one layer, which knows only its own classes; such weights serve as a backbone's
    tta_scales: tuple[float, ...] = (1.0,)  # of the tested size; each view is also flipped

    main_score: str
    headline: str  # how the keys of the main scores end
    full_marks: float = 100
    analysis: type[Analysis]

    counted: str  # what a result's `counts` counts
    has_score_threshold = False
    has_records = True  # False where its pictures hold the whole result
    has_prelabels = False

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    # Choosing the task

    @abstractmethod
    def serves(self, cfg: Config) -> bool:
        """Say whether the config's model is for this task."""

    def suits(self, labels: str, splits: Sequence[Split]) -> bool:
        """Say whether data with this kind of labels calls for this task, when there is no config."""
        return labels == self.labels

    # Its data

    def find_splits(self, place: Path, chosen: str | None = None) -> list[Split]:
        """Return the splits in a folder or file that this task can learn from, if there are any."""
        for labels in (self.labels, *self.other_labels):
            fit = formats.find(place, labels, chosen)
            if fit:
                return fit[1]
        return []

    @abstractmethod
    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        """Return a data set's images and labels, or None if only its framework can read them."""

    @abstractmethod
    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None: ...

    @abstractmethod
    def describe(self, request: Request) -> Description: ...

    @abstractmethod
    def image_files(self, split: Split) -> list[Path]: ...

    @abstractmethod
    def examples(self, split: Split, description: Description, count: int) -> Iterator[Example]: ...

    @abstractmethod
    def sightings(self, pixels: np.ndarray, truth: Any) -> Iterator[Sighting]: ...

    @abstractmethod
    def fit_metrics(
        self, metrics: list[ConfigDict], splits: list[Split | None], description: Description
    ) -> None:
        """Fit the nodes of one evaluator's config to its data sets' splits."""

    # Its models and their input

    @abstractmethod
    def sized_side(self, size: tuple[int, int]) -> int:
        """Return the side of an image that --size sets."""

    @abstractmethod
    def set_size(self, cfg: Config, size: int) -> None: ...

    def is_whole_model(self, tensor_names: Iterable[str]) -> bool:
        """Say whether weights are surely for this task, though their heads are not the config's."""
        return False

    def fit_heads(self, model: ConfigDict, old_channels: list[int], new_channels: list[int]) -> list[str]:
        """Fit any config's neck and heads to its new backbone. Return a few words for each change."""
        return fit_channels(model, old_channels, new_channels)

    @abstractmethod
    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        """Return the learning rate and the weight decay that PoolFormer's authors use for such a model."""

    def fit_trained_model(  # noqa: B027
        self, model: ConfigDict, crop: tuple[int, int], num_classes: int, class_weights: list[float] | None
    ) -> None:
        """Give the model of an earlier run the settings that follow from new data."""

    @abstractmethod
    def usual_shape(self, size: int | None) -> Shape:
        """Return the shape of an ordinary input at this --size."""

    @abstractmethod
    def tested_shape(self, cfg: Config) -> Shape:
        """Return the shape at which such a config's cost is usually stated."""

    @abstractmethod
    def random_sample(self, shape: Shape) -> Any:
        """Return the framework's data sample, with made-up labels."""

    @abstractmethod
    def tta_model(self, max_detections: int) -> dict[str, Any]:
        """Return the config of the model that merges the predictions for an image's views."""

    def require_tiles(self) -> None:
        if not self.random_tile:
            raise UserError(
                f"--tile is for detectors and segmentors. In {self.title}, the whole image counts."
            )

    def merge_tiles(self, results: Iterable[Any], windows: Sequence[Window]) -> Result:
        raise NotImplementedError

    # Its results

    @abstractmethod
    def prediction_in(self, sample: Any, classes: Classes, score_threshold: float = 0.0) -> Result | None: ...

    @abstractmethod
    def truth_in(self, sample: Any, classes: Classes) -> Result | None: ...

    @abstractmethod
    def put_prediction(self, sample: Any, result: Any) -> None:
        """Write a result into the framework's data sample."""

    @abstractmethod
    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Result:
        """Return the result for the image at `index` in the batch, in that image's own pixels."""

    def records(self, result: Any, category_ids: Sequence[int]) -> list[dict[str, Any]]:
        return result.records()

    def picture_names(self, name: Path) -> list[Path]:
        """Return the files that `pictures` go to. The last is the drawn one."""
        return [name if name.suffix.lower() in SUFFIXES else name.with_suffix(".jpg")]

    def pictures(self, result: Any, pixels: np.ndarray) -> Iterator[Image.Image]:
        yield result.draw(pixels)

    def compact(self, result: Any) -> Any:
        """Return the result in a form that is cheap to keep."""
        return result

    def above(self, result: Any, score_threshold: float) -> Any:
        return result

    def once_each(self, result: Any) -> Any:
        """Return the result without second detections of one object under other classes."""
        return result

    def draw_labels(self, truth: Any, pixels: np.ndarray, side: int) -> Image.Image:
        """Draw a training sample that will be shown `side` pixels large."""
        return truth.draw(pixels, with_scores=False)


def evenly_spaced(items: list[Any], count: int) -> list[Any]:
    """Return up to `count` of them, from the whole length of the list."""
    taken = min(count, len(items))
    return [items[place * len(items) // taken] for place in range(taken)]
