"""Where a task's configs state their data, input size and heads, and how those are changed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict

from mmmeta.datasets.info import DatasetInfo, Split
from mmmeta.datasets.sources import as_settings
from mmmeta.models.backbones.variants import find_arch, name_in
from mmmeta.tasks import resizing
from mmmeta.tasks.channels import fit_channels
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import SPLITS, is_from_timm, loaders, type_of, walk


class TaskConfig(ABC):
    paper_config: str  # a shipped config for it
    dataset_types: tuple[str, ...]  # our type, then the stock ones that it stands in for
    takes_any_dataset = False  # whether --data may replace a data set of any other type
    fill: str | None  # how an image reaches a multiple of 32: "pad", "stretch", or None if all have one size
    rgb_key = "bgr_to_rgb"  # in its preprocessor
    random_tile = ""  # the transform that cuts a training tile; empty if it takes no tiles
    has_plain_head = False  # one layer, which knows only its own classes; such weights serve as a backbone's
    tta_scales: tuple[float, ...] = (1.0,)  # of the tested size; each view is also flipped

    @abstractmethod
    def serves(self, cfg: Config) -> bool:
        """Say whether the config's model is for this task."""

    def needs_masks(self, cfg: Config, split: str) -> bool:
        return False

    @abstractmethod
    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        """Return a data set's images and labels, or None if only its framework can read them."""

    @abstractmethod
    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None: ...

    @abstractmethod
    def fit_metrics(self, metrics: list[ConfigDict], splits: list[Split | None], info: DatasetInfo) -> None:
        """Fit the nodes of one evaluator's config to its data sets' splits."""

    @abstractmethod
    def sized_side(self, size: tuple[int, int]) -> int:
        """Return the side of an image that --size sets."""

    @abstractmethod
    def set_size(self, cfg: Config, size: int) -> None: ...

    def is_whole_model(self, tensor_names: Iterable[str]) -> bool:
        """Say whether weights are surely for this task, though their heads are not the config's."""
        return False

    def fit_heads(self, model: ConfigDict, old_channels: list[int], new_channels: list[int]) -> list[str]:
        """Fit any config's neck and heads to its new backbone. Return a few words for each change."""
        return fit_channels(model, old_channels, new_channels)

    @abstractmethod
    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        """Return the learning rate and the weight decay that PoolFormer's authors use for such a model."""

    def fit_trained_model(  # noqa: B027
        self, model: ConfigDict, crop: tuple[int, int], num_classes: int, class_weights: list[float] | None
    ) -> None:
        """Give the model of an earlier run the settings that follow from new data."""

    @abstractmethod
    def tta_model(self, max_detections: int) -> dict[str, Any]:
        """Return the config of the model that merges the predictions for an image's views."""

    def require_tiles(self) -> None:
        if not self.random_tile:
            raise UserError(
                "--tile is for detectors and segmentors. In classification, the whole image counts."
            )


class DetectionConfig(TaskConfig):
    paper_config = "retinanet_poolformer_s12"
    dataset_types = ("CocoDataset",)
    fill = "pad"
    random_tile = "mmmeta.RandomTile"

    def serves(self, cfg: Config) -> bool:
        return True

    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        return (dataset.get("data_prefix") or {}).get("img", ""), dataset.ann_file

    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None:
        dataset.update(ann_file=labels, data_prefix={**dataset.get("data_prefix", {}), "img": images})

    def fit_metrics(self, metrics: list[ConfigDict], splits: list[Split | None], info: DatasetInfo) -> None:
        coco_metrics = [metric for metric in metrics if type_of(metric) == "CocoMetric"]
        if coco_metrics and len(splits) > 1 and len(coco_metrics) != len(splits):
            raise UserError(
                f"a CocoMetric scores one annotation file, and the config evaluates on {len(splits)} data "
                "sets. Join their files, or give each its own metric in a MultiDatasetsEvaluator."
            )
        for metric, split in zip(coco_metrics, cycle(splits)):
            metric.type = "mmmeta.CocoMetric"
            if split:
                metric.update(ann_file=str(split.labels), images=str(split.images))
                metric.part = split.part
                metric.pop("origin", None)
                if split.origin is not None:
                    metric.origin = split.origin
                if split.format or "format" in metric:
                    metric["format"] = split.format
                metric.pop("sources", None)
                if split.of_each_source:
                    metric.sources = as_settings(split)

    def sized_side(self, size: tuple[int, int]) -> int:
        return max(size)

    def set_size(self, cfg: Config, size: int) -> None:
        for steps in resizing.resizing_pipelines(cfg):
            canvas = resizing.canvas_in(steps)
            windows = resizing.windows_in(steps)
            if windows:
                resizing.scale_lengths(steps, size / windows.size)
            elif canvas:
                resizing.scale_lengths(steps, size / max(canvas))
            else:
                resizing.set_longer_side(steps, size)

    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        return {"lr": 2e-4 if model.get("roi_head") else 1e-4, "weight_decay": 1e-4}

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        settings = {"nms": {"type": "nms", "iou_threshold": 0.5}, "max_per_img": max_detections}
        return {"type": "mmmeta.DetTTAModel", "tta_cfg": settings}


