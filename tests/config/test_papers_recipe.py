"""A published recipe keeps its total batch, and the summary says whether a run is that recipe."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
import torch
from children import two_ranks
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from support import NO_WORKERS, ROOT, SLIM, configured, rates, stop_at, toy, weights_in, write_coco

from mmmeta.cli import main
from mmmeta.config import published
from mmmeta.config.batch import global_batch
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.flags import Flags
from mmmeta.weights import zoo

RETINANET, FPN = "retinanet_poolformer_s12", "fpn_poolformer_s12"


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        (RETINANET, 16),
        ("mask_rcnn_poolformer_s12", 16),
        (FPN, 32),
        ("cls_poolformer_s12", 4096),
        ("faster-rcnn_r50_fpn_1x_coco", 16),
        ("rtmdet_tiny_8xb32-300e_coco", 256),
        ("segformer_mit-b0_8xb2-160k_ade20k-512x512", 16),
    ],
)
def test_one_device_keeps_the_recipe_as_written(name, batch):
    written, cfg = read_config(find_config(name)), configured(name)
    assert global_batch(cfg) == batch and not cfg.auto_scale_lr.enable
    assert cfg.train_cfg == {**written.train_cfg, "devices": batch // written.train_dataloader.batch_size}
    assert (cfg.optim_wrapper, cfg.param_scheduler) == (written.optim_wrapper, written.param_scheduler)


def test_more_devices_than_the_recipes_share_its_batch(monkeypatch):
    monkeypatch.setattr("mmmeta.config.batch.get_world_size", lambda: 16)
    cfg = configured(RETINANET)
    assert (cfg.train_dataloader.batch_size, global_batch(cfg)) == (1, 16)


@given(st.integers(20, 20_000), st.sampled_from([None, 1, 4, 16, 64]))
def test_the_warm_up_follows_the_images_seen_up_to_a_tenth(images, batch_size):
    cfg = configured(RETINANET, images=images, batch_size=batch_size)
    batch = global_batch(cfg)
    is_enough = 12 * -(-images // 16) >= 5000
    assert batch == (batch_size or (16 if is_enough else 2))
    iters = 12 * -(-images // batch)
    assert cfg.param_scheduler[0].end == max(2, min(500 * 16 // batch, iters // 10))


def test_a_warm_up_that_the_user_wrote_stays():
    lines = "param_scheduler = [dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=50)]"
    Path("mine.py").write_text(f"_base_ = 'mmmeta::{RETINANET}.py'\n{lines}")
    assert rates(configured("mine.py", batch_size=4), 50)[-1] == pytest.approx(1)


def test_lr_is_final():
    for flags in ({}, dict(batch_size=4)):
        cfg = configured(RETINANET, lr=3e-4, **flags)
        assert cfg.optim_wrapper.optimizer.lr == 3e-4 and not cfg.auto_scale_lr.enable
    assert main(["train", RETINANET, "--lr", "1e-3", "--auto-scale-lr"]) == 1


def in_devices(head, data, devices, folder):
    """A toy run of three updates, in which the recipe has so many devices."""
    Path("mine.py").write_text(
        f"_base_ = 'mmmeta::{head}_poolformer_s12.py'\n"
        f"train_cfg = dict(devices={devices})\nauto_scale_lr = dict(enable=False)\n"
        "optim_wrapper = dict(optimizer=dict(_delete_=True, type='SGD', lr=0.1, momentum=0.9))\n"
        "model = dict(backbone=dict(layer_scale=0.1, drop_path_rate=0.3))"
    )
    config = shutil.move("mine.py", f"{head}_{devices}.py")
    flags = f"{config} --data {data} --weights none --size 64 --iters 3 --seed 0 --work-dir {folder}"
    return [*flags.split(), "--cfg-options", *toy(head), *SLIM[head], *NO_WORKERS]


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two processes need two GPUs, or none")
def test_one_process_makes_the_updates_of_two(ade):
    """Two devices on two processes are plain data parallelism. Three leave one process a spare pass."""
    coco = write_coco(Path("coco"), (9, 1))
    cases = [("retinanet", coco, 2), ("mask_rcnn", coco, 2), ("fpn", ade, 2), ("retinanet", coco, 3)]
    runs = [in_devices(*case, f"two{number}") for number, case in enumerate(cases)]
    code = "import json, sys, mmmeta.cli\nfor run in json.loads(sys.argv[1]):\n"
    with two_ranks(code + "    assert mmmeta.cli.main(['train', *run]) == 0", json.dumps(runs)) as ranks:
        for number, case in enumerate(cases):
            assert main(["train", *in_devices(*case, f"one{number}")]) == 0
        assert [rank.wait() for rank in ranks] == [0, 0], ranks[0].output
    for number in range(len(cases)):
        one, two = (weights_in(f"{run}{number}/iter_3.pth") for run in ("one", "two"))
        learnt = [name for name in one if "running_" not in name and "num_batches" not in name]
        torch.testing.assert_close(
            [one[name] for name in learnt], [two[name] for name in learnt], atol=1e-4, rtol=1e-3
        )
    assert not torch.allclose(
        *(weights_in(f"one{n}/iter_3.pth")["bbox_head.retina_reg.bias"] for n in (0, 3)), atol=1e-3
    )


def test_a_run_of_several_passes_resumes_exactly(coco, monkeypatch):
    assert main(["train", *in_devices("retinanet", coco, 3, "whole")]) == 0
    with monkeypatch.context() as patch:
        stop_at(patch, 1)
        assert main(["train", *in_devices("retinanet", coco, 3, "parts")]) == 130
    assert main(["train", "parts", "--resume"]) == 0
    torch.testing.assert_close(weights_in("parts/iter_3.pth"), weights_in("whole/iter_3.pth"), rtol=0, atol=0)


def changes(config, **flags):
    source = published.source_of(read_config(find_config(str(config))), Flags(**flags))
    return source.name, source.changes


def test_a_recipe_is_known_by_its_text_and_not_by_its_name():
    assert changes(FPN, seed=1, batch_size=8, amp=True, data=Path("ade")) == (FPN, [])
    assert changes(FPN, iters=5, lr=0.0, cfg_options={"model.x": 1}) == (FPN, ["--iters", "--lr", "model.x"])
    shutil.copytree(ROOT / "configs", "copy")
    renamed = Path(f"copy/{FPN}.py").rename("copy/first_try.py")
    renamed.write_bytes(renamed.read_bytes().replace(b"\n", b"\r\n"))
    assert changes(renamed) == (FPN, [])
    Path("copy/_base_/fpn.py").write_text(Path("copy/_base_/fpn.py").read_text().replace("2e-4", "3e-4"))
    assert changes(renamed) == (FPN, ["the settings in fpn.py"])


def test_the_digests_are_those_of_the_shipped_files():
    current = runpy.run_path(str(ROOT / "scripts/index_configs.py"))["current_digests"]()
    assert (ROOT / "configs/digests.txt").read_text() == current, "run scripts/index_configs.py"


@pytest.mark.parametrize(
    ("batch", "whole_set", "line"),
    [
        ("--batch-size 4", (4, 3), "the paper's\n"),
        (
            "--batch-size 2",
            (4, 3),
            "not the paper's: a batch of 2, not 4; BatchNorm sees 2 images at once, not 4\n",
        ),
        (
            "--batch-size 2 --accumulate 2",
            (4, 3),
            "not the paper's: BatchNorm sees 2 images at once, not 4\n",
        ),
        ("--batch-size 4", (900, 3), "not the paper's: 4 training images, not ADE20K's 900\n"),
    ],
)
def test_the_authors_score_stands_only_beside_their_recipe(
    batch, whole_set, line, trained, monkeypatch, capsys
):
    """A toy run stands in for a recipe with a batch of 4."""
    monkeypatch.setattr(published, "source_of", lambda *_: published.Source(FPN, 4, 2, []))
    monkeypatch.setitem(published.WHOLE_SETS, "ADE20K", published.WholeSet(*whole_set))
    run = str(trained("fpn"))
    assert main(["train", run, "--iters", "1", "--work-dir", "again", *batch.split()]) == 0
    printed = capsys.readouterr().out
    assert f"Recipe    {line}" in printed
    assert bool(re.search(r"mIoU +[\d.]+ +37\.200", printed)) == ("not" not in line)
    if "not" not in line:
        assert main(["train", "again", "--resume", "--iters", "2"]) == 0
        assert "37.200" not in capsys.readouterr().out


def test_imagenets_recipes_are_their_authors():
    for name, epochs, chances in (("cls_poolformer_s12", 310, None), ("cls_shiftvit_tiny", 300, [0, 1])):
        cfg = Config.fromfile(find_config(name))
        crops = cfg.train_dataloader.dataset.pipeline[1]
        assert [crop.interpolation for crop in crops.transforms] == ["bilinear", "bicubic"]
        assert (cfg.train_cfg.max_epochs, crops.get("prob")) == (epochs, chances) and name in zoo.models()
