"""Keep an evaluation's scores, and a few predictions beside the truth."""

from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image, ImageOps

from mmmeta.config.data_paths import split_of
from mmmeta.config.detections import score_cap
from mmmeta.data.decoding import Reading, read_labelled
from mmmeta.hosts.images import reading_in
from mmmeta.hosts.nodes import datasets
from mmmeta.tasks.task import Task

_IMAGES_SHOWN = 6
_SCORE_SHOWN = 0.3


class Collector(Hook):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.metrics: dict[str, Any] | None = None
        self.data: dict[str, Any] = {}  # what was scored
        self.classes: tuple[str, ...] = ()
        self.per_class: dict[str, list[float]] = {}
        self.pictures: list[tuple[Image.Image, str]] = []

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        if mode != "train":
            self.loop = runner.val_loop if mode == "val" else runner.test_loop
            self.classes = tuple((self.loop.evaluator.dataset_meta or {}).get("classes") or ())
            self.pictures = []
            first = datasets(runner.cfg[f"{mode}_dataloader"])[0]
            split = split_of(self.task, mode, first)
            labels = (
                split.labels if split else Path(first.get("data_root") or "", first.get("ann_file") or "")
            )
            self.data = {"labels": str(labels.absolute()), "images": len(self.loop.dataloader.dataset)}
            self.data |= {"subset": split.subset} if split and split.subset else {}
            self.data |= {"max_detections": cap} if (cap := score_cap(runner.cfg)) else {}

    def _after_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None, mode: str = "train"
    ) -> None:
        if mode == "train" or not is_main_process() or len(self.pictures) >= 2 * _IMAGES_SHOWN:
            return
        if batch_idx % max(1, len(self.loop.dataloader) // _IMAGES_SHOWN) == 0:
            self.pictures += self._draw(outputs[0])

    def _draw(self, sample: Any) -> list[tuple[Image.Image, str]]:
        truth = self.task.truth_in(sample, self.classes)
        found = self.task.prediction_in(sample, self.classes, _SCORE_SHOWN)
        path = Path(getattr(sample, "img_path", None) or "")
        if truth is None or found is None or not path.is_file():
            return []
        as_stored = getattr(self.loop.dataloader.dataset, "as_stored", False)
        reading = Reading(range=reading_in(self.loop.evaluator.dataset_meta or {}).range)
        pixels = read_labelled(path, tuple(sample.ori_shape[1::-1]), as_stored, reading)[..., ::-1]
        pair = {f"truth: {path.name}": truth.draw(pixels, with_scores=False), "predicted": found.draw(pixels)}
        return [(ImageOps.contain(picture, (640, 640)), caption) for caption, picture in pair.items()]

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self.metrics = metrics
        for metric in self.loop.evaluator.metrics:
            self.per_class |= getattr(metric, "per_class", {})

    after_test_epoch = after_val_epoch
