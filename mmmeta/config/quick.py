"""--recipe quick: a short schedule with a slim neck and heads, sized from the data."""

from statistics import median, quantiles
from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.config.schedule import set_iters
from mmmeta.config.size import set_size
from mmmeta.data.description import Description, Summary
from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind, walk
from mmmeta.tasks import task_of
from mmmeta.weights.loading import read_weights

BATCH = 4

_WIDTH = 64
_PASSES, _FEWEST_ITERS, _MOST_ITERS = 20, 400, 5000
_LONGEST_SIDE, _LARGEST_CROP = 512, 256
_DETECTORS = ("RetinaNet", "MaskRCNN", "FasterRCNN")


def require_supported(cfg: Config) -> None:
    head = kind(cfg.model.get("decode_head") or {}) if isinstance(cfg.model.get("decode_head"), dict) else ""
    neck = cfg.model.get("neck")
    if not (
        isinstance(neck, dict)
        and kind(neck) == "FPN"
        and (kind(cfg.model) in _DETECTORS or head == "FPNHead")
    ):
        raise UserError(
            "--recipe quick is for RetinaNet, Faster and Mask R-CNN, and Semantic FPN. Try --iters and "
            "--size."
        )


def set_quick(cfg: Config, found: Description, size: int | None, global_batch: int) -> None:
    """A whole model in `load_from` keeps its own widths and anchors."""
    train = found.summaries[0] if found.summaries else None
    size = size or usual_size(task_of(cfg).crops, train)
    set_size(cfg, size)
    lateral = (
        read_weights(cfg.load_from).get("neck.lateral_convs.0.conv.weight") if cfg.get("load_from") else None
    )
    if lateral is None or len(lateral) == _WIDTH:
        slim(cfg.model)
        if train and train.object_shares:
            fit_anchors(cfg.model, train, size)
    from_scratch = lateral is None and not cfg.model.backbone.get("init_cfg")
    if from_scratch and cfg.model.backbone.type == "mmmeta.PoolFormer":
        cfg.model.backbone.layer_scale = 0.1  # from 1e-5, the blocks would hardly start within the run
    (_tune_detector if kind(cfg.model) in _DETECTORS else _tune_segmentor)(cfg, found)
    rate = (2e-3 if from_scratch else 4e-4) * (global_batch / BATCH) ** 0.5
    iters = _PASSES * len(train.files) // global_batch if train else _MOST_ITERS
    _schedule(cfg, rate, min(max(iters, _FEWEST_ITERS), _MOST_ITERS), global_batch)


def usual_size(crops: bool, train: Summary | None) -> int:
    side, limit = (min, _LARGEST_CROP) if crops else (max, _LONGEST_SIDE)
    usual = median(map(side, train.sizes)) if train and train.sizes else limit
    return max(64, min(limit, 32 * round(usual / 32)))


def slim(model: ConfigDict) -> None:
    model.neck.out_channels = _WIDTH
    for part in walk([value for key, value in model.items() if key.endswith("_head")]):
        for key in ("in_channels", "feat_channels", "out_channels", "conv_out_channels", "channels"):
            if key in part:
                part[key] = [_WIDTH] * len(part[key]) if isinstance(part[key], list | tuple) else _WIDTH
        for key, value in {"stacked_convs": 2, "fc_out_channels": 4 * _WIDTH}.items():
            if key in part:
                part[key] = value
    if "decode_head" in model:  # the finest level needs layers of its own that are not linear
        model.neck.update(norm_cfg=model.decode_head.get("norm_cfg"), act_cfg={"type": "ReLU"})
    for head in (model.get("bbox_head"), model.get("roi_head", {}).get("mask_head")):
        if head:
            head.norm_cfg = {"type": "GN", "num_groups": 8}


