"""Keep what an evaluation gave: its scores, what the analysis needs, and a few predictions."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from PIL import Image, ImageOps

from mmmeta.config.data_paths import split_of
from mmmeta.config.detections import score_cap
from mmmeta.config.tiling import tiling_of
from mmmeta.data.decoding import Reading, read_labelled
from mmmeta.data.description import IMAGES, OBJECTS, PIXELS
from mmmeta.hosts.images import reading_in
from mmmeta.hosts.nodes import datasets
from mmmeta.log import note
from mmmeta.report.classes import ClassAnalysis
from mmmeta.report.findings import Analysis
from mmmeta.report.objects import ObjectAnalysis
from mmmeta.report.pixels import PixelAnalysis
from mmmeta.results import Detections, Result, Segmentation
from mmmeta.tasks.task import Task

_IMAGES_SHOWN, _SHOWN_SIDE = 6, 640
_ANALYSES = {OBJECTS: ObjectAnalysis, PIXELS: PixelAnalysis, IMAGES: ClassAnalysis}


@contextmanager
def optional(what: str) -> Iterator[None]:
    """Nothing that is only there to be looked at may cost a run its result."""
    try:
        yield
    except Exception as error:
        MMLogger.get_current_instance().info(traceback.format_exc())
        note(
            f"The scores stand, but {what} failed: {type(error).__name__}: {error}. "
            "The log has the traceback."
        )


class Collector(Hook):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.metrics: dict[str, Any] | None = None
        self.data: dict[str, Any] = {}  # what was scored
        self.classes: tuple[str, ...] = ()
        self.per_class: dict[str, list[float]] = {}
        self.by_epoch = False
        self.analysis: Analysis | None = None
        self.shown: list[tuple[Path, tuple[int, int], Result, Result]] = []

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        if mode != "train":
            self.loop = runner.val_loop if mode == "val" else runner.test_loop
            self.classes = tuple((self.loop.evaluator.dataset_meta or {}).get("classes") or ())
            self.shown, self.analysis = (
                [],
                _ANALYSES[self.task.labels](self.classes) if self.classes else None,
            )
            self.by_epoch = "max_epochs" in (runner.cfg.get("train_cfg") or {})
            first = datasets(runner.cfg[f"{mode}_dataloader"])[0]
            split = split_of(self.task, mode, first)
            labels = (
                split.labels if split else Path(first.get("data_root") or "", first.get("ann_file") or "")
            )
            self.data = {"labels": str(labels.absolute()), "images": len(self.loop.dataloader.dataset)}
            self.data |= {"subset": split.subset} if split and split.subset else {}
            self.data |= {"max_detections": cap} if (cap := score_cap(runner.cfg)) else {}
            self.data |= {"tile": tiling.tile} if (tiling := tiling_of(runner.cfg)) else {}

    def _after_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = "train"
    ) -> None:
        if mode == "train" or (analysis := self.analysis) is None:
            return
        self.analysis = None  # so it stays after a failure
        with optional("the analysis of errors"):
            for sample in (sample for sample in outputs if getattr(sample, "img_path", None)):
                analysis.observe(sample)
            is_due = batch_idx % max(1, len(self.loop.dataloader) // _IMAGES_SHOWN) == 0
            if is_due and is_main_process() and len(self.shown) < _IMAGES_SHOWN:
                self._keep(outputs[0])
            self.analysis = analysis

    def _keep(self, sample: Any) -> None:
        truth, found = (
            self.task.truth_in(sample, self.classes),
            self.task.prediction_in(sample, self.classes, 0.0),
        )
        path = Path(getattr(sample, "img_path", None) or "")
        if truth is not None and found is not None and path.is_file():
            self.shown.append((path, tuple(sample.ori_shape[1::-1]), _compact(truth), _compact(found)))

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self.metrics = metrics
        for metric in self.loop.evaluator.metrics:
            self.per_class |= getattr(metric, "per_class", {})
        parts = all_gather_object(self.analysis and self.analysis.seen)
        if self.analysis is None or None in parts:
            self.analysis = None
        else:
            self.analysis.seen = {image: seen for part in parts for image, seen in part.items()}

    after_test_epoch = after_val_epoch

    def read(self, path: Path, size: tuple[int, int] | None) -> np.ndarray:
        """RGB, the way up that it was labelled."""
        as_stored = getattr(self.loop.dataloader.dataset, "as_stored", False)
        reading = Reading(range=reading_in(self.loop.evaluator.dataset_meta or {}).range)
        return read_labelled(path, size, as_stored, reading)[..., ::-1]

    def pictures(self, threshold: float) -> Iterator[tuple[Image.Image, str]]:
        for path, size, truth, found in self.shown:
            pixels, caption = self.read(path, size), "predicted"
            if isinstance(found, Detections):
                found, caption = (
                    found.filter(min_score=threshold),
                    f"predicted, with a score of {threshold:g} or more",
                )
            yield (
                ImageOps.contain(truth.draw(pixels, with_scores=False), (_SHOWN_SIDE,) * 2),
                f"truth: {path.name}",
            )
            yield ImageOps.contain(found.draw(pixels), (_SHOWN_SIDE,) * 2), caption


def _compact(result: Result) -> Result:
    return (
        Segmentation(result.labels.astype(np.uint8), result.classes)
        if isinstance(result, Segmentation)
        else result
    )
