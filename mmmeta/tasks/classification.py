"""Classification: one class for each image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict

from mmmeta.datasets.classes import describe_classes, list_examples
from mmmeta.datasets.decoding import Decoding, read_image
from mmmeta.datasets.description import IMAGES, Classes, Description, Split
from mmmeta.errors import UserError
from mmmeta.evaluation.analysis.classes import ClassAnalysis
from mmmeta.models.backbones.variants import find_arch, name_in
from mmmeta.nodes import loaders, type_of, walk
from mmmeta.results import Classification
from mmmeta.tasks.task import (
    PLACE_SIDE,
    Axes,
    Example,
    OnnxOutputs,
    Request,
    Shape,
    Sighting,
    Task,
    evenly_spaced,
)

_ONNX_OUTPUTS: Axes = {"scores": {}}


class ClassificationTask(Task):
    name = "classification"
    stored_name = "classes"
    paper_config = "cls_poolformer_s12"

    labels = IMAGES
    labels_in_words = "a class for each image"
    dataset_types = ("ClassFolderDataset", "CustomDataset")

    fill = None
    rgb_key = "to_rgb"
    onnx_outputs = _ONNX_OUTPUTS
    has_plain_head = True

    main_score = "accuracy/top1"
    headline = "top1"
    analysis = ClassAnalysis

    counted = "images"

    def serves(self, cfg: Config) -> bool:
        return type_of(cfg.model).endswith("Classifier")

    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        if dataset.get("ann_file"):
            return None
        prefix = dataset.get("data_prefix") or {}
        folder = prefix if isinstance(prefix, str) else prefix.get("img_path", "")
        return folder, folder

    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None:
        dataset.data_prefix = images

    def describe(self, request: Request) -> Description:
        if request.names:
            raise UserError(
                "--classes is for objects and label maps. Here the folders' names are the classes."
            )
        return describe_classes(request.splits, tuple(request.trained.get("classes", ())))

    def image_files(self, split: Split) -> list[Path]:
        return [path for path, _ in list_examples(split)]

    def examples(self, split: Split, description: Description, count: int) -> Iterator[Example]:
        by_class = sorted(list_examples(split), key=lambda example: example[1])
        for path, name in evenly_spaced(by_class, count):
            pixels = read_image(path, Decoding(range=description.decoding.range))
            yield path, pixels, Classification(np.array(description.classes) == name, description.classes)

    def sightings(self, pixels: np.ndarray, truth: Classification) -> Iterator[Sighting]:
        yield Sighting(
            int(truth.scores.argmax()), pixels, np.ones((PLACE_SIDE, PLACE_SIDE)), pixels.mean((0, 1))
        )

    def fit_metrics(
        self, metrics: list[ConfigDict], splits: list[Split | None], description: Description
    ) -> None:
        for metric in metrics:
            if type_of(metric) == "Accuracy" and isinstance(metric.get("topk"), tuple | list):
                metric.topk = tuple(k for k in metric.topk if k <= len(description.classes))

    def sized_side(self, size: tuple[int, int]) -> int:
        return min(size)

    def set_size(self, cfg: Config, size: int) -> None:
        for loader in loaders(cfg).values():
            steps = {type_of(step): step for step in walk(loader)}
            for step in walk(loader):
                if type_of(step) == "RandomResizedCrop":
                    step.scale = size
            if "Resize" in steps:  # the whole image, at the data's proportions
                sides = np.broadcast_to(steps["Resize"].scale, 2)
                steps["Resize"].scale = tuple(round(int(side) * size / int(sides.min())) for side in sides)
            if {"ResizeEdge", "CenterCrop"} <= steps.keys():
                steps["ResizeEdge"].scale = steps["ResizeEdge"].scale * size // steps["CenterCrop"].crop_size
                steps["CenterCrop"].crop_size = size

    def fit_heads(self, model: ConfigDict, old_channels: list[int], new_channels: list[int]) -> list[str]:
        model.neck = {"type": "mmmeta.ClassifierNeck"}
        self._follow_backbone(model, new_channels)
        return [f"head in_channels {model.head.in_channels}"]

    def _follow_backbone(self, model: ConfigDict, channels: list[int]) -> None:
        """The neck is the backbone's own final norm and pooling."""
        backbone = model.backbone
        model.head.in_channels = channels[-1]
        if type_of(backbone) == "TimmBackbone":
            model.neck = {"type": "GlobalAveragePooling"}
            return
        backbone.out_norm = False
        model.neck.arch = name_in(backbone) or "poolformer_s12"
        arch = find_arch(model.neck.arch)
        changes = backbone.arch if isinstance(backbone.get("arch"), dict) else backbone
        if "norm" in changes:
            model.neck.norm = changes["norm"]
        if channels[-1] != arch.widths[-1]:
            model.neck.in_channels = channels[-1]
        if arch.head == "mlp":
            model.head.in_channels *= 4

    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        return {"lr": 1e-3 * total_batch / 1024, "weight_decay": 0.05}

    def usual_shape(self, size: int | None) -> Shape:
        return size or 224, size or 224

    def tested_shape(self, cfg: Config) -> Shape:
        steps = {type_of(step): step for step in walk(cfg.get("val_dataloader"))}
        sides = self.usual_shape(None)
        if "CenterCrop" in steps:
            sides = steps["CenterCrop"].crop_size
        elif "Resize" in steps:
            sides = steps["Resize"].scale
        width, height = np.broadcast_to(sides, 2).tolist()
        return height, width

    def random_sample(self, shape: Shape) -> Any:
        from mmpretrain.structures import DataSample

        return DataSample().set_gt_label(0)

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        return {"type": "AverageClsScoreTTA"}

    def prediction_in(
        self, sample: Any, classes: Classes, score_threshold: float = 0.0
    ) -> Classification | None:
        if "pred_score" not in sample:
            return None
        return Classification(sample.pred_score.float().numpy(force=True), classes)

    def truth_in(self, sample: Any, classes: Classes) -> Classification | None:
        if "gt_label" not in sample:
            return None
        return Classification(np.arange(len(classes)) == int(sample.gt_label[0]), classes)

    def put_prediction(self, sample: Any, result: Classification) -> None:
        sample.set_pred_score(result.scores)
        sample.set_pred_label(int(result.scores.argmax()))

    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Classification:
        return Classification(outputs["scores"][index], ())
