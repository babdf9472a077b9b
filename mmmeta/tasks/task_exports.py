"""A task's models outside a run: in a model file, and on made-up input."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from mmengine.config import Config
from mmengine.structures import InstanceData, PixelData

from mmmeta.ops.label_maps import Resize, best_labels
from mmmeta.results import Classification, Detections, Result, Segmentation
from mmmeta.tasks import resizing
from mmmeta.utils.cropped_masks import CroppedMasks, cut_out_scaled
from mmmeta.utils.nodes import type_of, walk

Shape = tuple[int, int]  # height, width

Axes = dict[str, dict[int, str]]  # each output's dynamic axes

OnnxOutputs = Mapping[str, np.ndarray]

_USUAL_OBJECTS = 7  # COCO's mean for an image


class TaskExport(ABC):
    stored_name: str  # in model files
    onnx_outputs: ClassVar[Axes]

    @abstractmethod
    def usual_shape(self, size: int | None) -> Shape:
        """Return the shape of an ordinary input at this --size."""

    @abstractmethod
    def tested_shape(self, cfg: Config) -> Shape:
        """Return the shape at which such a config's cost is usually stated."""

    @abstractmethod
    def random_sample(self, shape: Shape) -> Any:
        """Return the framework's data sample, with made-up labels."""

    @abstractmethod
    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Result:
        """Return the result for the image at `index` in the batch, in that image's own pixels."""


class DetectionExport(TaskExport):
    stored_name = "boxes"
    onnx_outputs: ClassVar[Axes] = {
        "boxes": {0: "objects"},
        "scores": {0: "objects"},
        "labels": {0: "objects"},
    }

    def usual_shape(self, size: int | None) -> Shape:
        width = size or 1333
        return width * 3 // 5, width

    def tested_shape(self, cfg: Config) -> Shape:
        bounds = resizing.evaluated_scale(cfg)
        return (min(bounds), max(bounds)) if bounds else self.usual_shape(None)

    def random_sample(self, shape: Shape) -> Any:
        from mmdet.structures import DetDataSample
        from mmdet.structures.mask import BitmapMasks

        corner, extent = torch.rand(2, _USUAL_OBJECTS, 2) * torch.tensor(shape[::-1]) / 2
        instances = InstanceData(
            bboxes=torch.cat([corner, corner + extent], dim=1),
            labels=torch.zeros(_USUAL_OBJECTS, dtype=torch.long),
            masks=BitmapMasks(np.ones((_USUAL_OBJECTS, *shape), np.uint8), *shape),
        )
        return DetDataSample(gt_instances=instances)

    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Detections:
        height, width = sample.ori_shape[:2]
        image_indices = outputs.get("image_index", np.zeros(len(outputs["labels"])))
        rows = np.flatnonzero(image_indices == index)[:max_detections]
        scale = np.array(sample.scale_factor, np.float32)
        boxes = outputs["boxes"][rows] / np.tile(scale, 2)
        boxes = np.minimum(boxes, np.array([width, height, width, height], np.float32))
        masks = None
        if "masks" in outputs:
            patches = [cut_out_scaled(outputs["masks"][row], scale, (height, width)) for row in rows]
            masks = CroppedMasks(patches, (height, width))
        detections = Detections(boxes, outputs["scores"][rows], outputs["labels"][rows], masks, ())
        return detections[(boxes[:, :2] < (width, height)).all(1)]  # any other lies in the padding


class InstanceSegmentationExport(DetectionExport):
    stored_name = "masks"
    onnx_outputs: ClassVar[Axes] = DetectionExport.onnx_outputs | {
        "masks": {0: "objects", 1: "height", 2: "width"}
    }


class SemanticSegmentationExport(TaskExport):
    stored_name = "pixels"
    onnx_outputs: ClassVar[Axes] = {"labels": {1: "height", 2: "width"}}

    def usual_shape(self, size: int | None) -> Shape:
        return size or 512, size or 512

    def tested_shape(self, cfg: Config) -> Shape:
        bounds = resizing.evaluated_scale(cfg)
        return self.usual_shape(min(bounds) if bounds else None)

    def random_sample(self, shape: Shape) -> Any:
        from mmseg.structures import SegDataSample

        return SegDataSample(gt_sem_seg=PixelData(data=torch.randint(2, (1, *shape))))

    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Segmentation:
        labels = torch.from_numpy(outputs["labels"][index])
        shape = tuple(sample.ori_shape[:2])
        if labels.shape == shape:
            return Segmentation(labels.numpy(), ())
        present = labels.unique()
        regions = (labels == present[:, None, None]).float()
        return Segmentation(present[best_labels(regions, [Resize(shape)])].long().numpy(), ())


class ClassificationExport(TaskExport):
    stored_name = "classes"
    onnx_outputs: ClassVar[Axes] = {"scores": {}}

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

    def result_from_onnx(
        self, outputs: OnnxOutputs, index: int, sample: Any, max_detections: int | None
    ) -> Classification:
        return Classification(outputs["scores"][index], ())
