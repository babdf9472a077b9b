"""Refuse the settings that a framework would fail on late, or with a message that does not name them."""

import os
from collections.abc import Iterator

from mmengine.config import Config, ConfigDict

from mmmeta.config.files import origin
from mmmeta.config.files.reading import has_our_backbone
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import keyed, loaders, type_of, value_at, walk
from mmmeta.utils.wording import amount


def require_whole_model(cfg: Config) -> None:
    for name, part in cfg.model.items():
        if name.endswith(("neck", "head")) and isinstance(part, dict) and part and "type" not in part:
            raise UserError(f"model.{name} has no type, since {_why_untyped(cfg, name)}")
    for key, head in _heads_with(cfg, "loss_decode", "num_classes"):
        _require_usable_loss(cfg, head, key)


def require_class_list(cfg: Config) -> None:
    for node in walk(list(loaders(cfg).values())):
        if isinstance(node.get("classes"), str) and not os.path.isfile(node.classes):
            raise UserError(
                f"the config's classes are the text {node.classes!r}, not a tuple. A single class needs a "
                f"comma: classes=({node.classes!r},)."
            )


def require_class_weights(cfg: Config, classes: int) -> None:
    """Refuse weights that do not fit the data's classes. Published ones go with their old classes."""
    for key, head in _heads_with(cfg, "loss_decode", "loss_cls"):
        for loss in walk([head.get("loss_decode"), head.get("loss_cls")]):
            weights = loss.get("class_weight")
            if type_of(loss) != "CrossEntropyLoss" or not isinstance(weights, list | tuple):
                continue
            wanted, meaning = _weights_wanted(head, loss, classes)
            is_stale = len(weights) == _weights_wanted(head, loss, head.get("num_classes", 0))[0]
            is_inherited = cfg.get("mmmeta") or origin.is_published(cfg, f"{key}.loss_decode")
            is_replaced = type_of(head).startswith(("Mask2Former", "MaskFormer")) or (
                is_stale and is_inherited
            )
            if len(weights) != wanted and not is_replaced:
                raise UserError(
                    f"{key} has {amount(len(weights), 'class weight')}, and needs {wanted}: {meaning}."
                )


def _weights_wanted(head: ConfigDict, loss: ConfigDict, classes: int) -> tuple[int, str]:
    if "loss_decode" in head and head.get("out_channels") == 1:
        return 1, "with out_channels=1, that of the foreground"
    if type_of(head).endswith("BBoxHead") or not ("loss_decode" in head or loss.get("use_sigmoid")):
        return classes + 1, "one for each of the data's classes, and then the background's"
    return classes, "one for each of the data's classes"


def _heads_with(cfg: Config, *names: str) -> Iterator[tuple[str, ConfigDict]]:
    for key, node in keyed(cfg.model, "model"):
        if isinstance(node, dict) and node.keys() & set(names):
            yield key, node


def _why_untyped(cfg: Config, name: str) -> str:
    reason = f"the base config has no {name}. Delete {name}=dict(...), or give it a type"
    channels = cfg.model[name].get("in_channels")
    head = cfg.model.get("decode_head")
    if name != "neck" or not channels or not isinstance(head, dict):
        return f"{reason}."
    index = head.get("in_index", -1)
    picked = channels[index] if isinstance(index, int) else [channels[position] for position in index]
    lines = f"model.decode_head.in_channels={picked}"
    if cfg.model.get("pretrained") and has_our_backbone(cfg):
        lines += " and model.pretrained=None"
    return f"{reason}. With no neck, the head takes the backbone's features: set {lines}."


def _require_usable_loss(cfg: Config, head: ConfigDict, key: str) -> None:
    """Check a head of mmseg's."""
    if "decode_head" not in cfg.model or not key.startswith(("model.decode_head", "model.auxiliary_head")):
        return
    losses = list(walk(head.get("loss_decode"))) or [ConfigDict(type="CrossEntropyLoss")]
    has_softmax = any(type_of(loss) == "CrossEntropyLoss" and not loss.get("use_sigmoid") for loss in losses)
    if head.get("out_channels") == 1 and has_softmax:
        raise UserError(
            f"{key} has out_channels=1, so its CrossEntropyLoss needs use_sigmoid=True. A softmax needs a "
            "channel for each class."
        )
    if "OhemCrossEntropy" in map(type_of, losses) and _has_usual_loss(head):
        raise UserError(
            f"mmseg's OhemCrossEntropy works only in heads that call it in their own way, such as PIDHead. "
            f"For {key}, keep CrossEntropyLoss and add sampler=dict(type='OHEMPixelSampler')."
        )
    padding = value_at(cfg, "model.data_preprocessor.seg_pad_val")
    if padding is not None and head.get("ignore_index", padding) != padding:
        raise UserError(
            f"{key} ignores the label {head.ignore_index}, but crops are padded with {padding}. Give "
            "ignore_index and model.data_preprocessor.seg_pad_val one value."
        )


def _has_usual_loss(head: ConfigDict) -> bool:
    from mmseg.models.decode_heads.decode_head import BaseDecodeHead
    from mmseg.registry import MODELS

    return getattr(MODELS.get(type_of(head)), "loss_by_feat", None) is BaseDecodeHead.loss_by_feat
