"""Training with no config from pretrained weights: what stands still, and what is computed once."""

import shutil
from collections import Counter
from itertools import count, islice
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from mmengine.hooks import EarlyStoppingHook
from support import (
    ALONE,
    logged,
    run_python,
    simulate_clock,
    stop_at,
    torchrun,
    weights_in,
    write_ade,
    write_class_folders,
    write_coco,
    write_squares,
)

import mmmeta
from mmmeta.auto import budget
from mmmeta.auto.control.frozen_start import FrozenStart
from mmmeta.auto.control.reused_batches import Reuse
from mmmeta.config.files.stored import last_checkpoint
from mmmeta.engine.machine import layout
from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.utils.errors import Stopped
from mmmeta.weights import downloading, sources
from mmmeta.weights.catalogue import PUBLISHED

WRITERS = {
    "detection": lambda root: write_squares(root, (8, 2)),
    "instance_segmentation": write_coco,
    "semantic_segmentation": lambda root: write_ade(root, prefix="scene"),
    "classification": write_class_folders,
}
FROZEN_START = {"custom_hooks.0.switch_iter": 6, "custom_hooks.0.reuse": 3, "custom_hooks.0.pool": 2}


@pytest.fixture
def published():
    """Seeded weights in the place of PoolFormer-S12's."""
    weights = mmmeta.PoolFormer(out_norm=False).state_dict()
    path = sources.cache_path(PUBLISHED["poolformer_s12"].url)
    path.parent.mkdir(parents=True)
    torch.save(weights, path)
    return weights


def train(task, options=None, **flags):
    if task == "classification":
        pytest.importorskip("mmpretrain")
    data = Path("data") if Path("data").exists() else WRITERS[task](Path("data"))
    usual = dict(seed=0, size=64, batch_size=2, work_dir="run", cfg_options=ALONE | (options or {}))
    return mmmeta.train(data=data, **usual | flags)


def stages_that_moved(run, published):
    trained = weights_in(Path(run, "last_checkpoint").read_text())
    moved = [name for name in published if not torch.equal(published[name], trained[f"backbone.{name}"])]
    return {name.split(".")[1] if name.startswith("stages") else "stem" for name in moved}


