"""From data statistics and a budget to a `Plan`. Nothing here reads a file, a clock or a device."""

import math
from dataclasses import dataclass, replace
from statistics import median

from mmmeta.auto.budget import Budget
from mmmeta.auto.cached_input import CachedInput, choose_cached_input
from mmmeta.auto.effort import (
    LITTLE,
    MODEL_SIZES,
    Effort,
    choose_effort,
    choose_small_backbone,
    pixels_that_fit,
)
from mmmeta.auto.input_size import Input, choose_input
from mmmeta.auto.rules import Rules, StartingModel
from mmmeta.auto.statistics import DataStatistics
from mmmeta.flags import Flags
from mmmeta.models.backbones.variants import SMALL_ARCHS
from mmmeta.utils.errors import UserError

_USUAL_HEAD_WIDTH = 64
_HEAD_WIDTH_ON_CACHED_FEATURES = 48  # which learns as much in a step, and takes a quarter less time
_LARGEST_IN_A_MOSAIC = 0.5  # a large object's side, of its image's; a quarter would cut larger ones up
_POOL_BYTES = 2**29  # of the batches and features that are kept for reuse
_SMALLEST_POOL = 30
_GPU_BATCH_SIZES = (4, 8, 12, 16)
_LEAST_SIZE_ON_A_GPU = 224


@dataclass(frozen=True)
class Plan:
    """A config reads these as `plan`. configs/_base_/plan.py explains each."""

    num_classes: int
    class_weights: list[float] | None
    size: int
    crop: tuple[int, int]
    tile: int | None
    augment: tuple[str, ...]
    pretrained: bool
    backbone: str | None
    small_backbone: bool
    frozen_stages: int
    held_iters: int | None
    pretrained_layers: str
    cached_features: bool
    reuse: int
    pool: int
    strides: tuple[int, ...]
    level_strides: tuple[int, ...]
    out_indices: tuple[int, ...]
    channels: list[int]
    head_width: int
    new_heads: bool
    anchor_scales: list[float] | None
    on_gpu: bool
    batch_size: int
    total_batch_size: int
    iters: int


def choose_plan(
    data: DataStatistics, budget: Budget, rules: Rules, start: StartingModel, flags: Flags
) -> tuple[Plan, list[str]]:
    """Return the plan, and a line that explains each choice. What `flags` state is not chosen."""
    most_pixels = pixels_that_fit(budget, start)
    rules = _within_memory(rules, most_pixels)

    def input_for(short_budget: bool) -> Input:
        return choose_input(
            data, rules, start, flags, budget.on_gpu, short_budget, _takes_mosaics(data, rules, flags)
        )

    effort = choose_effort(budget, start, input_for(short_budget=True)) if rules.follow_budget else None
    model_input = input_for(short_budget=bool(effort and effort.short_budget))
    cached = None
    if effort and (effort.short_budget or not budget.minutes):
        cached = choose_cached_input(data, budget, rules, start, flags, _takes_mosaics(data, rules, flags))
    if cached:
        effort = LITTLE
        model_input = cached.input
        rules = replace(rules, reuse=1)
    reasons = list(model_input.reasons)
    batch_size = flags.batch_size or rules.batch_size
    if not batch_size:
        batch_size = _batch_size(data, budget, rules, model_input, most_pixels, reasons)
    batch_size *= flags.accumulate or 1
    total_batch_size = batch_size * budget.processes

    backbone = None
    widths = start.widths
    if start.replaceable:
        backbone, reason = choose_small_backbone(data.images, budget, model_input, total_batch_size)
        widths = SMALL_ARCHS[backbone].widths
        reasons.append(reason)
    model_size = MODEL_SIZES.get(backbone or start.name or "")
    head_width = model_size.head_width if model_size else _USUAL_HEAD_WIDTH
    strides = tuple(sorted({*rules.strides, *model_input.strides}))
    out_indices = _stages_at(strides, start.strides)
    channels = [widths[index] for index in out_indices]
    if start.is_pooled and start.token_width:
        channels = [start.token_width]

    freezing = effort if start.can_freeze else None
    reuse = _reuse(freezing, budget, rules, reasons)
    iters, held_iters = _with_frozen_start(_length(data, rules, start, total_batch_size), freezing, reuse)
    if not (budget.minutes or budget.iters or budget.epochs):
        reasons.append(f"Chosen    {iters:,} iterations. --minutes or --iters sets another length")
    if cached:
        reasons.append("Chosen    to compute each image's features once, and to train on those")
    if rules.augments:
        augment = _augmentation(data, rules, start, flags, model_input, cached, reasons)
    else:
        augment = _own_flip(data, reasons)

    plan = Plan(
        num_classes=data.num_classes,
        class_weights=_class_weights(data.class_counts),
        size=model_input.size,
        crop=model_input.crop,
        tile=model_input.tile,
        augment=augment,
        pretrained=start.pretrained,
        backbone=backbone,
        small_backbone=start.small or start.replaceable,
        frozen_stages=freezing.frozen_stages if freezing else -1,
        held_iters=held_iters,
        pretrained_layers="backbone.net" if start.token_width else "backbone",
        cached_features=cached is not None,
        reuse=reuse,
        pool=_pool(
            data.images / total_batch_size, batch_size * math.prod(model_input.crop), strides, channels
        ),
        strides=strides,
        level_strides=model_input.strides,
        out_indices=out_indices,
        channels=channels,
        head_width=_HEAD_WIDTH_ON_CACHED_FEATURES if cached else head_width,
        new_heads=start.new_heads,
        anchor_scales=_anchor_scales(data, model_input, rules.anchor_strides),
        on_gpu=budget.on_gpu,
        batch_size=batch_size,
        total_batch_size=total_batch_size,
        iters=iters,
    )
    return plan, reasons


