"""A run's own data, to calibrate an exported model on and to score it beside the original."""

import time
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, DefaultScope

from mmmeta.config import tiling
from mmmeta.config.data.data_fit import fit_to_data
from mmmeta.config.data.data_paths import require_data
from mmmeta.config.data.data_reading import read_data
from mmmeta.engine.onnx_model import OnnxModel
from mmmeta.engine.tiled_prediction import TiledStep
from mmmeta.evaluation.batching import ShapeBatcher
from mmmeta.evaluation.loop import Observer, Single, run_evaluation
from mmmeta.flags import Flags
from mmmeta.inference.predictor import Predictor
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.tasks.task_data import evenly_spaced
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import datasets

_CALIBRATION_IMAGES = 48
_MOST_INPUTS = 96


class Score(NamedTuple):
    value: float
    images_a_second: float


class _Scoring(Observer):
    """It feeds an evaluator, and times the model alone."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.seconds = 0.0

    def before_image(self, index: int, single: Single) -> None:
        self.started = time.perf_counter()

    def after_image(self, index: int, single: Single, output: Any) -> None:
        self.seconds += time.perf_counter() - self.started
        self.evaluator.process([output], single)


class Scorer:
    def __init__(self, predictor: Predictor) -> None:
        self.cfg = deepcopy(predictor.cfg)
        self.task = predictor.task
        fit_to_data(self.cfg, read_data(self.cfg, ("test",), Flags(), predictor.trained))
        self.validation = self._built(self.cfg.test_dataloader.dataset)

    def score(self, model: Any) -> Score:
        images = len(self.validation)
        singles = (pseudo_collate([self.validation[index]]) for index in range(images))
        with self._scope(), lean_outputs(model):
            evaluator = Evaluator(self.cfg.test_evaluator)
            evaluator.dataset_meta = self.validation.metainfo
            scoring = _Scoring(evaluator)
            run_evaluation(singles, self._step(model), ShapeBatcher(model, largest=1), scoring)
            metrics = evaluator.evaluate(images)
        if self.task.results.main_score not in metrics:
            raise UserError(
                f"the export is checked by {self.task.results.main_score}, "
                "which this config does not measure."
            )
        return Score(float(metrics[self.task.results.main_score]), images / scoring.seconds)

    def calibration_inputs(self, model: OnnxModel) -> Iterator[np.ndarray]:
        """Yield what the file gets for some training images, so that its validation score is a fair one."""
        dataset = self._training_images() or self.validation
        for index in evenly_spaced(list(range(len(dataset))), _CALIBRATION_IMAGES):
            model.inputs_seen = []
            self._step(model)(pseudo_collate([dataset[index]]))
            yield from evenly_spaced(model.inputs_seen, _MOST_INPUTS // _CALIBRATION_IMAGES)

    def _training_images(self) -> Any:
        if not has_data(self.cfg, "train"):
            return None
        training_set = datasets(self.cfg.train_dataloader)[0]
        test_pipeline = datasets(self.cfg.test_dataloader)[0].pipeline
        return self._built({**training_set, "pipeline": test_pipeline, "test_mode": True})

    def _step(self, model: Any) -> Any:
        tiles = tiling.tiling_of(self.cfg)
        if tiles:
            return TiledStep(model, model.test_step, self.task, tiles)
        return model.test_step

    def _built(self, dataset: Any) -> Any:
        with self._scope():
            return DATASETS.build(dataset)

    def _scope(self) -> Any:
        return DefaultScope.overwrite_default_scope(self.cfg.get("default_scope"))


def has_data(cfg: Config, split: str = "test") -> bool:
    try:
        require_data(cfg, (split,))
    except UserError:
        return False
    return True
