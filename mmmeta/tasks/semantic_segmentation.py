"""Semantic segmentation: a class for each pixel."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.structures import PixelData
from PIL import Image

from mmmeta.datasets.class_lists import class_list_for, is_the_whole_list
from mmmeta.datasets.decoding import Decoding, read_labelled
from mmmeta.datasets.description import OBJECTS, PIXELS, Classes, Description, Split
from mmmeta.datasets.outlines import describe_outlines
from mmmeta.datasets.pixels import (
    IGNORED,
    ade20k_classes,
    describe_pixels,
    has_outlines,
    is_ade20k,
    list_pairs,
    read_labels,
)
from mmmeta.evaluation.analysis.pixels import PixelAnalysis
from mmmeta.evaluation.tile_merging import Window, merge_label_maps
from mmmeta.nodes import type_of
from mmmeta.ops.label_maps import Resize, best_labels
from mmmeta.results import Segmentation
from mmmeta.tasks import resizing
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

OVERLAY = "_overlay"

_ONNX_OUTPUTS: Axes = {"labels": {1: "height", 2: "width"}}


class SemanticSegmentationTask(Task):
    name = "semantic_segmentation"
    stored_name = "pixels"
    paper_config = "fpn_poolformer_s12"

    labels = PIXELS
    labels_in_words = "a class for each pixel"
    other_labels = (OBJECTS,)
    dataset_types = ("LabelMapDataset", "ADE20KDataset")
    takes_any_dataset = True

    fill = "stretch"
    random_tile = "mmmeta.RandomLabelTile"
    onnx_outputs = _ONNX_OUTPUTS

    tta_scales = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75)

    main_score = "mIoU"
    headline = "mIoU"
    analysis = PixelAnalysis

    counted = "pixels"
    has_records = False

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

    def describe(self, request: Request) -> Description:
        splits = request.splits
        classes = tuple(request.trained.get("classes", ()))
        codes = tuple(request.trained.get("codes", ()))
        if has_outlines(splits[0]):
            left_out = tuple(request.trained.get("left_out", ()))
            return describe_outlines(splits, tuple(request.names), classes, left_out)
        # A stored model may have taken each whole line of the class list for a name. It keeps those names.
        keeps_its_names = codes == tuple(range(len(classes))) and is_the_whole_list(request.root, classes)
        folders = [] if keeps_its_names else _places_for_a_list(request)
        listed = class_list_for(folders, request.names)
        if not listed and not keeps_its_names and is_ade20k(request.root, splits[0].images):
            return _describe_ade20k(request)
        pairs = zip(classes, codes, strict=False)
        trained_codes = {name: code for name, code in pairs if not isinstance(code, str)}
        return describe_pixels(splits, listed or trained_codes or None, classes)

    def image_files(self, split: Split) -> list[Path]:
        return [path for path, _ in list_pairs(split)]

    def examples(self, split: Split, description: Description, count: int) -> Iterator[Example]:
        decoding = Decoding(range=description.decoding.range)
        for path, label_map in evenly_spaced(list_pairs(split), count):
            labels = read_labels(label_map, description.codes)
            size = (labels.shape[1], labels.shape[0])
            pixels = read_labelled(path, size, description.survey.as_stored, decoding)
            yield path, pixels, Segmentation(labels, description.classes)

    def sightings(self, pixels: np.ndarray, truth: Segmentation) -> Iterator[Sighting]:
        """A region is seen by its shape, as far as its largest part goes."""
        for label in np.unique(truth.labels[truth.labels != IGNORED]).tolist():
            region = (truth.labels == label).astype(np.uint8)
            parts = cv2.connectedComponentsWithStats(region)[2][1:]
            left, top, width, height, _ = parts[parts[:, -1].argmax()]
            shape = np.pad(region[top : top + height, left : left + width], max(width, height) // 4) * 255
            place = cv2.resize(
                region.astype(np.float32), (PLACE_SIDE, PLACE_SIDE), interpolation=cv2.INTER_AREA
            )
            yield Sighting(
                label,
                np.dstack([cv2.resize(shape, (64, 64))] * 3),
                place / place.sum(),
                np.array(cv2.mean(pixels, region)[:3]),
            )

    def fit_metrics(
        self, metrics: list[ConfigDict], splits: list[Split | None], description: Description
    ) -> None:
        for metric in metrics:
            if type_of(metric) == "IoUMetric":
                metric.type = "mmmeta.IoUMetric"

    def sized_side(self, size: tuple[int, int]) -> int:
        return min(size)

    def set_size(self, cfg: Config, size: int) -> None:
        """Training takes square crops of `size`, and tests scale the shorter side to it."""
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

    def usual_shape(self, size: int | None) -> Shape:
        return size or 512, size or 512

    def tested_shape(self, cfg: Config) -> Shape:
        bounds = resizing.evaluated_scale(cfg)
        return self.usual_shape(min(bounds) if bounds else None)

    def random_sample(self, shape: Shape) -> Any:
        from mmseg.structures import SegDataSample

        return SegDataSample(gt_sem_seg=PixelData(data=torch.randint(2, (1, *shape))))

    def tta_model(self, max_detections: int) -> dict[str, Any]:
        return {"type": "SegTTAModel"}

    def merge_tiles(self, results: Iterable[Segmentation], windows: Sequence[Window]) -> Segmentation:
        return merge_label_maps(results, windows)

    def prediction_in(
        self, sample: Any, classes: Classes, score_threshold: float = 0.0
    ) -> Segmentation | None:
        if "pred_sem_seg" not in sample:
            return None
        labels = sample.pred_sem_seg.data[0]
        if labels.is_floating_point():  # as a head of one channel gives them
            labels = labels.long()
        return Segmentation(labels.numpy(force=True), classes)

    def truth_in(self, sample: Any, classes: Classes) -> Segmentation | None:
        if "gt_sem_seg" not in sample or sample.gt_sem_seg.shape != tuple(sample.ori_shape[:2]):
            return None
        return Segmentation(sample.gt_sem_seg.data[0].numpy(force=True), classes)

    def put_prediction(self, sample: Any, result: Segmentation) -> None:
        sample.pred_sem_seg = PixelData(data=torch.from_numpy(result.labels)[None])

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

    def picture_names(self, name: Path) -> list[Path]:
        return [name.with_suffix(".png"), name.with_name(f"{name.stem}{OVERLAY}.jpg")]

    def pictures(self, result: Segmentation, pixels: np.ndarray) -> Iterator[Image.Image]:
        yield result.label_map()
        yield result.draw(pixels)

    def compact(self, result: Segmentation) -> Segmentation:
        return Segmentation(result.labels.astype(np.uint8), result.classes)


def _places_for_a_list(request: Request) -> list[Path]:
    """Return the root, and each folder from there down to a split's label maps."""
    folders = [request.root]
    for split in request.splits:
        folders += [
            split.labels,
            *(folder for folder in split.labels.parents if request.root in folder.parents),
        ]
    return folders


def _describe_ade20k(request: Request) -> Description:
    """For a run, mmseg's own data set reads it, and its 20,000 label maps are not opened beforehand."""
    if request.cfg is None:
        return describe_pixels(request.splits, ade20k_classes(), ignored=0)
    for split in request.splits:
        list_pairs(split)  # which checks that images and label maps pair up
    return Description(tuple(ade20k_classes()), stock_dataset="ADE20KDataset")