def _reuse(freezing: Effort | None, budget: Budget, rules: Rules, reasons: list[str]) -> int:
    """Reuse saves a CPU's time. In a given number of iterations or epochs, new batches teach more."""
    if freezing is None:
        return 1
    reuse = rules.reuse if freezing.short_budget and not (budget.iters or budget.epochs) else 1
    line = f"Chosen    that the pretrained backbone {freezing.in_words}"
    reasons.append(line if reuse == 1 else f"{line}; while it stands still, its features serve {reuse} steps")
    return reuse


def _with_frozen_start(iters: int, freezing: Effort | None, reuse: int) -> tuple[int, int | None]:
    """Return the length with the steps that reuse a batch, and the frozen ones. None stands for all."""
    if freezing is None:
        return iters, 0
    frozen_batches = round(freezing.frozen_share * iters)
    return iters + frozen_batches * (reuse - 1), frozen_batches * reuse if freezing.frozen_share < 1 else None


def _pool(epoch_length: float, batch_pixels: int, strides: tuple[int, ...], channels: list[int]) -> int:
    """Return how many batches to keep: an epoch's at most, or a short run would dwell on its first ones."""
    values_a_pixel = sum(width / stride**2 for width, stride in zip(channels, strides, strict=False))
    batch_bytes = batch_pixels * (3 + 2 * values_a_pixel)  # 8-bit colours and 16-bit features
    return max(1, int(min(max(epoch_length, _SMALLEST_POOL), _POOL_BYTES / batch_bytes)))


def _within_memory(rules: Rules, most_pixels: float) -> Rules:
    """Return rules that fit the memory. The batch gives way first, and only then the size."""
    fitting_side = math.sqrt(most_pixels / min(_GPU_BATCH_SIZES)) / rules.crop_share
    if fitting_side >= rules.max_size_on_gpu:
        return rules
    return replace(rules, max_size_on_gpu=max(32 * int(fitting_side / 32), _LEAST_SIZE_ON_A_GPU))


