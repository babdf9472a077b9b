"""A run's own data, to calibrate an exported model on and to score it beside the original."""

import time
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, DefaultScope

from mmmeta.config import tiling
from mmmeta.config.data_fit import describe_data, fit_to_data
from mmmeta.config.data_paths import require_data
from mmmeta.errors import UserError
from mmmeta.hosts.lean_outputs import lean_outputs
from mmmeta.hosts.nodes import datasets
from mmmeta.inference.predictor import Predictor
from mmmeta.runtime.onnx_model import OnnxModel
from mmmeta.runtime.tiles import tiled_step
from mmmeta.tasks.task import spread

_CALIBRATION_IMAGES, _MOST_INPUTS = 48, 96


class Score(NamedTuple):
    value: float
    images_a_second: float


class Data:
    def __init__(self, predictor: Predictor) -> None:
        self.cfg, self.task = deepcopy(predictor._cfg), predictor._task
        fit_to_data(self.cfg, describe_data(self.cfg, ("test",), trained=predictor._trained))
        self.validation = self._built(self.cfg.test_dataloader.dataset)

    def score(self, model: Any) -> Score:
        with self._scope(), torch.no_grad(), lean_outputs(model):
            evaluator, seconds = Evaluator(self.cfg.test_evaluator), 0.0
            evaluator.dataset_meta = self.validation.metainfo
            for index in range(len(self.validation)):
                batch = pseudo_collate([self.validation[index]])
                start = time.perf_counter()
                samples = self._step(model)(batch)
                seconds += time.perf_counter() - start
                evaluator.process(samples, batch)
            metrics = evaluator.evaluate(len(self.validation))
        if self.task.main_score not in metrics:
            raise UserError(
                f"the export is checked by {self.task.main_score}, which this config does not measure."
            )
        return Score(float(metrics[self.task.main_score]), len(self.validation) / seconds)

    def inputs(self, model: OnnxModel) -> Iterator[np.ndarray]:
        """What the file gets for some training images, so that its score on the others is a fair one."""
        dataset = self._training_images() or self.validation
        for index in spread(list(range(len(dataset))), _CALIBRATION_IMAGES):
            model.inputs_seen = []
            self._step(model)(pseudo_collate([dataset[index]]))
            yield from spread(model.inputs_seen, _MOST_INPUTS // _CALIBRATION_IMAGES)

    def _training_images(self) -> Any:
        try:
            require_data(self.cfg, ("train",))
        except UserError:
            return None
        own = datasets(self.cfg.train_dataloader)[0]
        return self._built(
            {**own, "pipeline": datasets(self.cfg.test_dataloader)[0].pipeline, "test_mode": True}
        )

    def _step(self, model: Any) -> Any:
        tiles = tiling.tiling_of(self.cfg)
        return partial(tiled_step, model, model.test_step, self.task, tiles) if tiles else model.test_step

    def _built(self, dataset: Any) -> Any:
        with self._scope():
            return DATASETS.build(dataset)

    def _scope(self) -> Any:
        return DefaultScope.overwrite_default_scope(self.cfg.get("default_scope"))


def has_data(cfg: Config) -> bool:
    try:
        require_data(cfg, ("test",))
    except UserError:
        return False
    return True
