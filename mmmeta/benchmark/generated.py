"""Batches of noise with random labels, for measuring a config with no data."""

from typing import Any

import torch
from mmengine.config import Config

from mmmeta.tasks import task_of


def generated_batch(cfg: Config, size: int | None, batch_size: int) -> dict[str, Any]:
    """Return noise at the size that the recipe gives a 3:5 photograph or a crop."""
    torch.manual_seed(0)
    task = task_of(cfg)
    shape = task.export.usual_shape(size)
    samples = [task.export.random_sample(shape) for _ in range(batch_size)]
    for sample in samples:
        sample.set_metainfo({"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0)})
    images = torch.randint(256, (batch_size, 3, *shape), dtype=torch.uint8)
    return {"inputs": images if task.config.fill is None else list(images), "data_samples": samples}
