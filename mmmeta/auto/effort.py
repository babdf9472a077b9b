"""How much a run can afford: the size of a new backbone, and how much of a pretrained one learns."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mmmeta.auto.budget import Budget
from mmmeta.auto.input_size import Input
from mmmeta.auto.rules import StartingModel
from mmmeta.utils.wording import amount


class ModelSize(NamedTuple):
    head_width: int
    flops: float  # of a training step, for each pixel, as a matrix product's that take equally long
    min_images: int


MODEL_SIZES = {
    "metaformer_dw_atto": ModelSize(48, 1.2e5, 0),
    "metaformer_dw_femto": ModelSize(64, 2.2e5, 0),
    "metaformer_dw_pico": ModelSize(96, 5e5, 300),
    "metaformer_dw_nano": ModelSize(128, 1.2e6, 2000),
}

# A larger model must have time for this many epochs, within these numbers of images seen.
_NEEDED_EPOCHS = 40
_NEEDED_IMAGES_SEEN = (5000, 50_000)

# The same measure as `ModelSize.flops`. It holds for pyramids of four stages, such as ResNet and PoolFormer.
_FLOPS_A_PARAMETER = 0.02
GAIN_OF_BFLOAT16 = 1.8

# What a step keeps for the backward pass, for each pixel in float32. A backbone's grows with its width, and
# so with the root of its parameters: the factor is 0.16 for PoolFormer-S12 and 0.36 for ResNet-50.
_BACKBONE_BYTES = 0.35
_HEAD_BYTES = 800
_BYTES_IN_BFLOAT16 = 0.6
_BYTES_A_PARAMETER = 16  # the weight, its gradient and the optimiser's state
_USABLE_MEMORY = 0.9


@dataclass(frozen=True)
class Effort:
    short_budget: bool  # training crops are small
    frozen_stages: int
    frozen_share: float  # of the images seen, for which the whole backbone is frozen
    in_words: str


LITTLE = Effort(True, 4, 1.0, "stays as it is")
_SOME = Effort(True, 2, 0.55, "keeps its first two stages, and the rest learn once the new layers have")
_PLENTY = Effort(False, -1, 0.1, "learns in all its stages, once the new layers have")

# The images that the whole model could be trained on, in the time given, from which each applies.
_IMAGES_SEEN_FOR_SOME = 2500
_IMAGES_SEEN_FOR_PLENTY = 40_000


def choose_effort(budget: Budget, start: StartingModel, short_budget_input: Input) -> Effort:
    if budget.on_gpu:
        return _PLENTY
    if not budget.minutes:
        return _SOME if start.can_freeze else _PLENTY
    if start.replaceable or start.small:
        flops = MODEL_SIZES.get(start.name or "", MODEL_SIZES["metaformer_dw_atto"]).flops
    else:
        flops = _FLOPS_A_PARAMETER * start.parameters / (GAIN_OF_BFLOAT16 if budget.has_bfloat16 else 1)
    images_seen = _affordable_images(budget, short_budget_input, flops)
    if images_seen < _IMAGES_SEEN_FOR_SOME:
        return LITTLE
    return _SOME if images_seen < _IMAGES_SEEN_FOR_PLENTY else _PLENTY


def choose_small_backbone(
    images: int, budget: Budget, model_input: Input, total_batch_size: int
) -> tuple[str, str]:
    """Return the largest that has enough images and time to learn from them, and a line that says so."""
    names = [name for name, model in MODEL_SIZES.items() if images >= model.min_images]
    limits = amount(images, "image")
    needed_images = min(max(_NEEDED_EPOCHS * images, _NEEDED_IMAGES_SEEN[0]), _NEEDED_IMAGES_SEEN[1])
    iters = budget.iters or (budget.epochs or 0) * math.ceil(images / total_batch_size)
    if budget.minutes:
        names = [
            name
            for name in names
            if _affordable_images(budget, model_input, MODEL_SIZES[name].flops) >= needed_images
        ]
        limits += f" and {budget.minutes:g} minutes on this machine"
    elif iters and iters * total_batch_size < needed_images:
        names = []
        limits = "so short a run"
    elif not budget.on_gpu:
        names = names[:2]
        limits += " on a CPU"
    name = names[-1] if names else next(iter(MODEL_SIZES))
    return name, f"Chosen    the backbone {name}, from scratch: the largest that suits {limits}"


def _affordable_images(budget: Budget, model_input: Input, flops_a_pixel: float) -> float:
    flops = 60 * (budget.minutes or 0) * budget.flops * budget.processes
    if 4 in model_input.strides:  # a detector's level at stride 4 doubles its work
        flops /= 2
    return flops / (flops_a_pixel * math.prod(model_input.crop))


def pixels_that_fit(budget: Budget, start: StartingModel) -> float:
    """Estimate the pixels of the largest batch on this GPU. Training splits a batch that does not fit."""
    bytes_a_pixel = _HEAD_BYTES + _BACKBONE_BYTES * start.parameters**0.5
    if budget.has_bfloat16:
        bytes_a_pixel *= _BYTES_IN_BFLOAT16
    spare = _USABLE_MEMORY * budget.memory - _BYTES_A_PARAMETER * start.parameters
    return max(spare, 0) / bytes_a_pixel
