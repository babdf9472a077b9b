"""The shipped configs against the papers and against the frameworks' stock configs."""

from pathlib import Path

import mmdet
import mmseg
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope

import mmmeta
from mmmeta.config.files.reading import shipped_configs

# Millions of parameters, from the PoolFormer paper. For fpn_poolformer_s24 it misprints 23.2.
PAPER = {
    "retinanet": dict(s12=21.7, s24=31.1, s36=40.6),
    "mask_rcnn": dict(s12=31.6, s24=41.0, s36=50.5),
    "fpn": dict(s12=15.7, s24=25.1, s36=34.6, m36=59.8, m48=77.1),
}
POOLFORMERS = {f"{head}_poolformer_{size}": count for head in PAPER for size, count in PAPER[head].items()}
SHIFTVITS = [f"{head}_shiftvit_{size}" for head in PAPER for size in ("tiny", "small", "base")]


def shipped(name):
    return Config.fromfile(shipped_configs()[name])


def stock(package, path):
    return Config.fromfile(Path(package.__file__).parent / ".mim" / "configs" / path)


def without(node, *keys):
    if isinstance(node, list):
        return [without(item, *keys) for item in node]
    return (
        {k: without(v, *keys) for k, v in node.items() if k not in keys} if isinstance(node, dict) else node
    )


@pytest.mark.parametrize("name", [*POOLFORMERS, *SHIFTVITS])
def test_each_config_builds_under_the_other_hosts_scope(name):
    cfg = shipped(name)
    with (
        DefaultScope.overwrite_default_scope("mmdet" if name.startswith("fpn") else "mmseg"),
        torch.device("meta"),
    ):
        model = MODELS.build(cfg.model)
    assert model.backbone.out_channels == list(cfg.model.neck.in_channels)
    assert name.endswith(cfg.model.backbone.init_cfg.checkpoint) and name.endswith(cfg.model.backbone.arch)
    assert all(parameter.requires_grad for parameter in model.parameters())
    if name.startswith("fpn"):
        assert type(model.decode_head.loss_decode).__module__.startswith("mmseg")
    if name in POOLFORMERS:
        assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 1) == POOLFORMERS[name]


@pytest.mark.parametrize("name", POOLFORMERS)
def test_poolformer_optimisers_are_the_authors(name):
    cfg = shipped(name)
    optimizer = dict(type="AdamW", lr=1e-4 if name.startswith("retinanet") else 2e-4, weight_decay=1e-4)
    assert cfg.optim_wrapper == dict(type="OptimWrapper", optimizer=optimizer)
    assert cfg.auto_scale_lr == dict(enable=True, base_batch_size=32 if name.startswith("fpn") else 16)


@pytest.mark.parametrize(
    ("head", "path"),
    [
        ("retinanet", "retinanet/retinanet_r50_fpn_1x_coco.py"),
        ("mask_rcnn", "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"),
    ],
)
def test_detectors_equal_mmdets_but_for_the_backbone(head, path):
    ours, theirs = shipped(f"{head}_poolformer_s12"), stock(mmdet, path)
    for cfg in (ours, theirs):
        del cfg.model.neck["in_channels"]
    ignored = ("backbone", "_scope_", "start_level", "backend_args", "format_only")
    for key in (
        "model",
        "train_dataloader",
        "train_cfg",
        "param_scheduler",
        "val_evaluator",
        "test_evaluator",
    ):
        assert without(ours[key], *ignored) == without(theirs[key], *ignored)
    steps = [without(cfg.test_dataloader.dataset, "backend_args", "with_mask") for cfg in (ours, theirs)]
    assert steps[0] == steps[1]


