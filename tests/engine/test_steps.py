"""What happens around a step: reading values, loading, and evaluating in batches."""

import sys
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest
import torch
from mmengine.model import BaseModel, stack_batch
from mmengine.model.base_model import data_preprocessor
from mmengine.registry import FUNCTIONS
from PIL import Image
from support import edit_coco, logged, metrics_in, toy_train, write_ade, write_coco
from torch.utils._python_dispatch import _disable_current_modes

from mmmeta import UserError
from mmmeta.benchmark.counts import Count
from mmmeta.cli import main
from mmmeta.engine import loops, scalars

RETINANET, MASK_RCNN, FPN = "retinanet_poolformer_s12", "mask_rcnn_poolformer_s12", "fpn_poolformer_s12"


@pytest.mark.parametrize("config", [RETINANET, FPN])
def test_a_step_with_its_hooks_reads_nothing_from_the_device(config, ade, monkeypatch):
    step, tolist, reads = loops._ExactLoop.step, torch.Tensor.tolist, []

    def stack_uncounted(*arguments):
        with _disable_current_modes():
            return stack_batch(*arguments)

    def noted(x, count):
        if sys._getframe(2).f_code.co_name != "stack_batch":  # whose sizes never leave the CPU
            count.add("tolist", x)
        return tolist(x)

    def counted(loop, *arguments):
        with monkeypatch.context() as patch, Count() as count:
            patch.setattr(torch.Tensor, "tolist", lambda x: noted(x, count))
            patch.setattr(data_preprocessor, "stack_batch", stack_uncounted)
            for op in ("norm", "focal", "pixel_loss"):  # which read values only where that costs no wait
                patch.setattr(f"mmmeta.ops.{op}.on_cpu", lambda x: False)
            step(loop, *arguments)
        reads.append(count.waits + count.launches["tolist"])

    monkeypatch.setattr(loops._ExactLoop, "step", counted)
    for module in ("engine.scalars", "report.display"):
        monkeypatch.setattr(f"mmmeta.{module}.PAUSE", 1e9)
    options = ["default_hooks.logger.interval=4", "optim_wrapper.clip_grad.max_norm=1"]
    data = ade if config == FPN else write_coco(Path("coco"), counts=(20, 1))
    assert toy_train(config, data, "--iters", 8, options=options) == 0
    assert reads[1:7] == [0, 0, 1, 0, 0, 0]

    plain = [*options, "model.backbone.fused=False"]
    assert toy_train(config, data, "--iters", 8, "--work-dir", "plain", options=plain) == 0
    for key in ("loss", "grad_norm"):
        assert logged("run", key) == pytest.approx(logged("plain", key), rel=1e-3) and logged("run", key)


def test_a_scaler_may_skip_twenty_steps_in_a_row():
    watch, bad = (
        scalars.LossWatch(),
        dict(loss=torch.tensor(torch.inf), a=torch.ones(()), b=torch.tensor(torch.inf)),
    )
    for iteration in range(1, 43):
        watch.add(iteration, dict(loss=torch.ones(())) if iteration == 21 else bad, has_scaler=True)
    with pytest.raises(UserError, match=r"at iteration 42: b\."):
        watch.check()


@FUNCTIONS.register_module(force=True)
def note_worker(worker, file):
    with open(file, "a") as starts:
        print(worker, file=starts)


