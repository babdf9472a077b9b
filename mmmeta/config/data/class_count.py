"""The number of classes, wherever a model's config states it."""

from mmengine.config import Config, ConfigDict

from mmmeta.utils.nodes import type_of, walk

_OWN_CLASSES = ("RPNHead", "FusedSemanticHead", "PanopticFPNHead")  # these count something else


def _counters(cfg: Config) -> list[ConfigDict]:
    nodes = [
        node
        for node in walk([cfg.model, cfg.get("data_preprocessor")])
        if not type_of(node).endswith(_OWN_CLASSES)
    ]
    return [node for node in nodes if {"num_classes", "num_things_classes"} & node.keys()]


def _key(node: ConfigDict) -> str:
    return "num_classes" if "num_classes" in node else "num_things_classes"


def class_count(cfg: Config) -> int:
    return max((node[_key(node)] for node in _counters(cfg)), default=0)


def set_class_count(cfg: Config, count: int) -> None:
    for node in _counters(cfg):
        old = node[_key(node)]
        if old == count:
            continue
        node[_key(node)] = count
        for loss in walk(node.get("loss_decode")):
            if len(loss.get("class_weight") or ()) == old:  # they were for the old classes
                del loss["class_weight"]
        if type_of(node).startswith(("Mask2Former", "MaskFormer")) and "loss_cls" in node:
            # One weight for each class, then that of "no object".
            weights = node.loss_cls.get("class_weight") or []
            if len(weights) == old + 1:
                node.loss_cls.class_weight = [1.0] * count + [weights[-1]]
