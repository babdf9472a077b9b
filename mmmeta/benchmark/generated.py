"""Batches of noise with random labels, for measuring a config with no data."""

from typing import Any

import torch
from mmengine.config import Config
from mmengine.structures import InstanceData, PixelData

from mmmeta.engine.configs import is_classifier, is_segmentor

_OBJECTS = 7  # COCO's mean for an image


def generated_batch(cfg: Config, size: int | None, batch_size: int) -> dict[str, Any]:
    """At the size that the recipe gives a 3:5 photograph or a crop."""
    torch.manual_seed(0)
    if is_classifier(cfg):
        labelled, shape = _class, (size or 224,) * 2
    elif is_segmentor(cfg):
        labelled, shape = _label_map, (size or 512,) * 2
    else:
        labelled, shape = _objects, ((size or 1333) * 3 // 5, size or 1333)
    samples = [labelled(shape) for _ in range(batch_size)]
    for sample in samples:
        sample.set_metainfo({"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0)})
    images = torch.randint(256, (batch_size, 3, *shape), dtype=torch.uint8)
    return {"inputs": images if is_classifier(cfg) else list(images), "data_samples": samples}


def _class(shape: tuple[int, ...]) -> Any:
    from mmpretrain.structures import DataSample

    return DataSample().set_gt_label(0)


def _label_map(shape: tuple[int, ...]) -> Any:
    from mmseg.structures import SegDataSample

    return SegDataSample(gt_sem_seg=PixelData(data=torch.randint(2, (1, *shape))))


def _objects(shape: tuple[int, ...]) -> Any:
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks

    corner, extent = torch.rand(2, _OBJECTS, 2) * torch.tensor(shape[::-1]) / 2
    instances = InstanceData(
        bboxes=torch.cat([corner, corner + extent], dim=1),
        labels=torch.zeros(_OBJECTS, dtype=torch.long),
        masks=BitmapMasks(torch.ones(_OBJECTS, *shape, dtype=torch.uint8).numpy(), *shape),
    )
    return DetDataSample(gt_instances=instances)
