"""Run a model on an image's tiles, in batches, and give the result for the whole image."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.config.tiling import Tiling
from mmmeta.hosts.lean_outputs import lean_outputs
from mmmeta.registry import HOOKS
from mmmeta.runtime.evaluation import images_at_once
from mmmeta.runtime.runner import bare_model
from mmmeta.tasks import task_of
from mmmeta.tasks.seams import windows_of
from mmmeta.tasks.task import Task

Step = Callable[[dict[str, Any]], list[Any]]

_MULTIPLE, _GREY = 32, 114


def tiled_step(model: Any, step: Step, task: Task, tiling: Tiling, data: dict[str, Any]) -> list[Any]:
    """In place of the model's `step`, for images that were not resized."""
    assert task.join_tiles is not None
    for image, sample in zip(data["inputs"], data["data_samples"], strict=True):
        windows = windows_of(image.shape[1:], tiling.tile)
        pixels = image.permute(1, 2, 0).numpy(force=True)
        pieces = [pixels[top:bottom, left:right] for left, top, right, bottom in windows]
        with lean_outputs(model):
            results = _results(model, step, task, tiling.scale, pieces, sample)
            task.put_prediction(sample, task.join_tiles(results, windows))
    return data["data_samples"]


def _results(
    model: Any, step: Step, task: Task, scale: float, pieces: list[np.ndarray], whole: Any
) -> Iterator[Any]:
    shape = pieces[0].shape[:2]
    sides = [max(1, round(side * scale)) for side in shape]
    full = [side + -side % _MULTIPLE for side in sides]
    height, width = full if task.onnx_fill == "stretch" else sides
    meta = {
        "ori_shape": shape,
        "img_shape": (height, width),
        "scale_factor": (width / shape[1], height / shape[0]),
    }
    pads_itself = getattr(model.data_preprocessor, "pad_size_divisor", 1) >= _MULTIPLE
    padding = (0, 0, 0, 0) if pads_itself else (0, full[1] - width, 0, full[0] - height)
    count, most = images_at_once(model, max(height * width, shape[0] * shape[1])), 0
    for start in range(0, len(pieces), count):
        scaled = (
            np.atleast_3d(cv2.resize(piece, (width, height))) for piece in pieces[start : start + count]
        )
        inputs = [torch.from_numpy(piece).permute(2, 0, 1) for piece in scaled]
        inputs = [torch.nn.functional.pad(piece, padding, value=_GREY).contiguous() for piece in inputs]
        for sample in step({"inputs": inputs, "data_samples": [type(whole)(metainfo=meta) for _ in inputs]}):
            most = max(most, len(sample.get("pred_instances", ())))
            yield task.prediction_in(sample, (), 0.0)
    whole.set_metainfo({"most_in_a_tile": most})


@HOOKS.register_module()
class Tiles(Hook):
    """Validation and tests work on pieces of `tile` pixels, which are enlarged by `scale`."""

    def __init__(self, tile: int, scale: float = 1.0) -> None:
        self.tiling = Tiling(tile, scale)

    def before_run(self, runner: Runner) -> None:
        model, task = bare_model(runner), task_of(runner.cfg)
        for name in ("val_step", "test_step"):
            vars(model)[name] = partial(
                tiled_step, model, partial(getattr(type(model), name), model), task, self.tiling
            )