class InstanceSegmentationConfig(DetectionConfig):
    paper_config = "mask_rcnn_poolformer_s12"

    def serves(self, cfg: Config) -> bool:
        return any(self.needs_masks(cfg, split) for split in SPLITS)

    def is_whole_model(self, tensor_names: Iterable[str]) -> bool:
        return any(name.startswith(("mask_head.", "roi_head.mask_head.")) for name in tensor_names)

    def fit_heads(self, model: ConfigDict, old_channels: list[int], new_channels: list[int]) -> list[str]:
        if type_of(model) != "MaskedRTMDet":
            return super().fit_heads(model, old_channels, new_channels)
        model.neck.in_channels = new_channels[-len(model.neck.in_channels) :]
        model.mask_head.fine_channels = new_channels[0]
        return [f"neck in_channels {model.neck.in_channels}"]

    def needs_masks(self, cfg: Config, split: str) -> bool:
        if split == "train":
            return any(step.get("with_mask") for step in walk(cfg.get("train_dataloader")))
        return any("segm" in metric.get("metric", "") for metric in walk(cfg.get(f"{split}_evaluator")))


class SemanticSegmentationConfig(TaskConfig):
    paper_config = "fpn_poolformer_s12"
    dataset_types = ("LabelMapDataset", "ADE20KDataset")
    takes_any_dataset = True
    fill = "stretch"
    random_tile = "mmmeta.RandomLabelTile"
    tta_scales = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75)

    def serves(self, cfg: Config) -> bool:
        return "decode_head" in cfg.model

    def dataset_paths(self, dataset: ConfigDict) -> tuple[str, str] | None:
        prefix = dataset.get("data_prefix") or {}
        if "seg_map_path" not in prefix or dataset.get("ann_file"):
            return None
        return prefix.get("img_path", ""), prefix["seg_map_path"]

    def point_at(self, dataset: ConfigDict, images: str, labels: str) -> None:
        for key in ("ann_file", "img_suffix", "seg_map_suffix", "reduce_zero_label"):
            dataset.pop(key, None)
        dataset.type = "mmmeta.LabelMapDataset"
        dataset.data_prefix = {"img_path": images, "seg_map_path": labels}

    def fit_metrics(self, metrics: list[ConfigDict], splits: list[Split | None], info: DatasetInfo) -> None:
        for metric in metrics:
            if type_of(metric) == "IoUMetric":
                metric.type = "mmmeta.IoUMetric"

    def sized_side(self, size: tuple[int, int]) -> int:
        return min(size)

    def set_size(self, cfg: Config, size: int) -> None:
        """Train on square crops of `size`, and scale the shorter side to it in tests."""
        for steps in resizing.resizing_pipelines(cfg):
            canvas = resizing.canvas_in(steps)
            # A list of shorter sides around a crop has no pair of sides to take its measure from.
            if canvas and any("resize_type" in step for step in resizing.resizes_in(steps)):
                resizing.scale_lengths(steps, size / max(canvas))
            else:
                resizing.set_shorter_side(steps, size)
            resizing.set_square_canvases(steps, size)
        preprocessor = cfg.model.get("data_preprocessor") or {}
        if not preprocessor.get("size_divisor"):
            preprocessor["size"] = (size, size)
        if (cfg.model.get("test_cfg") or {}).get("mode") == "slide":
            cfg.model.test_cfg.update(crop_size=(size, size), stride=(size * 2 // 3,) * 2)

    def fit_trained_model(
        self, model: ConfigDict, crop: tuple[int, int], num_classes: int, class_weights: list[float] | None
    ) -> None:
        model.data_preprocessor.size = crop
        if type_of(model.decode_head) == "TopDownHead":
            model.decode_head.num_classes = num_classes
            model.decode_head.loss_decode.class_weight = class_weights

    def adamw_settings(self, model: ConfigDict, total_batch: int) -> dict[str, float]:
        return {"lr": 2e-4, "weight_decay": 1e-4}

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        return {"type": "SegTTAModel"}


class ClassificationConfig(TaskConfig):
    paper_config = "cls_poolformer_s12"
    dataset_types = ("ClassFolderDataset", "CustomDataset")
    fill = None
    rgb_key = "to_rgb"
    has_plain_head = True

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

    def fit_metrics(self, metrics: list[ConfigDict], splits: list[Split | None], info: DatasetInfo) -> None:
        for metric in metrics:
            if type_of(metric) == "Accuracy" and isinstance(metric.get("topk"), tuple | list):
                metric.topk = tuple(k for k in metric.topk if k <= len(info.classes))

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
        """Make the neck the backbone's own final norm and pooling."""
        backbone = model.backbone
        model.head.in_channels = channels[-1]
        if is_from_timm(backbone):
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

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        return {"type": "AverageClsScoreTTA"}
