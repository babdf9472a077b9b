"""Whole runs through the command."""

import json
import pickle
import re
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from support import (
    ROOT,
    SLIM,
    logged,
    metrics_in,
    quick_train,
    run_python,
    toy_arguments,
    toy_train,
    write_coco,
)

import mmmeta
from mmmeta.cli import main
from mmmeta.engine.hooks.machine_hooks import AutocastFeatures
from mmmeta.report.display import RunDisplay

KEYS = {
    "retinanet": ["coco/bbox_mAP"],
    "mask_rcnn": ["coco/bbox_mAP", "coco/segm_mAP"],
    "fpn": ["mIoU", "aAcc"],
}


@pytest.mark.parametrize("backbone", ["poolformer_s12", "shiftvit_tiny"])
@pytest.mark.parametrize("head", SLIM)
def test_train_then_test_on_real_data(head, backbone, shared, capsys):
    data = shared / "data" / ("ade/ADEChallengeData2016" if head == "fpn" else "coco")
    dump = "val_evaluator.output_dir=found" if head == "fpn" else "val_evaluator.outfile_prefix=found/coco"
    Path("found").mkdir()
    assert quick_train(f"{head}_{backbone}", data, options=[dump, "model.backbone.depths=[2,1,1,1]"]) == 0
    trained, predictions = (
        metrics_in("run"),
        {path: path.read_bytes() for path in Path("found").glob("[!.]*")},
    )
    assert set(KEYS[head]) <= set(trained) and re.search("Path +(fused|Triton)", capsys.readouterr().out)
    # The scores of so short a run are near 0, so the predictions themselves are compared too.
    assert len(predictions) == (9 if head == "fpn" else len(KEYS[head]))
    for path in predictions:
        path.unlink()
    assert main(["test", "run", "--work-dir", "again"]) == 0
    assert metrics_in("again") == trained
    assert all(path.read_bytes() == content for path, content in predictions.items())
    assert "state_dict" in torch.load("run/iter_2.pth")


def test_the_console_is_short_and_the_log_is_whole(coco):
    result = run_python(ROOT / "tools/train.py", *toy_arguments("retinanet_poolformer_s12", coco))
    assert len(result.stdout.splitlines()) < 25
    for wanted in (
        "learning rate 1.25e-05 (scaled from 0.0001 at batch 16)",
        "2/2  loss",
        "coco/bbox_mAP_50",
    ):
        assert wanted in result.stdout
    log = next(Path("run").glob("*/*.log")).read_text()
    assert "System environment" in log and "Average Precision" in log


@pytest.mark.parametrize("head", SLIM)
def test_a_spawned_worker_can_be_sent_the_loader(head, coco, ade, monkeypatch):
    """macOS and Windows start workers afresh, and send them all that they need."""
    sent = []

    def send(_, runner):
        loader = runner.train_dataloader
        parts = (loader.dataset, loader.collate_fn, loader.worker_init_fn)
        sent.extend([len(loader.dataset), len(pickle.loads(pickle.dumps(parts))[0])])

    monkeypatch.setattr(RunDisplay, "after_train", send)
    assert toy_train(f"{head}_poolformer_s12", ade if head == "fpn" else coco, "--iters", 1) == 0
    assert sent[0] == sent[1] > 0


def test_a_seed_repeats_a_run(ade):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert toy_train("fpn_poolformer_s12", ade, "--work-dir", folder, "--seed", seed) == 0
    a, b, c = (torch.load(f"{folder}/iter_2.pth")["state_dict"] for folder in "abc")
    assert all(torch.equal(a[key], b[key]) for key in a)
    assert not all(torch.equal(a[key], c[key]) for key in a)


def test_a_moved_run_tests_and_resumes_to_its_score(trained):
    shutil.copytree(trained("fpn"), "moved")
    original = sorted(trained("fpn").rglob("*"))
    config = Path("moved/config.py").read_text()
    scores = metrics_in("moved")
    assert scores["mIoU"] > 30
    for command in (["test", "moved"], ["train", "moved/config.py", "--resume"]):
        assert Path("moved/config.py").read_text() == config
        Path("moved/metrics.json").unlink()
        assert main(command) == 0
        assert metrics_in("moved") == scores
    assert sorted(trained("fpn").rglob("*")) == original


@pytest.mark.parametrize("head", SLIM)
def test_a_run_builds_our_faster_classes_and_saves_the_stock_names(head, trained, monkeypatch):
    modules = []
    monkeypatch.setattr(RunDisplay, "after_test", lambda _, runner: modules.extend(runner.model.modules()))
    assert main(["test", str(trained(head)), "--work-dir", "again"]) == 0
    assert any(type(module).__module__.startswith("mmmeta.models.accelerated") for module in modules)
    saved = Config.fromfile(trained(head) / "config.py").model
    assert "mmmeta" not in str({**saved, "backbone": None})


