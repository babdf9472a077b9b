"""The recipe's model for each task."""

from collections.abc import Mapping
from statistics import median
from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.config import quick
from mmmeta.config.best.sizing import Rung, View
from mmmeta.config.timm_backbones import PREFIX, find_timm_model
from mmmeta.data.description import Description
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind
from mmmeta.models.arch import STRIDES
from mmmeta.models.variants import find_arch, full_name
from mmmeta.tasks import task_of

_NORM, _ACTIVATION = {"type": "BN"}, {"type": "SiLU", "inplace": True}
_HEAD_WIDTH = 64  # beside a published backbone


def set_model(
    cfg: Config, backbone: Mapping[str, Any], rung: Rung | None, view: View, found: Description
) -> None:
    """`cfg.model` is that of the task's own config."""
    model, task = cfg.model, task_of(cfg)
    if rung:
        # From scratch, BatchNorm and a mixer with weights learn faster than the published parts.
        arch = {"widths": rung.widths, "depths": rung.depths, "mlp_ratio": 3, "layer_scale": None}
        arch |= {"mixers": "depthwise_conv", "norm": "BN"}
        model.backbone = {"type": "mmmeta.MetaFormer", "arch": arch}
        model.backbone.update({key: backbone[key] for key in ("in_channels",) if key in backbone})
    else:
        model.backbone = {
            key: value for key, value in backbone.items() if key not in ("drop_path_rate", "output_stride")
        }
        if kind(model.backbone) == "PoolFormer" and not backbone.get("init_cfg"):
            model.backbone.layer_scale = 0.1  # from 1e-5, the blocks would hardly start within the run
    _HEADS[task.name](model, rung.head if rung else _HEAD_WIDTH, view, found)


def _maps_at(backbone: ConfigDict, strides: tuple[int, ...]) -> list[int]:
    """Have the backbone give these maps, and return their channels."""
    if kind(backbone) == "TimmBackbone":
        own = find_timm_model(PREFIX + backbone.arch)
        every, widths = tuple(own.strides), tuple(own.channels)
    else:
        every, arch = STRIDES, backbone.arch
        widths = backbone.get("widths") or (
            arch["widths"] if isinstance(arch, dict) else find_arch(_name(backbone)).widths
        )
    places = {stride: place for place, stride in enumerate(every)}
    if not places.keys() >= set(strides):
        raise UserError(
            f"this data needs maps at strides {list(strides)}, and the backbone has {list(every)}."
        )
    backbone.out_indices = tuple(places[stride] for stride in strides)
    return [widths[place] for place in backbone.out_indices]


def _name(backbone: ConfigDict) -> str:
    return backbone.arch if kind(backbone) == "MetaFormer" else full_name(kind(backbone), backbone.arch)


def _boxes(model: ConfigDict, width: int, view: View, found: Description) -> None:
    layers = {"norm_cfg": _NORM, "act_cfg": _ACTIVATION}
    channels, model.type = _maps_at(model.backbone, view.strides), "RTMDet"
    model.neck = {
        "type": "FPN",
        "in_channels": channels,
        "out_channels": width,
        "num_outs": len(channels),
        **layers,
    }
    model.bbox_head = {
        "type": "mmmeta.NearRTMDetHead",
        "num_classes": len(found.classes),
        "in_channels": width,
        "feat_channels": width,
        "stacked_convs": 1 if width <= 64 else 2,
        "anchor_generator": {"type": "MlvlPointGenerator", "offset": 0.5, "strides": list(view.strides)},
        "bbox_coder": {"type": "DistancePointBBoxCoder"},
        "loss_cls": {"type": "QualityFocalLoss", "use_sigmoid": True, "loss_weight": 1.0},
        "loss_bbox": {"type": "GIoULoss", "loss_weight": 2.0},
        "with_objectness": False,
        "exp_on_reg": True,
        **layers,
    }
    model.use_syncbn = False  # which needs GPUs, and waits for them
    model.train_cfg = {"assigner": {"type": "DynamicSoftLabelAssigner", "topk": 13}}
    model.test_cfg.update(score_thr=0.005, nms={"type": "nms", "iou_threshold": 0.6})


def _masks(model: ConfigDict, width: int, view: View, found: Description) -> None:
    quick.slim(model)
    model.neck.update(in_channels=_maps_at(model.backbone, STRIDES), norm_cfg=_NORM, act_cfg=_ACTIVATION)
    quick.use_fewer_proposals(model)
    model.roi_head.mask_head.num_convs = 2
    if (train := found.summaries[0]).object_shares:
        longer = median(map(max, train.sizes))
        quick.fit_anchors(model, train, round(view.size * longer / view.tile) if view.tile else view.size)


def _pixels(model: ConfigDict, width: int, view: View, found: Description) -> None:
    channels, model.neck = _maps_at(model.backbone, view.strides), None
    model.data_preprocessor.size = view.crop
    model.decode_head = {
        "type": "mmmeta.TopDownHead",
        "num_classes": len(found.classes),
        "in_channels": channels,
        "in_index": list(range(len(channels))),
        "channels": 16 * round(width / 24),
        "dropout_ratio": 0.0,
        "norm_cfg": _NORM,
        "loss_decode": {"type": "CrossEntropyLoss", "class_weight": quick.class_weights(found)},
    }


def _classes(model: ConfigDict, width: int, view: View, found: Description) -> None:
    (channels,) = _maps_at(backbone := model.backbone, view.strides)
    model.data_preprocessor.pop("batch_augments")
    model.head.in_channels = channels
    if kind(backbone) == "TimmBackbone":
        model.neck = {"type": "GlobalAveragePooling"}
        return
    backbone.out_norm = False
    if isinstance(backbone.arch, dict):
        model.neck.update(in_channels=channels, norm="BN")
    else:
        model.neck.arch = _name(backbone)
        model.head.in_channels *= 4 if find_arch(model.neck.arch).head == "mlp" else 1


_HEADS = {"boxes": _boxes, "masks": _masks, "pixels": _pixels, "classes": _classes}
