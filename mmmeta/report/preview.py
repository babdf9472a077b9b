"""augmented.jpg: some training samples, as the model gets them."""

from typing import Any

import numpy as np
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from mmmeta.config.files.stored import PREVIEW
from mmmeta.engine.seeded_batches import seed_generators
from mmmeta.report.collector import optional
from mmmeta.tasks import task_of
from mmmeta.utils.drawing import sheet
from mmmeta.utils.saving import Folder

_IMAGES = 3
_DRAWS = 4
_SIDE = 480


class Preview(Hook):
    """A row for each of a few images, so that what augmentation changes shows along it."""

    def __init__(self, out: Folder) -> None:
        self.out = out

    def before_train(self, runner: Runner) -> None:
        if is_main_process():
            with optional(PREVIEW):
                dataset = runner.train_dataloader.dataset
                indices = [row * len(dataset) // _IMAGES for row in range(_IMAGES) for _ in range(_DRAWS)]
                pictures = [_drawn(runner, dataset, index, seed) for seed, index in enumerate(indices)]
                self.out.write(PREVIEW, sheet(pictures, [""] * len(pictures), _DRAWS))


def _drawn(runner: Runner, dataset: Any, index: int, seed: int) -> Image.Image:
    seed_generators(seed)  # training seeds them again at each step
    item = dataset[index]
    bands = item["inputs"].permute(1, 2, 0).byte().numpy()
    sample = item["data_samples"]
    pixels = bands[..., ::-1] if bands.shape[2] == 3 else np.repeat(bands[..., :1], 3, 2)
    sample.set_metainfo({"ori_shape": pixels.shape[:2]})
    task = task_of(runner.cfg)
    truth = task.results.truth_in(sample, tuple(dataset.metainfo["classes"]))
    if truth is None:
        return Image.fromarray(pixels)
    return task.results.draw_labels(truth, pixels, _SIDE)
