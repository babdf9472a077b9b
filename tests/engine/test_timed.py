"""Hooks that act at some point of a run."""

from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from support import mentions, toy_arguments, toy_train, weights_in

from mmmeta.cli import main

RETINANET = "retinanet_poolformer_s12"
SEEN = []


@HOOKS.register_module(force=True)
class Witness(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        SEEN.append((runner.message_hub.get_info("epoch"), data_batch["inputs"][0].shape[2]))


def train_with(hooks, coco, *flags, options=()):
    Path("mine.py").write_text(f"_base_ = 'mmmeta::{RETINANET}.py'\ncustom_hooks = {hooks!r}")
    SEEN.clear()
    return main(["train", "mine.py", *toy_arguments(RETINANET, coco, *flags, options=options)[1:]])


@pytest.mark.parametrize(("length", "last_phase"), [(("--iters", 8), 2), (("--epochs", 3), 3)])
def test_a_shortened_run_reaches_its_last_phase_and_resumes_into_it(coco, length, last_phase):
    unresized = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackDetInputs")]
    hooks = [dict(type="Witness"), dict(type="PipelineSwitchHook", switch_epoch=9, switch_pipeline=unresized)]
    workers = ["train_dataloader.num_workers=1", "train_dataloader.persistent_workers=True"]
    assert train_with(hooks, coco, *length, "--save-every", 7, options=workers) == 0
    epochs, widths = zip(*SEEN, strict=True)
    assert widths == (64,) * 6 + (80,) * last_phase
    assert epochs == ((1, 2, 4, 5, 7, 8, 10, 11) if "--iters" in length else (0, 0, 0, 1, 1, 1, 2, 2, 2))
    last = Path(Path("run/last_checkpoint").read_text())
    wanted = weights_in(last)
    last.unlink(), Path("run/last_checkpoint").write_text("iter_7.pth")
    assert main(["train", "run", "--resume"]) == 0
    torch.testing.assert_close(weights_in(last), wanted, rtol=0, atol=0)


def test_early_stopping_says_so_and_saves(coco, capsys):
    hooks = [dict(type="EarlyStoppingHook", monitor="coco/bbox_mAP", stopping_threshold=-1.0)]
    assert train_with(hooks, coco, "--iters", 9, options=["train_cfg.val_interval=2"]) == 0
    assert mentions(capsys.readouterr().out, "early", "2 of 9")
    assert Path("run/last_checkpoint").read_text().endswith("iter_2.pth")
    assert toy_train(RETINANET, coco, "--weights", "run", "--work-dir", "next") == 0
    assert "Loaded all" in capsys.readouterr().out
