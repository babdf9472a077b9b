"""Run a model on an image's tiles, in batches, and give the result for the whole image."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from mmmeta.config.tiling import Tiling
from mmmeta.engine.machine.memory import ShrinkingStep
from mmmeta.evaluation.batching import Packed, ShapeBatcher, collate
from mmmeta.evaluation.loop import Step
from mmmeta.evaluation.tile_merging import windows_of
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.tasks import Task

_MULTIPLE = 32
_GREY = 114


class TiledStep:
    """It takes the place of a model's `step`, for images that were not resized."""

    def __init__(self, model: Any, step: Step, task: Task, tiling: Tiling) -> None:
        self.model = model
        self.step = ShrinkingStep(step)
        self.task = task
        self.tiling = tiling

    def __call__(self, batch: dict[str, Any]) -> list[Any]:
        for image, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
            windows = windows_of(image.shape[1:], self.tiling.tile)
            pixels = image.permute(1, 2, 0).numpy(force=True)
            tiles = (self._packed(pixels[y1:y2, x1:x2], type(sample)) for x1, y1, x2, y2 in windows)
            with lean_outputs(self.model):
                merged = self.task.results.merge_tiles(self._results(tiles, sample), windows)
            self.task.results.put_prediction(sample, merged)
        return batch["data_samples"]

    def _packed(self, tile: np.ndarray, sample_class: type) -> Packed:
        tile_height, tile_width = tile.shape[:2]
        height = max(1, round(tile_height * self.tiling.scale))
        width = max(1, round(tile_width * self.tiling.scale))
        if self.task.config.fill == "stretch":
            height += -height % _MULTIPLE
            width += -width % _MULTIPLE
        scaled = torch.from_numpy(np.atleast_3d(cv2.resize(tile, (width, height)))).permute(2, 0, 1)
        if getattr(self.model.data_preprocessor, "pad_size_divisor", 1) < _MULTIPLE:
            scaled = F.pad(scaled, (0, -width % _MULTIPLE, 0, -height % _MULTIPLE), value=_GREY)
        metainfo = {
            "ori_shape": (tile_height, tile_width),
            "img_shape": (height, width),
            "scale_factor": (width / tile_width, height / tile_height),
        }
        return {"inputs": scaled.contiguous(), "data_samples": sample_class(metainfo=metainfo)}

    def _results(self, tiles: Iterator[Packed], whole: Any) -> Iterator[Any]:
        most_detections = 0
        for batch in ShapeBatcher(self.model).batches(tiles):
            for sample in self.step(collate(batch)):
                most_detections = max(most_detections, len(sample.get("pred_instances", ())))
                yield self.task.results.prediction_in(sample, ())
        whole.set_metainfo({"most_in_a_tile": most_detections})
