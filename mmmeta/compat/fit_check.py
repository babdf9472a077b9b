"""Fault: the frameworks never compare a backbone with the rest of its model.

Wrong channels fail deep inside a convolution. Wrong strides or input colours train, to a lower score.
"""

import warnings
from collections.abc import Iterator, Sequence
from math import isclose
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from mmmeta.registry import stock_class
from mmmeta.utils.errors import SetupWarning, UserError
from mmmeta.weights.catalogue import IMAGENET

_PROBE_SIDE = 128
_STRIDE_TOLERANCE = 0.25  # YOLACT and SSD state strides such as 550 / 69


def repair(skeleton: ModuleType) -> None:
    register_module_module_registration_hook(_check)


def _check(model: nn.Module, name: str, part: nn.Module | None) -> None:
    # A model of the user's own may put anything between its parts.
    if part is None or not _is_from(model, "mmdet.models.detectors", "mmseg.", "mmpretrain."):
        return
    backbone: Any = part if name == "backbone" else model._modules.get("backbone")
    neck = model._modules.get("neck")
    if not _is_from(backbone, "mmmeta.models.backbones.metaformer", "mmmeta.models.backbones.skeleton"):
        return
    if name == "backbone":
        _check_colours(getattr(model, "data_preprocessor", None), backbone)
    elif not _is_from(model, "mmpretrain."):
        if name == "neck" or (neck is None and name in ("decode_head", "auxiliary_head")):
            _check_channels(backbone, name, part[0] if isinstance(part, nn.Sequential) else part)
        if name in ("bbox_head", "rpn_head", "roi_head", "decode_head", "auxiliary_head"):
            _check_strides(backbone, neck, name, part)


def _is_from(module: nn.Module | None, *packages: str) -> bool:
    return stock_class(module).__module__.startswith(packages)


def _check_colours(preprocessor: Any, backbone: Any) -> None:
    is_stock = _is_from(preprocessor, "mmdet.", "mmseg.", "mmpretrain.")
    if not (is_stock and backbone.pretrained_entries() and backbone.in_channels == 3):
        return
    stats = {key: getattr(preprocessor, key, torch.zeros(1)) for key in IMAGENET}
    if any(value.is_meta for value in stats.values()):
        return
    is_rgb = any(
        vars(preprocessor).get(key) for key in ("_channel_conversion", "channel_conversion", "to_rgb")
    )
    if not is_rgb or any(
        (stats[key].view(-1) - stats[key].new_tensor(IMAGENET[key])).abs().max() > 1 for key in stats
    ):
        switch = "to_rgb" if hasattr(preprocessor, "to_rgb") else "bgr_to_rgb"
        warnings.warn(
            "the backbone's published weights expect RGB input with ImageNet's normalisation, which this "
            f"model's data_preprocessor does not give. Set mean={IMAGENET['mean']}, std={IMAGENET['std']} "
            f"and {switch}=True there.",
            SetupWarning,
            stacklevel=2,
        )


def _check_channels(backbone: Any, name: str, part: nn.Module) -> None:
    given = backbone.out_channels
    taken = getattr(part, "in_channels", None)
    index = getattr(part, "in_index", None)
    if not _is_from(part, "mmdet.", "mmseg.") or not isinstance(taken, int | list | tuple):
        return
    if index is not None:
        return _check_indexed(backbone, name, part, taken, index)
    if isinstance(taken, int):
        if taken not in given:
            _refuse(backbone, f"the {name} takes {taken} channels", backbone.out_indices, name, given[-1])
        return
    unused = getattr(part, "start_level", 0)
    from_top = type(part).__name__ == "YOLOV3Neck"
    if len(taken) == len(given) and list(taken[unused:]) == (given[::-1] if from_top else given)[unused:]:
        return
    indices = backbone.out_indices
    if len(taken) != len(given):  # necks with fewer inputs take the coarse ones
        named = [stage for stage, width in enumerate(backbone.arch.widths) if width in taken]
        indices = named if len(named) == len(taken) else range(4)[-len(taken) :]
    channels = [backbone.arch.widths[stage] for stage in indices][:: -1 if from_top else 1]
    _refuse(backbone, f"the {name} takes {list(taken)} channels", indices, name, channels)


