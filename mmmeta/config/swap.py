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

from mmmeta.config import batch
from mmmeta.config.files import origin
from mmmeta.config.files.reading import files_of, has_our_backbone, is_planned
from mmmeta.config.timm_backbones import PREFIX, TimmModel, find_timm_model
from mmmeta.models.backbones.arch import STRIDES
from mmmeta.models.backbones.metaformer import SKELETON_OPTIONS
from mmmeta.models.backbones.variants import BACKBONES, SMALL_ARCHS, find_arch
from mmmeta.tasks import CLASSIFICATION, task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import type_of, value_at, walk
from mmmeta.weights.catalogue import IMAGENET

_PROBE_SIDE = 256
_OTHER_BACKBONES_PARAMETERS = ("pos_embed", "pos_block", "cls_token", "relative_position", "backbone.")


def swap_backbone(cfg: Config, name: str) -> Config:
    """Return a copy of `cfg` with the backbone `name`, its ImageNet weights, and all that depends on them.

    Example:
        >>> cfg = mmmeta.swap_backbone(Config.fromfile("my_config.py"), "poolformer_s12")
    """
    swapped = deepcopy(cfg)
    set_backbone(swapped, name)
    return swapped


def set_backbone(cfg: Config, name: str, keep_optimizer: bool = False) -> None:
    if not name.startswith(PREFIX):
        find_arch(name)
    old = cfg.model.get("backbone")
    if not isinstance(old, dict):
        raise UserError(f"this {type_of(cfg.model)} has no model.backbone to replace.")
    old_channels, strides = _outputs(cfg)
    normalisation = IMAGENET
    if name.startswith(PREFIX):
        timm_model = find_timm_model(name)
        backbone, channels = _timm_backbone(timm_model, name, old, strides, task_of(cfg) is CLASSIFICATION)
        normalisation = timm_model.normalisation
    else:
        if any(type_of(head) == "LRASPPHead" for head in walk(cfg.model)):
            strides = [*STRIDES[: len(strides) - 1], strides[-1]]  # it resizes to whatever it gets
        backbone, channels = _our_backbone(cfg, name, strides)
    backbone["init_cfg"] = None if name in SMALL_ARCHS else {"type": "Pretrained", "checkpoint": name}
    cfg.model.backbone = backbone
    changes = [f"{type_of(old)} -> {name} at strides {strides}"]
    changes += task_of(cfg).config.fit_heads(cfg.model, old_channels, channels)
    changes += _fit_normalisation(cfg, normalisation)
    changes += _drop_old_settings(cfg)
    if not keep_optimizer and type_of(backbone) != "TimmBackbone":  # which may be a ResNet itself
        changes += _switch_to_adamw(cfg)
    if not is_planned(cfg):  # a plan fits its model to the backbone by itself
        note(f"Backbone  {'; '.join(changes)}")


def _our_backbone(cfg: Config, name: str, strides: list[int]) -> tuple[dict[str, Any], list[int]]:
    """Return the config of one of ours that gives features at `strides`, and their channels."""
    old = cfg.model.backbone
    kept_options: Sequence[str] = ("in_channels", "drop_path_rate")
    output_stride, indices = _stages_at(strides)
    if has_our_backbone(cfg):
        kept_options = SKELETON_OPTIONS
        output_stride = old.get("output_stride", 32)
        indices = tuple(old.get("out_indices", range(4)))
    if not indices:
        raise UserError(
            f"this config cannot take {name}: its {type_of(old)} gives features at strides {strides}, "
            "and ours "
            f"have {list(STRIDES)}, or, dilated, [4, 8, 16, 16] or [4, 8, 8, 8]."
        )
    for node in walk(cfg.model):
        if node.get("shared_head"):
            raise UserError(
                f"this config cannot take {name}: its {type_of(node.shared_head)} is a stage of the "
                "old backbone."
            )
    backbone = {key: old[key] for key in kept_options if key in old} | BACKBONES[name]
    if output_stride < STRIDES[-1]:
        backbone["output_stride"] = output_stride
    backbone["out_indices"] = indices
    return backbone, [find_arch(name).widths[index] for index in indices]


