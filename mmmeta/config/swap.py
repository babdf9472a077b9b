"""--backbone: put one of our backbones into any config."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import combinations
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope

from mmmeta.config.reading import has_our_backbone
from mmmeta.config.timm_backbones import PREFIX, find_timm_model
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind, walk
from mmmeta.log import note
from mmmeta.models.arch import STRIDES
from mmmeta.models.backbones import SKELETON_OPTIONS
from mmmeta.models.variants import BACKBONES, find_arch
from mmmeta.tasks import task_of
from mmmeta.weights.catalogue import IMAGENET

_PROBE_SIDE = 256
_OTHER_BACKBONES_PARAMETERS = ("pos_embed", "pos_block", "cls_token", "relative_position", "backbone.")


def swap_backbone(cfg: Config, name: str) -> Config:
    """A copy of `cfg` with the backbone `name`, its ImageNet weights, and everything that depends on them."""
    swapped = deepcopy(cfg)
    set_backbone(swapped, name)
    return swapped


def set_backbone(cfg: Config, name: str) -> None:
    model = cfg.model
    widths = () if name.startswith(PREFIX) else find_arch(name).widths
    if not isinstance(old := model.get("backbone"), dict):
        raise UserError(f"this {kind(model)} has no model.backbone to replace.")
    old_channels, strides = _outputs(cfg)
    if name.startswith(PREFIX):
        return _set_timm_backbone(cfg, name, old_channels, strides)
    if any(kind(head) == "LRASPPHead" for head in walk(model)):  # it resizes to whatever fine maps it gets
        strides = [*STRIDES[: len(strides) - 1], strides[-1]]
    output_stride, indices = _stages_at(strides)
    if has_our_backbone(cfg):
        output_stride, indices = old.get("output_stride", 32), tuple(old.get("out_indices", range(4)))
    if not indices:
        raise UserError(
            f"this config cannot take {name}: its {kind(old)} gives maps at strides {strides}, and ours have "
            f"{list(STRIDES)}, or, dilated, [4, 8, 16, 16] or [4, 8, 8, 8]."
        )
    if shared := next((node["shared_head"] for node in walk(model) if node.get("shared_head")), None):
        raise UserError(f"this config cannot take {name}: its {kind(shared)} is a stage of the old backbone.")
    channels = [widths[index] for index in indices]
    kept = SKELETON_OPTIONS if has_our_backbone(cfg) else ("in_channels",)
    model.backbone = {
        **{key: old[key] for key in kept if key in old},
        **BACKBONES[name],
        **({"output_stride": output_stride} if output_stride < STRIDES[-1] else {}),
        "out_indices": indices,
        "init_cfg": {"type": "Pretrained", "checkpoint": name},
    }
    changes = [f"{kind(old)} -> {name} at strides {strides}"]
    fit_head = task_of(cfg).fit_head
    changes += fit_head(model, name) if fit_head else _fit_channels(model, old_channels, channels)
    changes += _fit_normalisation(cfg) + _drop_old_settings(cfg)
    note(f"Backbone  {'; '.join(changes)}")


def _set_timm_backbone(cfg: Config, name: str, old_channels: list[int], strides: list[int]) -> None:
    found, model = find_timm_model(name), cfg.model
    places = {stride: place for place, stride in enumerate(found.strides)}
    if len(set(strides)) < len(strides) or not places.keys() >= set(strides):
        raise UserError(
            f"this config cannot take {name}: it needs maps at strides {strides}, not {found.strides}."
        )
    channels, old = [found.channels[places[stride]] for stride in strides], model.backbone
    model.backbone = {
        "type": "mmmeta.TimmBackbone",
        "arch": found.arch,
        "out_indices": tuple(places[stride] for stride in strides),
        **{key: old[key] for key in ("in_channels",) if key in old},
        "init_cfg": {"type": "Pretrained", "checkpoint": name},
    }
    changes = [f"{kind(old)} -> {name} at strides {strides}"]
    if task_of(cfg).fit_head:
        model.neck, model.head.in_channels = {"type": "GlobalAveragePooling"}, channels[-1]
    else:
        changes += _fit_channels(model, old_channels, channels)
    changes += _fit_normalisation(cfg, found.normalisation) + _drop_old_settings(cfg)
    note(f"Backbone  {'; '.join(changes)}")


def _stages_at(strides: list[int]) -> tuple[int, tuple[int, ...]]:
    """The largest output stride that has maps at `strides`, and the latest stages that give them."""
    for output_stride in (32, 16, 8):
        for indices in reversed(list(combinations(range(4), len(strides)))):
            if [min(STRIDES[index], output_stride) for index in indices] == strides:
                return output_stride, indices
    return 32, ()


def _outputs(cfg: Config) -> tuple[list[int], list[int]]:
    """The channels and strides of the old backbone's maps. Only running it tells them for every type."""
    old = ConfigDict(
        {k: v for k, v in deepcopy(cfg.model.backbone).items() if k not in ("init_cfg", "pretrained")}
    )
    try:
        with DefaultScope.overwrite_default_scope(cfg.model.get("_scope_") or cfg.get("default_scope")):
            with torch.random.fork_rng(devices=[]):
                backbone = MODELS.build(old)
            if has_our_backbone(cfg):
                return backbone.out_channels, backbone.out_strides
            side = max(np.atleast_1d(old.get("img_size") or _PROBE_SIDE))
            images, backbone = (
                torch.zeros(2, old.get("in_channels", 3), side, side),
                revert_sync_batchnorm(backbone),
            )
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                backbone.train()  # which leaves frozen norms as they are
                maps = backbone(images)
                backbone.eval()
                in_tests = backbone(images[:1])
        maps, in_tests = ([item] if torch.is_tensor(item) else item for item in (maps, in_tests))
        found = [x.shape[1] for x in maps], [round(side / x.shape[3]) for x in maps]
    except Exception as error:  # any package's backbone
        raise UserError(
            f"cannot tell what the config's {kind(old)} gives, since running it failed: {error}"
        ) from error
    if len(in_tests) != len(maps):
        raise UserError(
            f"the config's {kind(old)} cannot be replaced: it gives more maps in training than in tests."
        )
    return found


