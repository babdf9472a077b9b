"""Each task against each flag of `train`, with no config."""

from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope
from support import (
    ALONE,
    simulate_clock,
    write_ade,
    write_class_folders,
    write_coco,
    write_squares,
    written_recipe,
)

import mmmeta
from mmmeta.config.tiling import tiling_of
from mmmeta.flags import flags_of
from mmmeta.utils.nodes import type_of, walk

WRITERS = {
    "detection": lambda root: write_squares(root, (8, 2), names=("cat", "dog")),
    "instance_segmentation": write_coco,
    "semantic_segmentation": lambda root: write_ade(root, prefix="scene"),
    "classification": write_class_folders,
}
DETECTORS = ("detection", "instance_segmentation")


def types_in(node):
    return [type_of(item) for item in walk(node)]


def sizes_in(loader):
    scales = [item[key] for item in walk(loader) for key in ("scale", "size") if key in item]
    return {min(np.atleast_1d(scale)) for scale in scales}


def takes_a_batch(cfg):
    """Whether the neck and heads fit the backbone, from shapes alone."""
    with DefaultScope.overwrite_default_scope(cfg.default_scope), torch.device("meta"):
        model = MODELS.build(cfg.model)
        outputs = model(torch.empty(2, 3, 64, 64), mode="tensor")
        return len(outputs if torch.is_tensor(outputs) else outputs[0][0]) == 2


# A flag's value, what it must do to the saved config, and the tasks that take it.
ON_THE_CONFIG = {
    "size": (
        96,
        lambda cfg: sizes_in(cfg.train_dataloader) == sizes_in(cfg.test_dataloader) == {96},
        WRITERS,
    ),
    "tile": (48, lambda cfg: tiling_of(cfg).tile == 48, (*DETECTORS, "semantic_segmentation")),
    "iters": (7, lambda cfg: cfg.train_cfg.max_iters == cfg.param_scheduler[1].end == 7, WRITERS),
    "epochs": (5, lambda cfg: cfg.train_cfg.max_iters in (10, 15, 20), WRITERS),
    "batch_size": (3, lambda cfg: cfg.train_dataloader.batch_size == 3, WRITERS),
    "backbone": (
        "shiftvit_tiny",
        lambda cfg: cfg.model.backbone.arch == "tiny" and takes_a_batch(cfg),
        WRITERS,
    ),
    "augment": ("none", lambda cfg: "RandomFlip" not in types_in(cfg.train_dataloader), WRITERS),
    "max_detections": (7, lambda cfg: cfg.val_evaluator.max_detections == 7, DETECTORS),
    "compile": (True, lambda cfg: "CompileBackbone" in types_in(cfg.custom_hooks), WRITERS),
    "tensorboard": (True, lambda cfg: "TensorboardVisBackend" in types_in(cfg.visualizer), WRITERS),
    "range": ((0, 4095), lambda cfg: cfg.val_dataloader.dataset.metainfo.value_range == (0, 4095), WRITERS),
    "recipe": ("paper", lambda cfg: cfg.optim_wrapper.optimizer.type == "AdamW", WRITERS),
    "task": ("detection", lambda cfg: cfg.model.type == "RTMDet", DETECTORS),
    "no_amp": (True, lambda cfg: "AutocastFeatures" not in types_in(cfg.custom_hooks), WRITERS),
    "lr": (
        0.01,
        lambda cfg: cfg.optim_wrapper.optimizer.lr == 0.01 and not cfg.auto_scale_lr.enable,
        WRITERS,
    ),
    "reinit": ("mixers", None, ()),  # with no weights
    "auto_scale_lr": (True, None, ()),
    "launcher": ("slurm", None, ()),  # outside a Slurm job
}
CLASS_NAMES = {"detection": ["dog"], "instance_segmentation": ["dog"], "semantic_segmentation": list("wxyz")}
IN_A_RUN = ("minutes", "patience", "accumulate", "save_every", "amp", "track", "seed", "resume", "overwrite")
ALWAYS_GIVEN = ("data", "weights", "work_dir")


@pytest.fixture(params=WRITERS)
def task(request):
    if request.param == "classification":
        pytest.importorskip("mmpretrain")
    WRITERS[request.param](Path("data"))
    return request.param


def recipe(**given):
    return written_recipe(data="data", weights="none", **given)[0]


def test_the_matrix_has_every_flag():
    assert {*ON_THE_CONFIG, "classes", "format", *IN_A_RUN, *ALWAYS_GIVEN} == set(flags_of("train"))


@pytest.mark.parametrize("flag", ON_THE_CONFIG)
def test_a_flag_reaches_the_config_or_is_refused(task, flag):
    value, has_effect, tasks = ON_THE_CONFIG[flag]
    if flag == "tensorboard":
        pytest.importorskip("tensorboard")
    if task in tasks:
        assert has_effect(recipe(**{flag: value}))
    else:
        with pytest.raises(mmmeta.UserError, match="--" + flag.replace("_", "-")):
            recipe(**{flag: value})


def test_classes_are_chosen_or_named(task):
    if task in CLASS_NAMES:
        assert (
            list(recipe(classes=CLASS_NAMES[task]).val_dataloader.dataset.metainfo.classes)
            == CLASS_NAMES[task]
        )
    else:
        with pytest.raises(mmmeta.UserError, match="--classes"):
            recipe(classes=["a"])


def test_the_flags_that_act_during_a_run(task, monkeypatch):
    pytest.importorskip("tensorboard")
    simulate_clock(monkeypatch)
    Path("run").mkdir()
    Path("run/metrics.json").write_text("mine")
    flags = dict(data="data", weights="none", work_dir="run", size=64, cfg_options=ALONE, minutes=2)
    flags |= dict(patience=9, accumulate=2, save_every=2, amp=True, track="tensorboard", seed=5)
    outcome = mmmeta.train(**flags, resume=True, overwrite=True)

    cfg, checkpoint = Config.fromfile("run/config.py"), torch.load(outcome.checkpoint)
    assert 3 <= checkpoint["meta"]["iter"] == cfg.train_cfg.max_iters <= 8
    assert (checkpoint["meta"]["seed"], cfg.train_cfg.accumulate, cfg.default_hooks.checkpoint.interval) == (
        5,
        2,
        2,
    )
    assert "EarlyStoppingHook" in types_in(cfg.custom_hooks)
    assert dict(type="mmmeta.AutocastFeatures", stage="train") in cfg.custom_hooks
    assert list(Path("run").glob("*/vis_data/events.*")) and Path("run/metrics.json").read_text() != "mine"
