"""A trained model, ready for images."""

import os
import warnings
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, DefaultScope

from mmmeta.config.class_count import class_count, set_class_count
from mmmeta.config.detections import head_cap, keep_cap
from mmmeta.config.flags import Flags, set_evaluation, sets_the_cap
from mmmeta.config.initial_weights import fetch_weights
from mmmeta.config.input_bands import bands_of
from mmmeta.config.opening import open_run
from mmmeta.data.decoding import Reading, Source, read_image
from mmmeta.errors import SetupWarning, UserError
from mmmeta.hosts.images import reading_in
from mmmeta.hosts.nodes import datasets, kind
from mmmeta.results import SCORE_THRESHOLD, Detections, Result
from mmmeta.runtime.layout import keep_channels_last
from mmmeta.runtime.machine import fit_to_machine
from mmmeta.runtime.whole_weights import fit_checkpoint, trained_on
from mmmeta.tasks import task_of
from mmmeta.weights.files import read_checkpoint

_COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))


def load(run: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None) -> "Predictor":
    """`run` is a work directory, or a config that comes with a `checkpoint`. No training data is needed."""
    return Predictor(trained_config(os.fspath(run), os.fspath(checkpoint or ""), Flags()))


def trained_config(run: str, checkpoint: str | None, flags: Flags) -> Config:
    cfg = open_run(run, checkpoint, flags)
    cfg.launcher = "none"
    set_evaluation(cfg, flags)
    return cfg


class Predictor:
    """`classes` are the names, and `category_ids` the ids that the training data gave them."""

    def __init__(self, cfg: Config, device: str | None = None, flags: Flags | None = None) -> None:
        fit_to_machine(cfg)
        trained, dataset = trained_on(fetch_weights(cfg)), datasets(cfg.test_dataloader)[0]
        self._cfg, self._task, flags = cfg, task_of(cfg), flags or Flags()
        stated = flags.range or reading_in(trained).range or reading_in(dataset.get("metainfo") or {}).range
        self._reading = Reading(bands_of(cfg), stated)
        if not sets_the_cap(flags):
            keep_cap(cfg, trained)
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
            model = revert_sync_batchnorm(MODELS.build(cfg.model))
            checkpoint = read_checkpoint(Path(cfg.load_from))
            fit_checkpoint(checkpoint, model, cfg, self.classes, fine_tuning=False)
            model.load_state_dict(checkpoint["state_dict"])
            self._pipeline = Compose([step for step in dataset.pipeline if not kind(step).startswith("Load")])
        keep_channels_last(model)
        self.model = model.to(device or get_device()).eval()

    def predict(
        self,
        image: Source,
        score_threshold: float = SCORE_THRESHOLD,
    ) -> Result:
        """An array is H x W x bands, in RGB order, or H x W grey. The result is in the image's own pixels."""
        pixels = read_image(image, self._reading)
        shape = pixels.shape[:2]
        for module in self.model.modules():  # the head need not paste masks that would be thrown away
            if "score_thr" in (getattr(module, "test_cfg", None) or {}):
                module.test_cfg["score_thr"] = score_threshold * (1 - 1e-6)
        with DefaultScope.overwrite_default_scope(self._cfg.get("default_scope")), torch.no_grad():
            packed = self._pipeline(
                {"img": pixels, "img_shape": shape, "ori_shape": shape, "img_path": None, "img_id": 0}
            )
            (sample,) = self.model.test_step({key: [value] for key, value in packed.items()})
        if (result := self._task.prediction_in(sample, self.classes, score_threshold)) is None:
            raise UserError(
                f"a {type(self.model).__name__} gives no boxes, label map or class scores to return."
            )
        if isinstance(result, Detections) and len(result) == (cap := head_cap(self._cfg)):
            message = (
                f"An image reached the cap of {cap} detections, and may hold more. --max-detections "
                "raises it."
            )
            warnings.warn(message, SetupWarning, stacklevel=1)
        return result

    __call__ = predict
