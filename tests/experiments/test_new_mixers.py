"""What a researcher does with a mixer of their own."""

import os
import re
import sys
from pathlib import Path

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from support import TOY, configured, toy_arguments, toy_train, weights_in

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files.stored import default_checkpoint
from mmmeta.config.opening import open_config
from mmmeta.flags import Flags

FPN = "fpn_poolformer_s12"
STILL = ["optim_wrapper.optimizer.lr=0.0"]
MIXERS = """
import torch
from mmengine.registry import MODELS


@MODELS.register_module(force=True)
class Viewing(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = torch.nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        return x.view(len(x), -1).view(x.shape) + self.conv(x).view(len(x), -1).view(x.shape)


@MODELS.register_module(force=True)
class Raising(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 999)


@MODELS.register_module(force=True)
class Shrinking(torch.nn.Module):
    def forward(self, x):
        return x[:, 1:]


@MODELS.register_module(force=True)
class Needy(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
"""


@pytest.fixture
def train_with(ade, monkeypatch):
    """The mixers' file lies beside the config, which is not in the current folder."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("project").mkdir()
    Path("project/my_mixers.py").write_text(MIXERS)
    Path("project/mine.py").write_text(
        f"_base_ = 'mmmeta::{FPN}.py'\ncustom_imports = dict(imports=['my_mixers'])"
    )

    def train(mixer):
        return main(
            [
                "train",
                "project/mine.py",
                *toy_arguments(FPN, ade, options=[f"model.backbone.mixers={mixer}"])[1:],
            ]
        )

    yield train
    sys.modules.pop("my_mixers", None)


def test_a_mixer_beside_the_config_may_use_view_and_its_run_opens_from_anywhere(train_with, capsys):
    path = sys.path[:]
    assert train_with("Viewing") == 0
    assert re.search("on PoolFormer s12 with .*mixers=Viewing", capsys.readouterr().out)
    sys.path[:] = path
    del sys.modules["my_mixers"]
    os.chdir("ade")
    assert main(["test", "../run"]) == 0 and "my_mixers" in sys.modules


@pytest.mark.parametrize(
    ("mixer", "message"),
    [
        ("Raising", r"my_mixers.py, line 19, in forward: RuntimeError"),
        ("Shrinking", "Shrinking.*shape"),
        ("Needy", "Needy.*'dim'"),
    ],
)
def test_a_mixers_fault_is_not_called_ours(train_with, mixer, message, capsys):
    assert train_with(mixer) == 1
    error = capsys.readouterr().err
    assert re.search(message, error) and "fault in mmmeta" not in error


@pytest.mark.parametrize("mixer", ["depthwise_conv", "shift"])
@pytest.mark.parametrize("is_whole_model", [False, True])
def test_reinit_keeps_all_but_the_mixers(trained, mixer, is_whole_model, capsys):
    run = trained("fpn")
    source = default_checkpoint(run)
    saved = weights_in(source)
    if not is_whole_model:
        saved = {key: value for key, value in saved.items() if key.startswith("backbone.")}
        torch.save(saved, source := "backbone.pth")
    options = [*STILL, f"model.backbone.mixers={mixer}"]
    assert toy_train(FPN, run.parent / "maps", "--weights", source, options=options) == 1
    assert (
        toy_train(FPN, run.parent / "maps", "--weights", source, "--reinit", "mixers", options=options) == 0
    )
    assert "afresh: the mixers" in capsys.readouterr().out
    state = weights_in("run/iter_2.pth")
    kept = [key for key in state.keys() & saved.keys() if ".bn." not in key]
    assert len(kept) > 40 and all(torch.equal(state[key], saved[key]) for key in kept)
    assert all(".mixer." in key for key in state.keys() - saved.keys() if key.startswith("backbone."))


def test_a_part_that_would_fit_starts_afresh_too_but_not_again_on_resuming(trained):
    run = trained("fpn")
    flags = ["--weights", run, "--reinit", "mlps", "head"]
    assert toy_train(FPN, run.parent / "maps", *flags, "--seed", 1, options=STILL) == 0
    saved, first = weights_in(default_checkpoint(run)), weights_in("run/iter_2.pth")
    for key in (key for key in saved if key.endswith("weight")):
        assert torch.equal(first[key], saved[key]) == (".mlp." not in key and "head" not in key), key
    checkpoint = torch.load("run/iter_2.pth")
    checkpoint["state_dict"]["decode_head.conv_seg.bias"] += 1
    torch.save(checkpoint, "run/iter_2.pth")
    assert main(["train", "run", "--resume", "--iters", "3"]) == 0
    assert weights_in("run/iter_3.pth")["decode_head.conv_seg.bias"].min() > 0.9


def test_reinit_is_refused_where_it_would_do_nothing_or_never_learn(ade, capsys):
    torch.save(mmmeta.PoolFormer(**TOY).state_dict(), "backbone.pth")
    assert toy_train(FPN, ade, "--reinit", "mixers") == 1 and "has none" in capsys.readouterr().err
    flags = ["--reinit", "mixers", "--weights", "backbone.pth"]
    assert toy_train(FPN, ade, *flags, options=["model.backbone.frozen_stages=1"]) == 1
    assert "would not learn" in capsys.readouterr().err


def groups_of(name, **settings):
    model = torch.nn.ModuleDict(
        dict(backbone=mmmeta.MetaFormer(name, widths=(32,) * 4), head=torch.nn.Linear(2, 2))
    )
    optimizer = dict(type="AdamW", lr=1.0, weight_decay=0.05)
    wrapper = build_optim_wrapper(
        model, dict(constructor="mmmeta.LayerDecay", optimizer=optimizer, paramwise_cfg=settings)
    )
    groups = {group["params"][0]: group for group in wrapper.optimizer.param_groups}
    return {key: groups[weight] for key, weight in model.named_parameters() if weight.requires_grad}


@pytest.mark.parametrize(
    "name", ["poolformer_s12", "shiftvit_tiny_light", "randformer_s12", "metaformer_ppaa_s12"]
)
def test_each_block_learns_more_slowly_than_the_next(name):
    groups = groups_of(name, decay_rate=0.5)
    assert [group["lr"] for key, group in groups.items() if key.endswith("mlp.fc1.weight")] == [
        0.5**n for n in range(12, 0, -1)
    ]
    assert groups["backbone.stem.conv.weight"]["lr"] == 0.5**13 and groups["head.weight"]["lr"] == 1
    assert groups["backbone.stages.2.downsample.conv.weight"]["lr"] == 0.5**8
    assert all((group["weight_decay"] == 0) == (group["params"][0].ndim == 1) for group in groups.values())


def test_layers_may_be_stages_or_groups_of_blocks():
    for settings, exponents in [
        (dict(decay_type="stage_wise"), [4, 4, 3, 3, 2, 2, 2, 2, 2, 2, 1, 1]),
        (dict(decay_type="layer_wise", num_layers=3), [3] * 4 + [2] * 4 + [1] * 4),
    ]:
        groups = groups_of("poolformer_s12", layer_decay_rate=0.5, **settings)
        assert [group["lr"] for key, group in groups.items() if "fc1.weight" in key] == [
            0.5**n for n in exponents
        ]


def test_stages_with_num_layers_get_mmsegs_rates():
    from mmseg.engine.optimizers.layer_decay_optimizer_constructor import get_stage_id_for_convnext

    for name, group in groups_of(
        "poolformer_s12", decay_rate=0.9, decay_type="stage_wise", num_layers=12
    ).items():
        is_downsampling = "stem" in name or "downsample" in name
        layer = get_stage_id_for_convnext("backbone.downsample_layers" if is_downsampling else name, 14)
        assert group["lr"] == pytest.approx(0.9 ** (13 - layer)), name


def test_a_stored_run_keeps_the_stage_wise_rates_that_it_began_with():
    decay = "constructor='mmmeta.LayerDecay', paramwise_cfg=dict(decay_type='stage_wise', num_layers=12)"
    for stamp, is_kept in (("format=1", False), ("format=1, rules=2", True)):
        Path("saved.py").write_text(
            f"_base_ = 'mmmeta::{FPN}.py'\noptim_wrapper = dict({decay})\nmmmeta = dict({stamp})"
        )
        cfg = open_config(Path("saved.py"), Flags(), training=True)
        assert ("num_layers" in cfg.optim_wrapper.paramwise_cfg) == is_kept


@pytest.mark.parametrize("config", [FPN, "retinanet_poolformer_s12"])
def test_the_frameworks_constructor_trains_our_backbones(config, ade, coco):
    options = [
        "optim_wrapper.constructor=LearningRateDecayOptimizerConstructor",
        "optim_wrapper.paramwise_cfg.decay_rate=0.5",
    ]
    assert toy_train(config, ade if config == FPN else coco, options=options) == 0
    rates = [group["initial_lr"] for group in torch.load("run/iter_2.pth")["optimizer"]["param_groups"]]
    assert sorted({round(rate / max(rates), 6) for rate in rates}) == [0.5**n for n in range(5, -1, -1)]


def test_auto_scale_lr_scales_a_learning_rate_of_ones_own():
    Path("mine.py").write_text(
        f"_base_ = 'mmmeta::{FPN}.py'\noptim_wrapper = dict(optimizer=dict(lr=0.5))\n"
        "auto_scale_lr = dict(enable=False)"
    )
    assert not configured("mine.py").auto_scale_lr.enable
    for options in ({}, {"optim_wrapper.optimizer.lr": 0.1}):
        cfg = configured("mine.py", auto_scale_lr=True, cfg_options=options)
        assert cfg.auto_scale_lr == dict(enable=True, base_batch_size=32)