def _check_indexed(backbone: Any, name: str, head: Any, taken: Any, index: Any) -> None:
    """Check one of mmseg's heads, which pick their features by `in_index`."""
    picked = [index] if isinstance(index, int) else index
    stages = backbone.out_indices
    is_short = not all(-len(stages) <= position < len(stages) for position in picked)
    if is_short:
        stages = range(4)
    if not all(-4 <= position < 4 for position in picked):
        raise UserError(f"the {name} has in_index={index}, but the backbone has only four stages, 0 to 3.")
    channels = [backbone.arch.widths[stages[position]] for position in picked]
    if is_short or taken not in (channels, tuple(channels), sum(channels)):
        shown = channels[0] if isinstance(index, int) else channels
        _refuse(backbone, f"the {name} takes {taken} channels from map {index}", stages, name, shown)
    fine = getattr(head, "c1_bottleneck", None)  # DeepLabV3+
    if fine is not None and fine.in_channels != backbone.out_channels[0]:
        fault = f"the {name} takes {fine.in_channels} channels from the first map"
        _refuse(backbone, fault, stages, name, backbone.out_channels[0], "c1_in_channels")


def _check_strides(backbone: Any, neck: nn.Module | None, name: str, head: nn.Module) -> None:
    for wanted, takes_all in _assumed_strides(head):
        given = _strides_after(neck, backbone)
        if given is None:
            return
        picked = getattr(head, "in_index", None)
        if picked:  # Semantic FPN's head only needs their ratios
            given = [given[index] for index in picked if index < len(given)]
            if given:
                wanted = [stride * given[0] / wanted[0] for stride in wanted]
        counts_fit = len(given) == len(wanted) or (len(given) > len(wanted) and not takes_all)
        if counts_fit and all(min(a, b) > 32 or _near(a, b) for a, b in zip(given, wanted, strict=False)):
            continue
        stages = [
            i for i, stride in enumerate(backbone.arch.strides) if any(_near(stride, b) for b in wanted)
        ]
        first = neck[0] if isinstance(neck, nn.Sequential) else neck
        skipped = range(max(0, stages[0] - getattr(first, "start_level", 0)), stages[0]) if stages else ()
        stages = [*skipped, *stages]
        fault = f"the {name} assumes strides {[round(stride) for stride in wanted]} and gets {given}"
        if not stages or tuple(stages) == backbone.out_indices:
            raise UserError(f"{fault}. Change the neck's levels, or the head's strides.")
        channels = [backbone.arch.widths[stage] for stage in stages][:: -1 if wanted[0] > wanted[-1] else 1]
        takes_one = isinstance(getattr(first, "in_channels", None), int)
        _refuse(backbone, fault, stages, "neck" if neck else name, channels[-1] if takes_one else channels)


def _near(a: float, b: float) -> bool:
    return isclose(a, b, rel_tol=_STRIDE_TOLERANCE)


def _assumed_strides(head: nn.Module) -> Iterator[tuple[list[float], bool]]:
    """Yield each list of strides in a head, and whether it must name every level."""
    for part in head.modules():
        if not _is_from(part, "mmdet.", "mmseg."):
            continue
        priors = getattr(part, "prior_generator", None)
        if priors is not None:
            yield [stride[0] for stride in priors.strides], True
        elif getattr(part, "feature_strides", None):
            yield list(vars(part)["feature_strides"]), False
    extractors = getattr(head, "bbox_roi_extractor", None) if _is_from(head, "mmdet.") else None
    if extractors is not None:
        for extractor in extractors.modules():
            strides = getattr(extractor, "featmap_strides", None)
            if strides:
                yield list(strides), False


def _strides_after(neck: nn.Module | None, backbone: Any) -> list[int] | None:
    """Run the neck, since only that tells the strides for every type. Return None if it cannot run yet."""
    if neck is None:
        return backbone.out_strides
    sizes = zip(backbone.out_channels, backbone.out_strides, strict=True)
    features = tuple(
        torch.zeros(1, channels, _PROBE_SIDE // stride, _PROBE_SIDE // stride) for channels, stride in sizes
    )
    modes = {module: module.training for module in neck.modules()}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            widths = [x.shape[3] for x in neck.eval()(features)]
    except Exception:  # as with an op that needs a GPU; training will tell
        return None
    finally:
        for module, mode in modes.items():
            module.training = mode
    strides: list[int] = []
    for index, width in enumerate(widths):  # a map of one pixel cannot shrink, but its stride doubles
        strides.append(
            2 * strides[-1] if index and widths[index - 1] == width == 1 else round(_PROBE_SIDE / width)
        )
    return strides


def _refuse(
    backbone: Any, fault: str, stages: Sequence[int], name: str, channels: Any, key: str = "in_channels"
) -> NoReturn:
    raise UserError(
        f"{fault}, but the backbone gives {backbone.out_channels} channels at strides "
        f"{backbone.out_strides}. Set model.backbone.out_indices={tuple(stages)} and "
        f"model.{name}.{key}={channels}."
    )