def test_semantic_fpn_equals_mmsegs_port():
    path = (
        Path(mmseg.__file__).parent / ".mim/configs/poolformer/fpn_poolformer_s12_8xb4-40k_ade20k-512x512.py"
    )
    ours, theirs = shipped("fpn_poolformer_s12"), Config.fromfile(path, import_custom_modules=False)
    theirs.train_dataloader.dataset = theirs.train_dataloader.dataset.dataset  # its repeats change nothing
    ignored = ("backbone", "_scope_", "reduce_zero_label")
    for key in ("model", "train_dataloader", "test_dataloader", "train_cfg", "param_scheduler"):
        assert without(ours[key], *ignored) == without(theirs[key], *ignored)


@pytest.mark.parametrize("name", SHIFTVITS)
def test_shiftvit_takes_swins_recipe(name):
    if name.startswith("fpn"):
        swin = stock(mmseg, "swin/swin-tiny-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512.py")
    else:
        swin = stock(mmdet, "swin/mask-rcnn_swin-t-p4-w7_fpn_1x_coco.py")
    ours = shipped(name)
    assert (ours.param_scheduler, ours.train_cfg) == (swin.param_scheduler, swin.train_cfg)
    swins_own = ("betas", "absolute_pos_embed", "relative_position_bias_table")
    assert without(ours.optim_wrapper) == without(swin.optim_wrapper, *swins_own)
    assert ours.model.backbone.drop_path_rate == swin.model.backbone.drop_path_rate
    assert 8 * swin.train_dataloader.batch_size == ours.auto_scale_lr.base_batch_size


@pytest.mark.parametrize("size", ["tiny", "small", "base"])
def test_upernet_is_swins_but_for_the_backbone(size):
    swin = stock(mmseg, f"swin/swin-{size}-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512.py")
    ours = shipped(f"upernet_shiftvit_{size}")
    assert without(ours.model, "backbone", "neck", "_scope_") == without(swin.model, "backbone", "pretrained")
    assert (ours.param_scheduler, ours.train_cfg) == (swin.param_scheduler, swin.train_cfg)
    assert ours.optim_wrapper == shipped("fpn_shiftvit_tiny").optim_wrapper
    with DefaultScope.overwrite_default_scope("mmseg"), torch.device("meta"):
        assert (
            MODELS.build(ours.model).backbone.name
            == ours.model.backbone.init_cfg.checkpoint
            == f"shiftvit_{size}"
        )


@pytest.mark.parametrize("backbone", ["poolformer_s12", "shiftvit_tiny"])
def test_the_3x_configs_are_swins_but_for_the_backbone(backbone):
    swin = stock(mmdet, "swin/mask-rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco.py")
    ours = shipped(f"mask_rcnn_{backbone}_3x")
    ignored = ("backend_args", "betas", "absolute_pos_embed", "relative_position_bias_table")
    for key in ("train_dataloader", "train_cfg", "param_scheduler", "optim_wrapper"):
        assert without(ours[key], *ignored) == without(swin[key], *ignored)
    swapped = mmmeta.swap_backbone(swin, backbone).model.backbone
    assert without(swapped, "out_indices") == ours.model.backbone and swapped.drop_path_rate == 0.2


def test_each_ablation_changes_its_baseline_and_every_part_follows():
    ablations = {
        name: shipped(name) for name, path in shipped_configs().items() if path.parent.name == "ablations"
    }
    every = [*ablations.values(), shipped("cls_poolformer_s12"), shipped("cls_shiftvit_tiny")]
    assert len({repr((cfg.model, cfg.optim_wrapper, cfg.train_cfg)) for cfg in every}) == len(every) == 33
    for name, cfg in ablations.items():
        with torch.device("meta"):
            backbone, neck = MODELS.build(cfg.model.backbone), MODELS.build(cfg.model.neck)
        assert type(neck.norm) is type(backbone.arch.norm.build(1)), name
        assert cfg.param_scheduler[1].end + (0 if "shiftvit" in name else 10) == cfg.train_cfg.max_epochs
        assert cfg.optim_wrapper.optimizer.weight_decay == (1e-4 if "sgd" in name else 0.05)