def test_backbone_weights_and_whole_weights_arrive(ade, capsys):
    backbone = mmmeta.PoolFormer(out_norm=False)
    torch.save(backbone.state_dict(), "backbone.pth")
    still = ["optim_wrapper.optimizer.lr=0"]
    assert quick_train("fpn_poolformer_s12", ade, "--weights", "backbone.pth", options=still) == 0
    assert "Loaded 128 backbone tensors" in capsys.readouterr().out
    first = torch.load("run/iter_2.pth")["state_dict"]
    assert torch.equal(first["backbone.stem.conv.weight"], backbone.stem.conv.weight)

    flags = ("--weights", "run/iter_2.pth", "--work-dir", "next", "--seed", 5)
    assert quick_train("fpn_poolformer_s12", ade, *flags, options=still) == 0
    key = "decode_head.conv_seg.weight"
    assert torch.equal(torch.load("next/iter_2.pth")["state_dict"][key], first[key])


def test_resume_continues_and_follows_a_longer_schedule(ade, capsys):
    assert toy_train("fpn_poolformer_s12", ade, "--resume") == 0
    assert "Nothing to resume" in capsys.readouterr().out
    assert toy_train("fpn_poolformer_s12", ade) == 1
    assert "--resume" in capsys.readouterr().err

    often = ["default_hooks.checkpoint.interval=3"]
    assert toy_train("fpn_poolformer_s12", ade, "--resume", "--iters", 6, options=often) == 0
    assert "resumed at 2" in capsys.readouterr().out
    optimizer = torch.load("run/iter_3.pth")["optimizer"]
    assert optimizer["state"][0]["step"] == 3
    assert optimizer["param_groups"][0]["lr"] == pytest.approx(2e-4 * 4 / 32 * (1 - 3 / 5) ** 0.9)


def test_epochs_save_and_resume(coco):
    assert toy_train("retinanet_poolformer_s12", coco, "--epochs", 1) == 0
    assert toy_train("retinanet_poolformer_s12", coco, "--epochs", 2, "--resume") == 0
    assert [torch.load(f"run/epoch_{epoch}.pth")["meta"]["iter"] for epoch in (1, 2)] == [3, 6]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CPU's route")
def test_amp_gives_the_backbone_16_bits_and_the_heads_32(coco, monkeypatch):
    seen = set()
    before_iter = AutocastFeatures._before_iter

    def watch(self, runner, *args, **kwargs):
        for name in ("neck.fpn_convs.0", "rpn_head.rpn_conv"):
            runner.model.get_submodule(name).register_forward_hook(
                lambda module, _, output, name=name: seen.add((name, module.training, output.dtype))
            )
        before_iter(self, runner, *args, **kwargs)

    monkeypatch.setattr(AutocastFeatures, "_before_iter", watch)
    assert toy_train("mask_rcnn_poolformer_s12", coco, "--amp", "--iters", 1) == 0
    assert {item for item in seen if item[2] != torch.float32} == {("neck.fpn_convs.0", True, torch.bfloat16)}
    assert main(["test", "run", "--amp"]) == 0
    assert ("neck.fpn_convs.0", False, torch.bfloat16) in seen


@pytest.mark.gpu
@pytest.mark.parametrize("head", SLIM)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_amp_on_a_gpu_follows_float32(head, dtype, coco, ade, monkeypatch, capsys):
    if dtype == torch.bfloat16 and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs bfloat16")
    monkeypatch.setattr(
        "mmmeta.engine.machine.mixed_precision.is_ampere_or_later", lambda _: dtype == torch.bfloat16
    )
    config, data = f"{head}_poolformer_s12", ade if head == "fpn" else coco
    options = ["optim_wrapper.optimizer.lr=5e-4", "log_processor.window_size=10"]
    assert toy_train(config, data, "--iters", 60, "--amp", options=options) == 0
    assert f"Triton kernels; {str(dtype).removeprefix('torch.')}" in capsys.readouterr().out
    plain = [*options, "model.backbone.fused=False"]
    assert toy_train(config, data, "--iters", 60, "--work-dir", "plain", options=plain) == 0
    ours, wanted = logged("run"), logged("plain")
    assert ours[0] == pytest.approx(wanted[0], rel=0.03) and ours[-1] == pytest.approx(wanted[-1], rel=0.2)
    assert ours[-1] < 0.9 * ours[0]
    assert ("loss_scaler" in torch.load("run/iter_60.pth")["optimizer"]) == (dtype == torch.float16)


def test_odd_names_stay_text_and_other_classes_are_refused(tmp_path, coco, capsys):
    classes = ("{{$HOME:x}} {{_base_.a}}", 'it\'s "[bold]"\né', "{{{fileDirname}}}", "../up")
    data = write_coco(tmp_path / "my {{fileDirname}} [data]", classes=classes)
    assert toy_train("retinanet_poolformer_s12", data) == 0
    saved = Config.fromfile("run/config.py")
    assert saved.test_dataloader.dataset.metainfo.classes == classes
    assert saved.model.bbox_head.num_classes == 4 and saved.data_root == str(data)
    assert main(["predict", "run", str(data / "val2017"), "--out", "out", "--score-threshold", "0"]) == 0
    assert {item["class_name"] for item in json.loads(Path("out/predictions.json").read_text())} <= set(
        classes
    )
    assert {path.name for path in tmp_path.iterdir()} == {"coco", data.name, "run", "out"}
    assert main(["test", "run", "--data", str(coco)]) == 1
    assert "other classes" in capsys.readouterr().err