def _fit_channels(model: ConfigDict, old: list[int], new: list[int]) -> list[str]:
    if neck := model.get("neck"):
        consumers = {"neck": [neck[0] if isinstance(neck, Sequence) else neck]}
    else:
        consumers = {key: _readers(value) for key, value in model.items() if key.endswith("head") and value}
    changes = []
    if passed := {"SSDNeck": len(new), "JPU": len(new) - 1}.get(kind(neck) if isinstance(neck, dict) else ""):
        changes += _fit_behind_neck(model, new[:passed])
    for place, parts in consumers.items():
        for part in parts:
            changes += [f"{place} {key} {part[key]}" for key in _refit(part, old, new)]
    return changes


def _fit_behind_neck(model: ConfigDict, passed: list[int]) -> list[str]:
    """For a neck whose first outputs are the backbone's own maps."""
    if "out_channels" in model.neck:
        model.neck.out_channels = (*passed, *model.neck.out_channels[len(passed) :])
    for head in walk([value for key, value in model.items() if key.endswith("head")]):
        if isinstance(taken := head.get("in_channels"), int):
            head.in_channels = dict(enumerate(passed)).get(head.get("in_index", -1), taken)
        elif taken:
            indices = head.get("in_index", range(len(taken)))
            head.in_channels = [
                dict(enumerate(passed)).get(i, n) for i, n in zip(indices, taken, strict=True)
            ]
    return ["the heads' channels"]


def _readers(head: Any) -> list[ConfigDict]:
    """The parts of a head that read the backbone's maps."""
    if not isinstance(head, dict):
        return list(head)
    return [
        head,
        *(
            part
            for key, value in head.items()
            if key.endswith(("_head", "_extractor"))
            for part in walk(value)
        ),
    ]


def _refit(part: ConfigDict, old: list[int], new: list[int]) -> list[str]:
    index = part.get("in_index", -1 if isinstance(part.get("in_channels"), int) else range(len(old)))

    def pick(channels: list[int]) -> Any:
        return channels[index] if isinstance(index, int) else [channels[i] for i in index]

    values = {"in_channels": (pick(old), pick(new)), "c1_in_channels": (old[0], new[0])}
    if part.get("input_transform") == "resize_concat":
        values["channels"] = (sum(pick(old)), sum(pick(new)))
    elif part.get("num_convs") == 0:
        values["channels"] = values["in_channels"]
    if "roi_layer" in part:
        values["out_channels"] = (old[-1], new[-1])
    changed = []
    for key, (before, after) in values.items():
        value = list(part[key]) if isinstance(part.get(key), tuple) else part.get(key)
        if isinstance(value, list) and isinstance(before, list) and value != before:
            # YOLOv3's neck lists them from the top. Any other list was wrong where the neck does not look.
            before, after = value, after[::-1] if value == before[::-1] else after
        if value == before:
            part[key] = tuple(after) if isinstance(part[key], tuple) else after
            changed.append(key)
    return changed


def _fit_normalisation(cfg: Config, stats: dict[str, Any] = IMAGENET) -> list[str]:
    preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor")
    if preprocessor is None or cfg.model.backbone.get("in_channels", 3) != 3:
        return []
    wanted = {**stats, task_of(cfg).rgb_key: True}
    if all(preprocessor.get(key) == value for key, value in wanted.items()):
        return []
    preprocessor.update(wanted)
    preprocessor.pop("rgb_to_bgr", None)
    return [
        "input normalised as ImageNet RGB"
        if stats == IMAGENET
        else "input normalised as timm's weights expect"
    ]


def _drop_old_settings(cfg: Config) -> list[str]:
    dropped = [key for key in ("pretrained", "init_cfg") if cfg.model.pop(key, None)]
    if cfg.get("load_from"):
        cfg.load_from = None
        dropped.append("load_from")
    wrapper = cfg.get("optim_wrapper") or {}
    if "Decay" in str(wrapper.get("constructor")):  # it counts layers by the old backbone's names
        dropped.append(wrapper.pop("constructor"))
        wrapper.pop("paramwise_cfg", None)
    custom = (wrapper.get("paramwise_cfg") or {}).get("custom_keys", {})
    if stale := [key for key in custom if any(part in key for part in _OTHER_BACKBONES_PARAMETERS)]:
        for key in stale:
            del custom[key]
        dropped.append(f"{len(stale)} optimiser rules")
    return [f"dropped {', '.join(dropped)}"] if dropped else []