def fit_anchors(model: ConfigDict, train: Summary, size: int) -> None:
    """The two smallest anchors bracket the small objects, and the largest still span the image."""
    anchors = (model.get("bbox_head") or model.rpn_head).anchor_generator
    small = quantiles(train.object_shares * 2, n=50, method="inclusive")[0] * size
    largest = max(train.object_shares) * size
    scale = max(0.85 * small / anchors.strides[0], largest / anchors.strides[-1] / 1.5)
    scale = min(max(scale, 1.5), 4)
    # Levels overlap by one scale: a short run needs many positives, but more would drown the small objects.
    anchors.scales = [round(scale * 2 ** (step / 3), 2) for step in range(4)]
    for key in ("octave_base_scale", "scales_per_octave"):
        anchors.pop(key, None)


def _tune_detector(cfg: Config, found: Description) -> None:
    model = cfg.model
    for node in walk(cfg.train_dataloader):
        if node.get("filter_cfg"):
            node.filter_cfg = None  # images with no objects teach what background is
        if node.get("with_mask"):
            node.poly2mask = False  # shrinking a bitmap shifts it, which ruins thin objects
    if "bbox_head" in model:
        model.bbox_head.update(reg_decoded_bbox=True)
        model.bbox_head.loss_bbox = {"type": "GIoULoss", "loss_weight": 2.0}
    else:
        use_fewer_proposals(model)


def use_fewer_proposals(model: ConfigDict) -> None:
    model.train_cfg.rpn_proposal.update(nms_pre=500, max_per_img=300)
    model.train_cfg.rcnn.sampler.num = 128
    model.test_cfg.rpn.update(nms_pre=500, max_per_img=300)


def class_weights(found: Description) -> list[float] | None:
    """mIoU counts every class alike, so rare ones weigh more, within bounds."""
    if not found.summaries:
        return None
    counts = found.summaries[0].counts
    usual = median(counts.values())
    return [round(min(max((usual / max(counts[name], 1)) ** 0.5, 0.25), 4), 2) for name in found.classes]


def _tune_segmentor(cfg: Config, found: Description) -> None:
    head = cfg.model.decode_head
    head.update(num_classes=len(found.classes) or head.num_classes, dropout_ratio=0.0)
    head.pop("out_channels", None)  # one output for each class
    # With class weights, mmseg's own mean fails on ignored pixels. MMEngine averages an unreduced loss.
    entropy: dict[str, Any] = {"type": "CrossEntropyLoss", "reduction": "none"}
    if weights := class_weights(found):
        entropy["class_weight"] = weights
    overlap = [{"type": "mmmeta.LovaszLoss", "loss_weight": 1.5}] if head.num_classes > 1 else []
    head.loss_decode = [entropy, *overlap]


def _schedule(cfg: Config, rate: float, iters: int, global_batch: int) -> None:
    cfg.optim_wrapper = {
        "type": "OptimWrapper",
        "optimizer": {
            "type": "AdamW",
            "lr": float(f"{rate:.3g}"),
            "betas": (0.9, 0.95),
            "weight_decay": 0.05,
        },
        "paramwise_cfg": {"norm_decay_mult": 0.0, "bias_decay_mult": 0.0, "flat_decay_mult": 0.0},
        "clip_grad": {"max_norm": 2.0},
    }
    # Adam moves every weight alike, which is too far for the backbone's wide layers.
    cfg.optim_wrapper.paramwise_cfg.custom_keys = {
        f"backbone.stages.{stage}": {"lr_mult": 0.1} for stage in (2, 3)
    }
    cfg.auto_scale_lr = {"enable": True, "base_batch_size": global_batch}
    if "drop_path_rate" in cfg.model.backbone:
        cfg.model.backbone.drop_path_rate = 0.0
    set_iters(cfg, iters)
    warm_up = iters // 10
    cfg.param_scheduler = [
        {"type": "LinearLR", "start_factor": 0.02, "by_epoch": False, "begin": 0, "end": warm_up},
        {
            "type": "CosineAnnealingLR",
            "eta_min_ratio": 0.01,
            "by_epoch": False,
            "begin": warm_up,
            "end": iters,
        },
    ]