@pytest.mark.parametrize("task", WRITERS)
def test_with_minutes_to_spend_the_default_backbone_stays_and_runs_once_for_each_batch(
    task, published, monkeypatch
):
    monkeypatch.setattr(budget, "measure_flops", lambda: 1e9)
    simulate_clock(monkeypatch)
    events = []
    features = Skeleton.features
    monkeypatch.setattr(Skeleton, "features", lambda *given: events.append(len(given[1])) or features(*given))
    train(task, {"custom_hooks.0.reuse": 3, "val_dataloader.batch_size": 1}, minutes=3, batch_size=5)

    iters = Config.fromfile("run/config.py").train_cfg.max_iters
    assert iters > 9 and stages_that_moved("run", published) == set()
    assert events.count(5) == 2 + -(-iters // 3)  # the trial's two, and one step in three


def test_a_longer_run_trains_the_later_stages_but_only_after_the_hold(published, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        stop_at(patch, 6)
        train("semantic_segmentation", FROZEN_START, iters=8)
    assert stages_that_moved("run", published) == set()
    train("semantic_segmentation", FROZEN_START, iters=8, resume=True)
    assert stages_that_moved("run", published) == {"2", "3"}


def test_the_best_checkpoint_is_the_held_one_if_unfreezing_does_harm(published, monkeypatch):
    end_step = FrozenStart.after_train_iter

    def ruin_once_unfrozen(hook, runner, **_):
        end_step(hook, runner)
        if not hook.is_frozen(runner.iter):
            runner.model.backbone.stem.conv.weight.data.zero_()

    monkeypatch.setattr(FrozenStart, "after_train_iter", ruin_once_unfrozen)
    options = {
        "custom_hooks.0.switch_iter": 15,
        "custom_hooks.0.validate": True,
        "train_cfg.val_interval": 100,
    }
    done = train("classification", options, iters=20)
    assert done.checkpoint.name.endswith("iter_15.pth") and done.metrics["accuracy/top1"] == 100


def test_the_frozen_start_keeps_its_share_when_the_machine_turns_busy(published, monkeypatch):
    simulate_clock(monkeypatch, lambda iteration: 4.0 if iteration < 14 else 30.0)
    options = {"custom_hooks.0.switch_iter": 40, "custom_hooks.0.reuse": 1, "model.backbone.frozen_stages": 2}
    train("semantic_segmentation", options, minutes=5)
    settings = Config.fromfile("run/config.py").train_cfg
    assert settings.max_iters < 40 < settings.schedule_iters
    assert stages_that_moved("run", published) == {"2", "3"}


def test_a_plateau_ends_the_frozen_start_and_not_the_run(published, monkeypatch):
    monkeypatch.setattr(EarlyStoppingHook, "rule_map", {"greater": lambda best, new: True})
    options = {"custom_hooks.0.switch_iter": 30, "train_cfg.val_interval": 2}
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        stop_at(patch, 5)
        train("semantic_segmentation", options, iters=40, patience=2)
    assert Config.fromfile("run/config.py").train_cfg.max_iters == 4 + 10
    train("semantic_segmentation", options, iters=40, patience=2, resume=True)
    assert last_checkpoint(Path("run")).name == "iter_8.pth"
    assert stages_that_moved("run", published) == {"2", "3"}


def test_unfreezing_by_hand_overrules_a_hold_for_the_whole_run(published):
    options = {"custom_hooks.0.switch_iter": None, "model.backbone.frozen_stages": -1}
    train("classification", options, iters=2)
    assert stages_that_moved("run", published) == {"stem", "0", "1", "2", "3"}


@pytest.mark.parametrize("task, accumulate", [("detection", 2), ("instance_segmentation", None)])
def test_resuming_within_the_hold_is_exact(task, accumulate, published, monkeypatch):
    options = FROZEN_START | {"custom_hooks.0.switch_iter": 12, "train_dataloader.num_workers": 1}
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        stop_at(patch, 10)
        train(task, options, iters=14, accumulate=accumulate)
    shutil.copy("run/config.py", "again.py")
    mmmeta.train("run", resume=True)
    mmmeta.train("again.py", work_dir="whole")
    torch.testing.assert_close(weights_in("run/iter_14.pth"), weights_in("whole/iter_14.pth"), rtol=0, atol=0)


@given(st.integers(1, 6), st.integers(1, 20), st.none() | st.integers(0, 150), st.integers(0, 200))
def test_reused_batches_come_in_one_order_wherever_a_run_starts(times, pool, end, start):
    reuse = Reuse(times, pool, end)

    def numbers(first):
        batches = ({"number": number} for number in count(reuse.oldest_needed(first)))
        return [batch["number"] for batch in islice(reuse.in_order(batches, first), 400 - first)]

    whole = numbers(0)
    assert numbers(start) == whole[start:]
    uses = Counter(whole)
    assert list(uses) == list(range(len(uses)))  # none is skipped
    if end is None:
        assert all(uses[number] == times for number in range(pool, len(uses) - pool - 1))
    else:
        assert all(uses[number] == 1 for number in whole[end:])


@pytest.mark.parametrize("task", ["classification", "detection"])
def test_default_weights_that_cannot_be_fetched_stop_the_run(task, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(downloading, "urlopen", offline)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(mmmeta.UserError, match=r"(?s)no route.*checkpoints/poolformer_s12.*--weights none"):
        train(task, iters=2)
    assert not Path("run").exists()


@pytest.mark.recent
@pytest.mark.parametrize(
    "arch, frozen, learning",
    [
        ("resnet18", "layer2.1.bn2", "layer3.0.conv1"),
        ("efficientnet_lite0", "blocks.2.1.bn3", "blocks.3.0.conv_pw"),
    ],
)
def test_timms_stages_are_found_by_their_stride(arch, frozen, learning):
    pytest.importorskip("timm")
    from mmmeta.models.backbones.timm_backbone import TimmBackbone

    net = TimmBackbone(arch, (3, 4), frozen_stages=2).train().net
    learns = [weight.requires_grad for weight in net.parameters()]
    assert learns == sorted(learns)
    assert not net.get_submodule(frozen).weight.requires_grad and not net.get_submodule(frozen).training
    assert net.get_submodule(learning).weight.requires_grad


@pytest.mark.slow
def test_two_processes_get_through_the_hold(published):
    data = write_squares(Path("data"), (16, 2))
    flags = ["--data", data, "--iters", 8, "--size", 64, "--work-dir", "run", "--cfg-options"]
    run_python(
        *torchrun("-m", "mmmeta", "train", *flags, *(f"{key}={value}" for key, value in FROZEN_START.items()))
    )
    assert "2" in stages_that_moved("run", published)


@pytest.mark.recent
@pytest.mark.parametrize("task", ["instance_segmentation", "classification"])
def test_timms_backbones_learn_the_same_in_either_layout(task, monkeypatch):
    pytest.importorskip("timm")
    options = {"default_hooks.logger.interval": 1}
    flags = dict(backbone="timm/resnet10t", weights="none", iters=2)
    train(task, options, **flags)
    assert mmmeta.load("run").model.backbone.output_format == torch.channels_last
    monkeypatch.setattr(layout, "_TAKE_CHANNELS_LAST", set())
    train(task, options, work_dir="plain", **flags)
    assert logged("run", "loss") == pytest.approx(logged("plain", "loss"), rel=1e-3)
