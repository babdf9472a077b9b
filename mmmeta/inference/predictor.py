"""A trained model, ready for images."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, DefaultScope
from PIL import Image

from mmmeta.config import stored, tiling
from mmmeta.config.class_count import class_count, set_class_count
from mmmeta.config.detections import head_cap, keep_cap
from mmmeta.config.flags import Flags, set_evaluation, sets_the_cap
from mmmeta.config.initial_weights import fetch_weights
from mmmeta.config.input_bands import bands_of
from mmmeta.config.model_file import is_onnx
from mmmeta.config.opening import open_run
from mmmeta.config.size import evaluated_scale
from mmmeta.data.decoding import Reading, Source, read_image
from mmmeta.errors import SetupWarning, UserError
from mmmeta.hosts.images import reading_in
from mmmeta.hosts.lean_outputs import lean_outputs
from mmmeta.hosts.nodes import datasets, kind
from mmmeta.results import SCORE_THRESHOLD, Result
from mmmeta.runtime.evaluation import images_at_once
from mmmeta.runtime.layout import keep_channels_last
from mmmeta.runtime.machine import fit_to_machine
from mmmeta.runtime.onnx_model import OnnxModel
from mmmeta.runtime.tiles import tiled_step
from mmmeta.runtime.whole_weights import fit_checkpoint, trained_on
from mmmeta.tasks import task_of
from mmmeta.weights.files import read_checkpoint

Threshold = float | str | None  # a score, "best", or None for the model's own default
Packed = dict[str, Any]

SMALLEST_TILE, LARGEST_TILE = 32, 8192

_COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))


def load(
    run: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    tile: int | None = None,
    score_threshold: Threshold = None,
    max_detections: int | None = None,
) -> "Predictor":
    """`run` is a work directory, an exported file, or a config with a `checkpoint`. No data is needed."""
    _require_whole("tile", tile, SMALLEST_TILE, LARGEST_TILE)
    _require_whole("max_detections", max_detections, 1, 100_000)
    flags = Flags(tile=tile, max_detections=max_detections)
    cfg = trained_config(os.fspath(run), os.fspath(checkpoint or ""), flags)
    predictor = Predictor(cfg, None if device is None else str(device), flags)
    predictor.score_threshold = predictor._threshold(score_threshold)
    return predictor


def trained_config(run: str, checkpoint: str | None, flags: Flags) -> Config:
    cfg = open_run(run, checkpoint, flags)
    cfg.launcher = "none"
    set_evaluation(cfg, flags)
    return cfg


class Predictor:
    """`classes` are the names, and `category_ids` the ids that the training data gave them.

    `score_threshold` is the one that `predict` uses by default.
    """

    def __init__(self, cfg: Config, device: str | None = None, flags: Flags | None = None) -> None:
        try:
            torch.empty(0, device=(device := device or get_device()))
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"this machine has no device {device!r}. Try 'cpu'.") from error
        fit_to_machine(cfg)
        trained, dataset = trained_on(fetch_weights(cfg)), datasets(cfg.test_dataloader)[0]
        self._cfg, self._task, flags = cfg, task_of(cfg), flags or Flags()
        stated = flags.range or reading_in(trained).range or reading_in(dataset.get("metainfo") or {}).range
        self._reading = Reading(bands_of(cfg), stated)
        if not sets_the_cap(flags):
            keep_cap(cfg, trained)
        tiling.set_test_tiles(cfg, flags.tile, flags.size, trained)
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
            stock = getattr(DATASETS.get(f"{cfg.get('default_scope')}.{kind(dataset)}"), "METAINFO", {})
            named = trained["classes"] or {**stock, **(dataset.get("metainfo") or {})}.get("classes")
            self.classes: tuple[str, ...] = tuple(named or map(str, range(class_count(cfg))))
            is_coco = kind(dataset) == "CocoDataset" and self.classes == stock.get("classes")
            self.category_ids: tuple[int, ...] = tuple(
                trained.get("category_ids") or (_COCO_IDS if is_coco else range(1, len(self.classes) + 1))
            )
            set_class_count(cfg, len(self.classes))
            if cfg.get("data_preprocessor"):
                cfg.model.setdefault("data_preprocessor", cfg.data_preprocessor)
            self.model = _built(cfg, self.classes, device)
            steps = [step for step in dataset.pipeline if not kind(step).startswith("Load")]
            self._pipeline, self._packing = Compose(steps), Compose([_without_keys(steps[-1])])
        best: Any = trained.get("score_threshold", stored.best_threshold(Path(cfg.load_from)))
        self._trained: dict[str, Any] = trained | {"classes": self.classes, "category_ids": self.category_ids}
        self._trained |= {"value_range": stated, "score_threshold": best}
        is_best = (cfg.get("mmmeta") or {}).get("recipe") == "best" and best is not None
        self.score_threshold: float = best if is_best else SCORE_THRESHOLD

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, image: Source, score_threshold: Threshold = None, *, tile: int | None = None
    ) -> Result: ...

    @overload
    def predict(
        self, image: Iterable[Source], score_threshold: Threshold = None, *, tile: int | None = None
    ) -> Iterable[Result]: ...

    def predict(self, image: Any, score_threshold: Threshold = None, *, tile: int | None = None) -> Any:
        """Results are in each image's own pixels. A list gives a list, and an iterator gives an iterator.

        An array is H x W x bands, in RGB order, or H x W grey.
        """
        _require_whole("tile", tile, SMALLEST_TILE, LARGEST_TILE)
        threshold = self._threshold(score_threshold)
        tiles = tiling.usual_tiling(self._cfg, tile, self._trained) if tile else tiling.tiling_of(self._cfg)
        is_one = isinstance(image, _SOURCES) or not isinstance(image, Iterable)
        packed = (self._pack(self._read(item), tiles) for item in ([image] if is_one else image))
        results = (result for batch in self._batches(packed) for result in self._run(batch, threshold, tiles))
        return next(results) if is_one else results if isinstance(image, Iterator) else list(results)

    __call__ = predict

    def _threshold(self, asked: Any) -> float:
        if asked == "best" and self._task.counted == "objects":
            if (best := self._trained["score_threshold"]) is None:
                raise UserError("this model has no best threshold yet. `mmmeta test RUN` finds and saves it.")
            return best
        with suppress(TypeError, ValueError):
            if not math.isnan(threshold := self.score_threshold if asked in (None, "best") else float(asked)):
                return threshold
        raise UserError(f'a score threshold is a number from 0 to 1 or "best", not {asked!r}.')

    def _read(self, image: Any) -> np.ndarray:
        if not isinstance(image, _SOURCES):
            raise UserError(f"expected a path, a PIL image or a NumPy array, not a {type(image).__name__}.")
        return read_image(image, self._reading)

    def _pack(self, pixels: np.ndarray, tiles: tiling.Tiling | None) -> Packed:
        shape, bounds = pixels.shape[:2], evaluated_scale(self._cfg)
        if bounds and not tiles and min(shape) * max(bounds) / max(shape) < 0.5:
            raise UserError(f"an image of {shape[1]} x {shape[0]} is too thin to be scaled down. Use --tile.")
        sample = {"img": pixels, "img_shape": shape, "ori_shape": shape, "img_path": None, "img_id": 0}
        return (self._packing if tiles else self._pipeline)(sample)

    def _fits(self, batch: Sequence[Packed], new: Packed) -> bool:
        """A batch's images are padded just as each would be alone, since the norms see the padding."""
        multiple = getattr(self.model.data_preprocessor, "pad_size_divisor", 1)
        shapes = [[-(-side // multiple) for side in item["inputs"].shape[1:]] for item in (batch[0], new)]
        height, width = new["data_samples"].get("ori_shape", (0, 0))[:2]
        most = images_at_once(self.model, max(new["inputs"][0].numel(), height * width // 4))
        return shapes[0] == shapes[1] and len(batch) < most

    def _batches(self, packed: Iterable[Packed]) -> Iterator[list[Packed]]:
        batch: list[Packed] = []
        try:
            for item in packed:
                if batch and not self._fits(batch, item):
                    yield batch
                    batch = []
                batch.append(item)
                if not self._fits(batch, item):
                    yield batch
                    batch = []
        except UserError:
            yield from filter(None, [batch])  # those before a bad one still get their results
            raise
        yield from filter(None, [batch])

    def _run(self, batch: Sequence[Packed], threshold: float, tiles: tiling.Tiling | None) -> list[Result]:
        for module in self.model.modules():  # the head need not paste masks that would be thrown away
            if "score_thr" in (getattr(module, "test_cfg", None) or {}):
                module.test_cfg["score_thr"] = threshold * (1 - 1e-6)
        step = self.model.test_step
        step = partial(tiled_step, self.model, step, self._task, tiles) if tiles else step
        scope = DefaultScope.overwrite_default_scope(self._cfg.get("default_scope"))
        with scope, torch.no_grad(), lean_outputs(self.model):
            samples = step({key: [item[key] for item in batch] for key in batch[0]})
        return [self._result_in(sample, threshold) for sample in samples]

    def _result_in(self, sample: Any, threshold: float) -> Result:
        result: Any = self._task.prediction_in(sample, self.classes, threshold)
        if result is None:
            raise UserError(
                f"a {type(self.model).__name__} gives no boxes, label map or class scores to return."
            )
        cap, in_tile = head_cap(self._cfg), sample.get("most_in_a_tile")
        if cap and (len(result) == cap if in_tile is None else min(in_tile, len(result)) >= cap):
            message = f"{'An image' if in_tile is None else 'A tile'} reached the cap of {cap} detections"
            warnings.warn(
                f"{message}, and may hold more. --max-detections raises it.", SetupWarning, stacklevel=1
            )
        return result


_SOURCES = (str, os.PathLike, np.ndarray, Image.Image)


def _built(cfg: Config, classes: tuple[str, ...], device: str) -> Any:
    if is_onnx(cfg):
        return OnnxModel(Path(cfg.load_from), task_of(cfg), head_cap(cfg), device)
    model = revert_sync_batchnorm(MODELS.build(deepcopy(cfg.model)))
    checkpoint = read_checkpoint(Path(cfg.load_from))
    fit_checkpoint(checkpoint, model, cfg, classes, fine_tuning=False)
    model.load_state_dict(checkpoint["state_dict"])
    keep_channels_last(model)
    return model.to(device).eval()


def _without_keys(packing: Any) -> Any:
    return {key: value for key, value in packing.items() if key != "meta_keys"}


def _require_whole(name: str, value: Any, lowest: int, highest: int) -> None:
    if value is not None and not (isinstance(value, int) and lowest <= value <= highest):
        raise UserError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}.")
