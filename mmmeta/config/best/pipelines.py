"""The recipe's augmentation, from the hosts' own transforms."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from mmengine.config import Config

from mmmeta.config.best.sizing import View
from mmmeta.data.decoding import Reading, read_image
from mmmeta.data.description import IMAGES, OBJECTS, PIXELS, Description
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import every_dataset
from mmmeta.log import note
from mmmeta.tasks import task_of
from mmmeta.tasks.task import spread

Steps = list[dict[str, Any]]

_LOAD = {"type": "LoadImageFromFile"}
_SCALES = (0.8, 1.25)
_SAMPLED_IMAGES = 32
_UPRIGHT = 0.25  # streets and rooms measure 0.45 and more, and microscope slides 0.15 at most


def choose_augmentation(found: Description, asked: Sequence[str], is_pretrained: bool) -> set[str]:
    if "none" in asked and len(set(asked)) > 1:
        raise UserError("--augment none cannot be joined with other names.")
    chosen, why = set(asked) - {"none"}, ""
    if not asked:
        is_upright = is_pretrained or has_an_up(found)
        chosen = {"flip", "scale", *(() if is_upright else ["vflip"])}
        up = (
            "ImageNet's photos have a"
            if is_pretrained
            else f"the images {'have a' if is_upright else 'show no'}"
        )
        why = f": {up} way up, and colour may be the label"
    note(f"Augment   {' '.join(sorted(chosen)) or 'none'}{why}. See augmented.jpg; --augment sets it")
    return chosen


def has_an_up(found: Description) -> bool:
    """Whether the tops of the images differ from their bottoms in one way, more than their two sides do."""
    import cv2

    small = []
    for path in spread(found.summaries[0].files, _SAMPLED_IMAGES) if found.summaries else ():
        with suppress(UserError):
            pixels = read_image(path, Reading(range=found.reading.range))
            small.append(cv2.resize(pixels, (8, 8), interpolation=cv2.INTER_AREA).astype(float))
    if len(small) < 2:
        return True
    return _lopsided(np.array(small), 1) - _lopsided(np.array(small), 2) > _UPRIGHT


def _lopsided(images: np.ndarray, axis: int) -> float:
    """From 0 to 1: how much of the change that a flip makes is the same in every image."""
    changes = images - np.flip(images, axis)
    return float((np.square(changes.mean(0)).mean() / max(np.square(changes).mean(), 1e-6)) ** 0.5)


def set_pipelines(cfg: Config, view: View, augment: Collection[str]) -> None:
    task, directions = task_of(cfg), {"flip": "horizontal", "vflip": "vertical"}
    flips = [
        {"type": "RandomFlip", "prob": 0.5, "direction": directions[key]}
        for key in directions
        if key in augment
    ]
    train, test = _PIPELINES[task.labels](view, augment, flips)
    for step in train:
        if step["type"] == "LoadAnnotations" and "masks" in task.onnx_outputs:
            step.update(with_mask=True, poly2mask=False)  # shrinking a bitmap shifts it
    for name, dataset in every_dataset(cfg):
        dataset.pipeline = train if name == "train" else test
        dataset.pop("filter_cfg", None)  # images with no objects teach what background is


def _resizing(scale: tuple[int, int], augment: Collection[str]) -> dict[str, Any]:
    jitter = {"type": "RandomResize", "ratio_range": _SCALES} if "scale" in augment else {"type": "Resize"}
    return {**jitter, "scale": scale, "keep_ratio": True}


def _objects(view: View, augment: Collection[str], flips: Steps) -> tuple[Steps, Steps]:
    labels, scale = {"type": "LoadAnnotations", "with_bbox": True}, (view.size, view.size)
    crop = (
        [{"type": "RandomCrop", "crop_size": view.crop, "allow_negative_crop": True}]
        if "scale" in augment
        else []
    )
    colour = [{"type": "YOLOXHSVRandomAug", "hue_delta": 3, "saturation_delta": 15, "value_delta": 20}]
    keys = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor")
    return (
        [
            _LOAD,
            {**labels},
            _resizing(scale, augment),
            *colour * ("colour" in augment),
            *crop,
            *flips,
            {"type": "PackDetInputs"},
        ],
        [_LOAD, _resizing(scale, ()), labels, {"type": "PackDetInputs", "meta_keys": keys}],
    )


def _pixels(view: View, augment: Collection[str], flips: Steps) -> tuple[Steps, Steps]:
    labels, scale, pack = {"type": "LoadAnnotations"}, (4 * view.size, view.size), {"type": "PackSegInputs"}
    ranges = {"contrast_range": (0.8, 1.2), "saturation_range": (0.8, 1.2)}
    colour = [{"type": "PhotoMetricDistortion", "brightness_delta": 16, "hue_delta": 4, **ranges}]
    crop = {"type": "RandomCrop", "crop_size": view.crop}
    return (
        [_LOAD, labels, _resizing(scale, augment), crop, *flips, *colour * ("colour" in augment), pack],
        [_LOAD, _resizing(scale, ()), {"type": "ResizeToMultiple", "size_divisor": 32}, labels, pack],
    )


def _classes(view: View, augment: Collection[str], flips: Steps) -> tuple[Steps, Steps]:
    centre: Steps = [
        {"type": "ResizeEdge", "scale": view.size},
        {"type": "CenterCrop", "crop_size": view.size},
    ]
    anywhere: Steps = [{"type": "RandomResizedCrop", "scale": view.size, "crop_ratio_range": (0.5, 1.0)}]
    colour = [
        {"type": "ColorJitter", "brightness": 0.2, "contrast": 0.2, "saturation": 0.2}
    ]  # mmcv's hue overflows in NumPy 2
    pack = {"type": "PackInputs"}
    return (
        [_LOAD, *(anywhere if "scale" in augment else centre), *flips, *colour * ("colour" in augment), pack],
        [_LOAD, *centre, pack],
    )


_PIPELINES = {OBJECTS: _objects, PIXELS: _pixels, IMAGES: _classes}
