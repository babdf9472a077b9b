"""Serve a run's training batches from a `FeatureCache`."""

import sys
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import is_main_process
from mmengine.runner import Runner
from torch import Tensor

from mmmeta.auto.control.feature_cache import FeatureCache, Forward
from mmmeta.config.files.trained import flips_in
from mmmeta.datasets.transforms.grid_windows import grid_step_of
from mmmeta.engine.hooks.machine_hooks import AutocastFeatures
from mmmeta.engine.runner import bare_model
from mmmeta.utils.console import new_console
from mmmeta.utils.progress import Progress


def forward_for(batch: Any, cache: FeatureCache, forward: Forward, runner: Runner) -> Forward:
    if grid_step_of(runner.train_dataloader.dataset):
        return cache.of_pieces(forward, partial(_whole_input, runner), batch["data_samples"])
    return cache.of_whole_images(forward, torch.bfloat16)


@torch.no_grad()
def fill(cache: FeatureCache, forward: Forward, runner: Runner) -> None:
    """Compute the features of all training images, as the steps would one by one."""
    dataset = runner.train_dataloader.dataset
    prepare = partial(_whole_input, runner)
    has_mirror_images = "horizontal" in flips_in(runner.cfg.train_dataloader)
    autocasts = [hook for hook in runner.hooks if isinstance(hook, AutocastFeatures)]
    dtype = next((hook.dtype for hook in autocasts if hook.stage == "train"), None)
    console = new_console(sys.stderr)  # a trial's other output is dropped
    console.quiet = not is_main_process()
    progress = Progress(console, "features", len(dataset))
    with closing(progress), torch.autocast(get_device(), dtype, enabled=dtype is not None):
        for index in range(len(dataset)):
            if grid_step_of(dataset):
                for is_mirrored in {False, has_mirror_images}:
                    cache.of_an_image(forward, prepare, index, is_mirrored)
            else:
                image = prepare(index)
                views = torch.cat([image, image.flip(3)]) if has_mirror_images else image
                cache.of_whole_images(forward, torch.bfloat16)(views)
            progress.update(index + 1)


def _whole_input(runner: Runner, index: int) -> Tensor:
    dataset = runner.train_dataloader.dataset
    step = grid_step_of(dataset)
    if step:
        image = torch.from_numpy(np.ascontiguousarray(step.whole(index).transpose(2, 0, 1)))
    else:
        image = dataset[index]["inputs"]
    return bare_model(runner).data_preprocessor({"inputs": [image]}, False)["inputs"]
