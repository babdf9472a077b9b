"""The record that each task fills in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict
from PIL import Image

from mmmeta.data.description import Classes, Description, Split
from mmmeta.data.images import SUFFIXES
from mmmeta.results import Result
from mmmeta.tasks.seams import Window

Shape = tuple[int, int]  # height, width
Axes = dict[str, dict[int, str]]  # each output's dynamic axes
Example = tuple[Path, np.ndarray, Result]  # a file, its BGR pixels and its labels, perhaps shrunk together


@dataclass(frozen=True)
class Request:
    """The data to describe, and what is known of its classes."""

    root: Path
    splits: list[Split]
    names: Sequence[str] = ()  # from --classes
    trained: Mapping[str, Any] = field(default_factory=dict)  # a checkpoint's classes, which must hold
    cfg: Config | None = None  # None where the data is only inspected


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str  # model files state it
    base_config: str  # the shipped one that a run with no config starts from
    serves: Callable[[Config], bool]

    # Its labels
    labels: str
    also_reads: tuple[str, ...] = ()  # other kinds of labels, which it makes its own from
    example_config: str  # for messages
    datasets: tuple[str, ...]  # our type, then the stock ones that it stands in for
    takes_any_dataset: bool = False  # whether --data may replace a data set of any other type
    paths: Callable[[ConfigDict], tuple[str, str] | None]  # a data set's images and labels, if we read them
    point_at: Callable[[ConfigDict, str, str], None]
    describe: Callable[[Request], Description]
    examples: Callable[[Split, Description, int], Iterable[Example]]

    # Its models and their input
    crops: bool = False  # it trains on square crops, and --size is the shorter side in tests
    one_size: bool = False  # all images are cut to one size, so batches need no padding
    rgb_key: str = "bgr_to_rgb"  # in its preprocessor
    fit_head: Callable[[ConfigDict, str], list[str]] | None = None  # to a backbone, if channels are not all
    usual_shape: Callable[[int | None], Shape]  # at a --size
    random_sample: Callable[[Shape], Any]  # the host's data sample, with made-up labels

    # Its metric
    fit_metric: Callable[[ConfigDict, Split | None, Description], None]
    headline: str  # how the main scores' keys end
    main_score: str
    full_marks: float = 100

    # Its results
    prediction_in: Callable[[Any, Classes, float], Result | None]
    truth_in: Callable[[Any, Classes], Result | None]
    put_prediction: Callable[[Any, Any], None]  # a result, into the host's data sample
    counted: str  # by a result's `counts`
    picture_names: Callable[[Path], list[Path]] = lambda name: [
        name if name.suffix.lower() in SUFFIXES else name.with_suffix(".jpg")
    ]
    pictures: Callable[[Any, np.ndarray], Iterable[Image.Image]] = lambda result, pixels: map(
        result.draw, [pixels]
    )
    records: Callable[[Any, Sequence[int]], list[dict[str, Any]]] | None = None  # if pictures do not say all
    join_tiles: Callable[[Iterable[Any], Sequence[Window]], Result] | None = None
    random_tile: str = ""  # the transform that cuts one
    onnx_outputs: Axes = field(default_factory=dict)
    onnx_fill: str = "pad"  # how an input reaches a multiple of 32


def spread(items: list[Any], count: int) -> list[Any]:
    return items[:: max(1, len(items) // count)][:count]
