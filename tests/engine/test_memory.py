"""A card that is too small for a batch. It is simulated by a backbone that refuses more than a few images."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from children import two_ranks
from hypothesis import given
from hypothesis import strategies as st
from support import ALONE, mentions, metrics_in, toy_train, weights_in, write_class_folders

import mmmeta
from mmmeta.cli import main
from mmmeta.engine.machine.memory import is_out_of_gpu_memory, split_batch
from mmmeta.models.backbones.skeleton import Skeleton

RETINANET = "retinanet_poolformer_s12"


@contextmanager
def room_for(images, in_backward=False):
    """It gives the sizes of the batches that fitted."""
    forward, fitted = Skeleton.forward, []

    def refuse(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    def limited(self, x):
        outputs = forward(self, x)
        if len(x) <= images:
            fitted.append(len(x))
        elif in_backward and outputs[0].requires_grad:
            outputs[0].register_hook(refuse)  # the heads' gradients exist by then
        else:
            refuse()
        return outputs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Skeleton, "forward", limited)
        yield fitted


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_batch_that_does_not_fit_trains_as_with_accumulate(in_backward, coco, capsys):
    with room_for(1, in_backward):
        assert toy_train(RETINANET, coco, "--batch-size", 4) == 0
    printed = capsys.readouterr().out
    assert mentions(printed, "batch of 4", "4 passes") and "batch 4, learning" in printed
    assert toy_train(RETINANET, coco, "--batch-size", 1, "--accumulate", 4, "--work-dir", "asked") == 0
    torch.testing.assert_close(weights_in("run/iter_2.pth"), weights_in("asked/iter_2.pth"), rtol=0, atol=0)
    assert "accumulate" not in Path("run/config.py").read_text()  # a larger card need not split


def test_splitting_keeps_a_configs_own_accumulation(coco):
    options = ["optim_wrapper.accumulative_counts=2"]
    with room_for(1):
        assert toy_train(RETINANET, coco, "--iters", 4, options=options) == 0
    assert torch.load("run/iter_4.pth")["optimizer"]["state"][0]["step"] == 2


@pytest.mark.parametrize("status", ["ALLOC_FAILED", "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"])
def test_cudnns_own_words_are_a_lack_of_memory(status):
    assert is_out_of_gpu_memory(RuntimeError(f"cuDNN error: CUDNN_STATUS_{status}"))


def test_an_image_that_does_not_fit_ends_with_advice(coco, capsys):
    with room_for(0):
        assert toy_train(RETINANET, coco) == 1
    assert mentions(capsys.readouterr().err, "memory", "--batch-size", "--size")


def test_batch_norm_keeps_two_images_in_a_pass(ade, capsys):
    with room_for(1):
        assert toy_train("fpn_poolformer_s12", ade, "--batch-size", 4) == 1
    assert "split into 2 passes" in capsys.readouterr().out


@pytest.mark.parametrize("tiles", [(), ("--tile", "32")])
def test_evaluation_shrinks_its_batches_and_keeps_its_scores(tiles, trained, capsys):
    run = str(trained("retinanet"))
    assert main(["test", run, "--work-dir", "whole", *tiles]) == 0
    with room_for(1) as fitted:
        assert main(["test", run, "--work-dir", "parts", *tiles]) == 0
    assert mentions(capsys.readouterr().out, "GPU", "room", 1)
    assert metrics_in("parts") == metrics_in("whole") and set(fitted) == {1}


def test_a_classifiers_own_loop_shrinks_too():
    pytest.importorskip("mmpretrain")
    options = ALONE | {"val_dataloader.batch_size": 8}
    flags = dict(weights="none", size=32, iters=1, batch_size=2, cfg_options=options)
    with room_for(3) as fitted:
        done = mmmeta.train(data=write_class_folders(Path("data")), **flags)
    assert sum(fitted) == 2 + 8 and "accuracy/top1" in done.metrics


def test_prediction_shrinks_its_batches_and_keeps_their_order(trained):
    model = mmmeta.load(trained("retinanet"))
    photos = sorted(trained("retinanet").parent.glob("coco/train2017/*.jpg"))
    wanted = model.predict(photos)
    with room_for(2) as fitted:
        results = model.predict(photos)
    assert sum(fitted) == 6
    for ours, theirs in zip(results, wanted, strict=True):
        assert len(ours) and ours.boxes == pytest.approx(theirs.boxes, abs=0.01)


@given(st.integers(1, 40), st.integers(1, 50))
def test_parts_hold_every_image_once_and_are_near_equal(size, count):
    parts = list(split_batch({"inputs": torch.arange(size), "data_samples": list(range(size))}, count))
    sizes = [len(part["inputs"]) for part in parts]
    assert [sample for part in parts for sample in part["data_samples"]] == list(range(size))
    assert len(parts) == min(size, count) and max(sizes) - min(sizes) <= 1


# Only the second process is short of memory, and it runs out between two of RTMDet's exchanges.
UNEVEN_CARDS = """
import json, os, sys, torch
from mmmeta.cli import main
from mmmeta.engine import passes
from mmmeta.models.heads.rtmdet_head import NearRTMDetHead

forward = NearRTMDetHead.forward


def limited(self, levels):
    if os.environ["RANK"] == "1" and self.training and len(levels[0]) > 2:
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
    return forward(self, levels)


NearRTMDetHead.forward = limited
passes._has_fixed_memory = lambda: True
for arguments in json.loads(sys.argv[1]):
    assert main(["train", *arguments]) == 0
"""


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two processes need two GPUs, or none")
def test_processes_agree_on_the_passes(coco):
    usual = f"--data {coco} --task detection --weights none --size 64 --iters 2 --seed 0".split()
    alone = ["--cfg-options", *(f"{key}=0" for key in ALONE)]
    runs = [
        [*usual, "--batch-size", "4", "--work-dir", "found", *alone],
        [*usual, "--batch-size", "2", "--accumulate", "2", "--work-dir", "asked", *alone],
    ]
    with two_ranks(UNEVEN_CARDS, json.dumps(runs)) as ranks:
        assert [rank.wait() for rank in ranks] == [0, 0], ranks[0].output + ranks[1].output
    assert "split into 2 passes" in ranks[0].output
    torch.testing.assert_close(weights_in("found/iter_2.pth"), weights_in("asked/iter_2.pth"), rtol=0, atol=0)
