"""Keep what an evaluation gave: its scores, what the analysis needs, and a few predictions."""

import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from PIL import Image, ImageOps

from mmmeta.config import tta
from mmmeta.config.data.data_paths import split_of
from mmmeta.config.max_detections import scored_max_detections
from mmmeta.config.tiling import tiling_of
from mmmeta.datasets.images.decoding import Decoding, read_labelled
from mmmeta.datasets.info import Split, root_of
from mmmeta.datasets.split_names import split_named
from mmmeta.datasets.splitting.parts import side_of
from mmmeta.datasets.transforms.image_loading import decoding_in
from mmmeta.engine.runner import bare_model
from mmmeta.evaluation.analysis.findings import Analysis
from mmmeta.report.setting import describe_model
from mmmeta.results import Result
from mmmeta.tasks import Task
from mmmeta.utils.log import note
from mmmeta.utils.nodes import datasets

_IMAGES_SHOWN = 6
_SHOWN_SIDE = 640


@contextmanager
def optional(what: str) -> Iterator[None]:
    """Turn a failure into a note: nothing that is only looked at may cost a run its result."""
    try:
        yield
    except Exception as error:
        MMLogger.get_current_instance().info(traceback.format_exc())
        note(
            f"The scores stand, but {what} failed: {type(error).__name__}: {error}. "
            "The log has the traceback."
        )


class Collector(Hook):
    def __init__(self, task: Task, caveats: Sequence[str] = (), threshold: float | None = None) -> None:
        self.task = task
        self.caveats = caveats  # from the checks of the data
        self.threshold = threshold  # at which a test counts a detector's errors; a validation finds the best
        self.metrics: dict[str, Any] | None = None
        self.data: dict[str, Any] = {}  # what was scored
        self.classes: tuple[str, ...] = ()
        self.per_class: dict[str, list[float]] = {}
        self.by_epoch = False
        self.analysis: Analysis | None = None
        self.shown: list[tuple[Path, tuple[int, int], Result, Result]] = []

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        if mode == "train":
            return
        self.loop = runner.val_loop if mode == "val" else runner.test_loop
        self.classes = tuple((self.loop.evaluator.dataset_meta or {}).get("classes") or ())
        self.analysis = self.task.results.analysis(self.classes) if self.classes else None
        self.shown = []
        self.by_epoch = "max_epochs" in (runner.cfg.get("train_cfg") or {})
        self.data = self._describe_data(runner.cfg, mode)
        self.cfg = runner.cfg
        self.mode = mode
        self.model = describe_model(bare_model(runner), runner.cfg)

    def _describe_data(self, cfg: Config, mode: str) -> dict[str, Any]:
        dataset = datasets(cfg[f"{mode}_dataloader"])[0]
        split = split_of(self.task, mode, dataset)
        if split:
            labels = split.labels
        else:
            labels = Path(dataset.get("data_root") or "", dataset.get("ann_file") or "")
        tiling = tiling_of(cfg)
        facts = {
            "labels": str(labels.absolute()),
            "more_labels": [str(member.labels) for member in split.members[1:]] if split else None,
            "split": _name_in_the_data(split, Path(dataset.get("data_root") or "")) if split else None,
            "images": len(self.loop.dataloader.dataset),
            "subset": split.subset if split else None,
            "max_detections": scored_max_detections(cfg),
            "tile": tiling.tile if tiling else None,
            "tta": cfg.get(tta.IS_ON),
        }
        return {name: value for name, value in facts.items() if value}

    def _after_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = "train"
    ) -> None:
        analysis = self.analysis
        if mode == "train" or analysis is None:
            return
        self.analysis = None  # so it stays after a failure
        with optional("the analysis of errors"):
            for sample in outputs:
                if getattr(sample, "img_path", None):
                    analysis.observe(sample)
            is_due = batch_idx % max(1, len(self.loop.dataloader) // _IMAGES_SHOWN) == 0
            if is_due and is_main_process() and len(self.shown) < _IMAGES_SHOWN:
                self._keep(outputs[0])
            self.analysis = analysis

    def _keep(self, sample: Any) -> None:
        truth = self.task.results.truth_in(sample, self.classes)
        prediction = self.task.results.prediction_in(sample, self.classes)
        path = Path(getattr(sample, "img_path", None) or "")
        if truth is not None and prediction is not None and path.is_file():
            size = tuple(sample.ori_shape[1::-1])
            self.shown.append(
                (path, size, self.task.results.compact(truth), self.task.results.compact(prediction))
            )

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self.metrics = metrics
        for metric in self.loop.evaluator.metrics:
            self.per_class |= getattr(metric, "per_class", {})
        parts = all_gather_object(self.analysis and self.analysis.seen)
        if self.analysis is None or None in parts:
            self.analysis = None
        else:
            self.analysis.seen = {image: seen for part in parts for image, seen in part.items()}
            self.per_class |= self.analysis.per_class()

    after_test_epoch = after_val_epoch

    def read(self, path: Path, size: tuple[int, int] | None) -> np.ndarray:
        """Read an image as RGB, the way up that it was labelled."""
        as_stored = getattr(self.loop.dataloader.dataset, "as_stored", False)
        decoding = Decoding(range=decoding_in(self.loop.evaluator.dataset_meta or {}).range)
        return read_labelled(path, size, as_stored, decoding)[..., ::-1]

    def pictures(self, threshold: float) -> Iterator[tuple[Image.Image, str]]:
        caption = "predicted"
        if self.task.results.has_score_threshold:
            caption += f", with a score of {threshold:g} or more"
        bounds = (_SHOWN_SIDE, _SHOWN_SIDE)
        for path, size, truth, prediction in self.shown:
            pixels = self.read(path, size)
            yield ImageOps.contain(truth.draw(pixels, with_scores=False), bounds), f"truth: {path.name}"
            yield (
                ImageOps.contain(self.task.results.above(prediction, threshold).draw(pixels), bounds),
                caption,
            )


def _name_in_the_data(split: Split, root: Path) -> str | None:
    """Return "train", "val" or "test", where the data or its held-out part says which this is."""
    names = set()
    for member in split.members:
        folder = root_of(member.source) if member.source else root
        paths = [os.path.relpath(path, folder) for path in (member.labels, member.images)]
        stated = [side_of(member.part), *map(split_named, [member.subset, *paths])]
        names.add(next(filter(None, stated), None))
    return names.pop() if len(names) == 1 else None