def _batch_size(
    data: DataStatistics,
    budget: Budget,
    rules: Rules,
    model_input: Input,
    most_pixels: float,
    reasons: list[str],
) -> int:
    if budget.on_gpu:
        fitting = [size for size in _GPU_BATCH_SIZES if size * math.prod(model_input.crop) <= most_pixels]
        wanted = max(fitting, default=min(_GPU_BATCH_SIZES))
        why = "to keep a GPU busy"
        if wanted < max(_GPU_BATCH_SIZES):
            why = f"to fit the GPU's {budget.memory / 1e9:.1f} GB of free memory"
    else:
        power_of_two = 2 ** round(math.log2(2**18 / math.prod(model_input.crop)))
        wanted = int(_clip(power_of_two, *rules.cpu_batch_sizes))
        why = "since a CPU learns most from many small steps"
    batch_size = max(2, min(wanted, data.images // (4 * budget.processes)))
    reasons.append(f"Chosen    batches of {batch_size} images, {why}")
    return batch_size


def _stages_at(strides: tuple[int, ...], stage_strides: tuple[int, ...]) -> tuple[int, ...]:
    stages = {stride: index for index, stride in enumerate(stage_strides)}
    if not stages.keys() >= set(strides):
        raise UserError(
            f"this data needs features at strides {list(strides)}, and the backbone has "
            f"{list(stage_strides)}."
        )
    return tuple(stages[stride] for stride in strides)


def _takes_mosaics(data: DataStatistics, rules: Rules, flags: Flags) -> bool:
    if flags.augment:
        return "mosaic" in flags.augment
    # A mosaic moves objects, and where a flip changes a label, an object's place may be that label.
    has_sides = data.flips.has_left_and_right or data.flips.has_up_and_down
    is_small = data.objects is not None and data.objects.large < _LARGEST_IN_A_MOSAIC
    return rules.follow_objects and is_small and not has_sides


def _augmentation(
    data: DataStatistics,
    rules: Rules,
    start: StartingModel,
    flags: Flags,
    model_input: Input,
    cached: CachedInput | None,
    reasons: list[str],
) -> tuple[str, ...]:
    if "mosaic" in flags.augment and not rules.follow_objects:
        raise UserError("--augment mosaic is for detection and instance segmentation.")
    if "none" in flags.augment and len(set(flags.augment)) > 1:
        raise UserError("--augment none cannot be joined with other names.")
    if flags.augment:
        augment = tuple(sorted(set(flags.augment) - {"none"}))
        why = "as --augment asks"
    else:
        augment, why = _safe_augmentation(data, start)
        if cached:
            augment = ("flip",) if "flip" in augment and cached.is_mirrored else ()
            why = "since any other view of an image would need features of its own"
        # Each tile is cut from a large image, which would take a mosaic four times as long.
        if _takes_mosaics(data, rules, flags) and not model_input.tile:
            augment = tuple(sorted((*augment, "mosaic")))
    reasons.append(
        f"Augment   {' '.join(augment) or 'none'}, {why}. augmented.jpg shows it, and --augment changes it"
    )
    return augment


def _own_flip(data: DataStatistics, reasons: list[str]) -> tuple[str, ...]:
    """Say whether a config's own pipeline may keep its flip."""
    if data.flips.has_left_and_right:
        reasons.append("Augment   no flips, since mirroring makes one class look like another")
        return ()
    if data.earlier_flips is not None and "horizontal" not in data.earlier_flips:
        reasons.append("Augment   no flips, as in the earlier run")
        return ()
    return ("flip",)


def _safe_augmentation(data: DataStatistics, start: StartingModel) -> tuple[tuple[str, ...], str]:
    flips = data.flips
    if flips.has_left_and_right:
        return ("scale",), "and no flips, since mirroring makes one class look like another"
    if data.earlier_flips is not None:
        mirrors = ["flip"] if "horizontal" in data.earlier_flips else []
        turns_over = ["vflip"] if "vertical" in data.earlier_flips and not flips.has_up_and_down else []
        return (*mirrors, "scale", *turns_over), "with the earlier run's flips, as far as this data allows"
    if flips.has_up_and_down:
        return ("flip", "scale"), "and never upside down, since that makes one class look like another"
    if start.pretrained:
        return ("flip", "scale"), "and never upside down, since the pretrained weights expect upright images"
    if flips.has_a_top:
        return ("flip", "scale"), "and never upside down, since these images may have a top and a bottom"
    why = "also upside down, since these images seem to have no top or bottom"
    return ("flip", "scale", "vflip"), why


def _length(data: DataStatistics, rules: Rules, start: StartingModel, total_batch_size: int) -> int:
    """Return the usual length. A flag's length then stretches the schedule, as it does any config's."""
    length = rules.length
    if start.pretrained and rules.pretrained_length:
        length = rules.pretrained_length
    wanted = length["epochs"] * data.images // total_batch_size
    return int(_clip(wanted, length["min_iters"], length["max_iters"]))


def _class_weights(counts: tuple[int, ...]) -> list[float] | None:
    """Weigh each class by the root of how much rarer it is than the usual one, from 1/4 to 4."""
    if not any(counts):
        return None
    usual = median(count for count in counts if count)
    return [round(_clip((usual / max(count, 1)) ** 0.5, 0.25, 4), 2) for count in counts]


def _anchor_scales(
    data: DataStatistics, model_input: Input, strides: tuple[int, int] | None
) -> list[float] | None:
    """Return scales whose two smallest bracket the smallest objects, and whose largest span the largest."""
    if strides is None or data.objects is None:
        return None
    longer_side = model_input.size
    if model_input.tile:
        longer_side = round(model_input.size * data.side / model_input.tile)
    for_the_smallest = 0.85 * data.objects.smallest * longer_side / strides[0]
    for_the_largest = data.objects.largest * longer_side / strides[1] / 1.5
    scale = _clip(max(for_the_smallest, for_the_largest), 1.5, 4)
    # Levels overlap by one scale: a short run needs many positives, but more would drown the small objects.
    return [round(scale * 2 ** (step / 3), 2) for step in range(4)]


def _clip(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
