"""--recipe quick: merge a file of configs/_base_/quick over a config."""

from dataclasses import replace
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmmeta.auto.planning import let_blocks_start, read_with_plan
from mmmeta.auto.rules import StartingModel
from mmmeta.config import schedule, tiling
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import type_of, walk
from mmmeta.utils.shipped import shipped_folder
from mmmeta.weights.loading import read_weights

_SLIM_WIDTH = 64  # of the neck in those files
_WIDTH_KEYS = ("in_channels", "feat_channels", "out_channels", "conv_out_channels", "channels")


def _file_for(cfg: Config) -> Path:
    """Return the file that suits the config's model, or refuse."""
    neck = cfg.model.get("neck")
    decode_head = cfg.model.get("decode_head")
    name = None
    if type_of(cfg.model) == "RetinaNet":
        name = "retinanet"
    elif type_of(cfg.model) in ("FasterRCNN", "MaskRCNN"):
        name = "mask_rcnn" if cfg.model.roi_head.get("mask_head") else "faster_rcnn"
    elif isinstance(decode_head, dict) and type_of(decode_head) == "FPNHead":
        name = "semantic_fpn"
    if name is None or not isinstance(neck, dict) or type_of(neck) != "FPN":
        raise UserError(
            "--recipe quick is for RetinaNet, Faster and Mask R-CNN, and Semantic FPN. Try --iters "
            "and --size."
        )
    return shipped_folder() / "_base_" / "quick" / f"{name}.py"


def set_quick(cfg: Config, info: DatasetInfo, flags: Flags) -> None:
    file = _file_for(cfg)
    cfg.train_cfg.pop("devices", None)
    start = _describe_start(cfg)
    tiles = tiling.tiling_of(cfg)
    flags = replace(flags, tile=flags.tile or (tiles.tile if tiles else None))
    changes, plan = read_with_plan(file, cfg, info, start, flags)

    task_of(cfg).config.set_size(cfg, plan.size)
    schedule.set_iters(cfg, plan.iters)
    if plan.new_heads:
        _set_head_widths(cfg.model, changes.model.neck.out_channels)
    cfg.merge_from_dict(changes.to_dict(), allow_list_keys=False)
    for node in walk([cfg.model, cfg.optim_wrapper]):
        node.pop("_delete_", None)  # MMEngine leaves it where there was nothing to delete
    if not plan.pretrained:
        let_blocks_start(cfg.model.backbone)
    if "drop_path_rate" in cfg.model.backbone:
        cfg.model.backbone.drop_path_rate = 0.0
    for node in walk(cfg.train_dataloader):
        if node.get("filter_cfg"):
            node.filter_cfg = None  # images with no objects teach what background is
        if "flip" not in plan.augment and "pipeline" in node:
            node.pipeline = [step for step in node.pipeline if type_of(step) != "RandomFlip"]
        if node.get("with_mask"):
            node.poly2mask = False  # shrinking a bitmap shifts it, which ruins thin objects
    if plan.tile:
        tiling.set_training_tiles(cfg, plan.tile, plan.size)


def _describe_start(cfg: Config) -> StartingModel:
    """Describe the starting model. One in `load_from` keeps its widths and anchors, unless it is slim too."""
    lateral = None
    if cfg.get("load_from"):
        lateral = read_weights(cfg.load_from).get("neck.lateral_convs.0.conv.weight")
    if lateral is None:
        return StartingModel(pretrained=bool(cfg.model.backbone.get("init_cfg")))
    return StartingModel(pretrained=True, new_heads=len(lateral) == _SLIM_WIDTH)


def _set_head_widths(model: ConfigDict, width: int) -> None:
    heads = [part for name, part in model.items() if name.endswith("_head")]
    for node in walk(heads):
        for key in _WIDTH_KEYS:
            if isinstance(node.get(key), list | tuple):
                node[key] = [width] * len(node[key])
            elif key in node:
                node[key] = width