def _timm_backbone(
    timm_model: TimmModel, name: str, old: ConfigDict, strides: list[int], is_a_classifier: bool
) -> tuple[dict[str, Any], list[int]]:
    kept_options = {key: old[key] for key in ("in_channels",) if key in old}
    if timm_model.token_width and is_a_classifier:
        backbone = {"type": "mmmeta.TimmViT", "arch": timm_model.arch, "pooled": True}
        return backbone | kept_options, [timm_model.token_width]
    stages = {stride: index for index, stride in enumerate(timm_model.strides)}
    if len(set(strides)) < len(strides) or not stages.keys() >= set(strides):
        raise UserError(
            f"this config cannot take {name}: it needs features at strides {strides}, not "
            f"{timm_model.strides}."
        )
    indices = tuple(stages[stride] for stride in strides)
    kind = "TimmViT" if timm_model.token_width else "TimmBackbone"
    backbone = {"type": f"mmmeta.{kind}", "arch": timm_model.arch, "out_indices": indices}
    return backbone | kept_options, [timm_model.channels[index] for index in indices]


def _stages_at(strides: list[int]) -> tuple[int, tuple[int, ...]]:
    """Return the largest output stride with features at `strides`, and the last stages that give them."""
    for output_stride in (32, 16, 8):
        for indices in reversed(list(combinations(range(4), len(strides)))):
            if [min(STRIDES[index], output_stride) for index in indices] == strides:
                return output_stride, indices
    return 32, ()


def _outputs(cfg: Config) -> tuple[list[int], list[int]]:
    """Return the channels and strides of the old backbone. Only running it tells them for every type."""
    old = deepcopy(cfg.model.backbone)
    old.pop("init_cfg", None)
    old.pop("pretrained", None)
    scope = DefaultScope.overwrite_default_scope(cfg.model.get("_scope_") or cfg.get("default_scope"))
    try:
        with scope, torch.random.fork_rng(devices=[]):
            if has_our_backbone(cfg):
                with torch.device("meta"):
                    backbone = MODELS.build(old)
                return backbone.out_channels, backbone.out_strides
            side = max(np.atleast_1d(old.get("img_size") or _PROBE_SIDE))
            images = torch.zeros(2, old.get("in_channels", 3), side, side)
            backbone = revert_sync_batchnorm(MODELS.build(old))
            features = _features_of(backbone, images, training=True)
            test_features = _features_of(backbone, images[:1], training=False)
        channels = [x.shape[1] for x in features]
        strides = [round(side / x.shape[3]) for x in features]
    except Exception as error:  # any package's backbone
        raise UserError(
            f"cannot tell what the config's {type_of(old)} gives, since running it failed: {error}"
        ) from error
    if len(test_features) != len(features):
        raise UserError(
            f"the config's {type_of(old)} cannot be replaced: it gives more features in training than "
            "in tests."
        )
    return channels, strides


@torch.no_grad()
def _features_of(backbone: torch.nn.Module, images: torch.Tensor, training: bool) -> Sequence[torch.Tensor]:
    backbone.train(training)
    features = backbone(images)
    return [features] if torch.is_tensor(features) else features


def _fit_normalisation(cfg: Config, stats: dict[str, Any]) -> list[str]:
    preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor")
    if preprocessor is None or cfg.model.backbone.get("in_channels", 3) != 3:
        return []
    wanted = {**stats, task_of(cfg).config.rgb_key: True}
    if all(preprocessor.get(key) == value for key, value in wanted.items()):
        return []
    preprocessor.update(wanted)
    preprocessor.pop("rgb_to_bgr", None)
    if stats == IMAGENET:
        return ["input normalised as ImageNet RGB"]
    return ["input normalised as timm's weights expect"]


def _switch_to_adamw(cfg: Config) -> list[str]:
    """Put the optimiser of PoolFormer's authors in place of a published SGD, which was tuned for a ResNet."""
    old = value_at(cfg, origin.OPTIMIZER)
    if type_of(old or {}) != "SGD" or not origin.is_published(cfg, origin.OPTIMIZER):
        return []
    if old != value_at(origin.as_written(files_of(cfg)[-1], cfg.text), origin.OPTIMIZER):
        return []  # a program has changed it since
    settings = task_of(cfg).config.adamw_settings(cfg.model, batch.recipe_batch(cfg)[0])
    batch.scale_absolute_learning_rates(cfg, settings["lr"] / old.lr)
    cfg.optim_wrapper.optimizer = {"type": "AdamW", **settings}
    return [f"SGD -> AdamW at a learning rate of {settings['lr']:g}, as PoolFormer's authors train it"]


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
    stale = [key for key in custom if any(part in key.rstrip(".") for part in _OTHER_BACKBONES_PARAMETERS)]
    if stale:
        for key in stale:
            del custom[key]
        dropped.append(f"{len(stale)} optimiser rules")
    return [f"dropped {', '.join(dropped)}"] if dropped else []