@pytest.mark.parametrize(
    ("persistent", "switch", "starts"), [(False, False, 3), (True, False, 1), (True, True, 2)]
)
def test_a_loaders_options_are_honoured(persistent, switch, starts, coco, monkeypatch):
    """A hook that changes the pipeline must still reach lasting workers."""
    seen, step = [], loops._ExactLoop.step

    def watched(loop, index, batch):
        seen.append((loop.dataloader._iterator.pin_memory, batch["inputs"][0].shape[2]))
        step(loop, index, batch)

    monkeypatch.setattr(loops._ExactLoop, "step", watched)
    steps = ["LoadImageFromFile", "LoadAnnotations", "PackDetInputs"]
    hooks = [
        dict(type="PipelineSwitchHook", switch_epoch=1, switch_pipeline=[dict(type=step) for step in steps])
    ]
    start = dict(type="note_worker", file="starts")
    Path("retinanet.py").write_text(
        f"_base_ = ['mmmeta::{RETINANET}.py']\ncustom_hooks = {hooks * switch}\n"
        f"train_dataloader = dict(worker_init_fn={start}, pin_memory=True, persistent_workers={persistent})"
    )
    assert toy_train("retinanet.py", coco, "--epochs", 3, options=["train_dataloader.num_workers=1"]) == 0
    assert Path("starts").read_text().split() == ["0"] * starts
    assert seen == [(True, 64)] * 3 + [(True, 80 if switch else 64)] * 6


def widen_some(root, head):
    """Validation images of several shapes, in mixed order. Two differ but are padded alike."""
    if head == "fpn":
        for folder, suffix in (("images", "jpg"), ("annotations", "png")):
            path = root / folder / "validation" / f"scene1.{suffix}"
            Image.open(path).resize((130, 64), Image.NEAREST).save(path)
        return

    def change(content):
        for image, width in zip(content["images"], (80, 200, 86), strict=True):
            path, image["width"] = root / "val2017" / image["file_name"], width
            Image.fromarray(np.pad(Image.open(path), [(0, 0), (0, width - 80), (0, 0)])).save(path)

    edit_coco(root, "val", change)


@pytest.mark.parametrize("head", ["retinanet", "mask_rcnn", "fpn"])
def test_batches_of_equal_shape_score_as_single_images(head, trained, monkeypatch):
    run, sizes, test_step = trained(head), [], BaseModel.test_step
    widen_some(copytree(run.parent / ("maps" if head == "fpn" else "coco"), Path("data")), head)
    monkeypatch.setattr(
        BaseModel, "test_step", lambda m, batch: sizes.append(len(batch["inputs"])) or test_step(m, batch)
    )
    assert main(["test", str(run), "--data", "data", "--work-dir", "batched"]) == 0
    assert main(["test", str(run), "--data", "data", "--work-dir", "single", "--batch-size", "1"]) == 0
    assert sizes == [2, 1, 1, 1, 1]
    assert metrics_in("batched") == metrics_in("single") and max(metrics_in("single").values()) > 0.3


@pytest.mark.parametrize("config", [RETINANET, MASK_RCNN, FPN])
def test_the_first_losses_through_the_kernels_are_the_plain_paths(config, coco, kernels, unchecked, capsys):
    """With room for all, Mask R-CNN's samplers draw nothing."""
    options = ["model.backbone.layer_scale=0.1", "optim_wrapper.optimizer.lr=1e-3", "param_scheduler=None"]
    options += ["val_cfg=None", "val_dataloader=None", "val_evaluator=None", "log_processor.window_size=1"]
    if config == MASK_RCNN:
        options += [
            f"model.train_cfg.{key}" for key in ("rpn.sampler.num=9999", "rpn_proposal.max_per_img=20")
        ]
    data = write_ade(Path("maps"), prefix="scene") if config == FPN else coco  # with few classes
    for fused in (True, False):
        flags, chosen = ("--work-dir", fused, "--batch-size", 1), [*options, f"model.backbone.fused={fused}"]
        assert toy_train(config, data, *flags, options=chosen) == 0
    assert logged("True") == pytest.approx(logged("False"), rel=1e-3) and len(logged("True")) == 2
    assert "Path      Triton kernels; float32" in capsys.readouterr().out
    assert kernels.launched["cross_blocks"] == 2 * 4 * 2
    assert bool(kernels.launched["_focal"] + kernels.launched["_score_back"]) == (config != MASK_RCNN)
