"""A user's mistake ends in a short message that names the cause."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import FunctionType

import pytest
import torch
from PIL import Image
from support import SLIM, edit_coco, mentions, quick_train, toy_train, write_coco

from mmmeta.cli import listing, main, predict, train
from mmmeta.failures import explain
from mmmeta.weights.catalogue import PUBLISHED


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train retinanet_poolformer_s12", "--data DIR"),
        ("train fpn_poolformer_s12 --data coco/train2017", "train2017 ... COCO ... YOLO"),
        ("train retinanet_poolformer_s12 --data nowhere", "--data ... nowhere"),
        ("train retinanet_poolformer_s21", "retinanet_poolformer_s21 ... retinanet_poolformer_s24"),
        ("train retinanet_shiftvit_base --data coco", "shiftvit_base ... --weights"),
        ("train retinanet_poolformer_s12 --data coco --weights gone.pth", "gone.pth"),
        ("train retinanet_poolformer_s12 --data coco --launcher pytorch", "torchrun"),
        ("test retinanet_shiftvit_tiny --data coco", "--checkpoint"),
        ("test retinanet_poolformer_s12 gone.pth --data coco", "gone.pth"),
        ("train retinanet_poolformer_s12 --backbone caformer_s19", "caformer_s19 ... caformer_s18"),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options optim_wrapper.optimiser.lr=1",
            "optimiser ... optimizer",
        ),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options optim_wraper.optimizer.lr=1",
            "optim_wraper ... optim_wrapper",
        ),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options model.backbone.with_pc=True",
            "with_pc ... with_cp",
        ),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options train_dataloader.batchsize=1",
            "batchsize ... batch_size",
        ),
        ("train fpn_poolformer_s12 --data coco --cfg-options data_root=coco", "data_root ... --data"),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options optim_wrapper.optimizer.lr=nan",
            "optim_wrapper.optimizer.lr ... nan",
        ),
        (
            "train fpn_poolformer_s12 --data coco --cfg-options optim_wrapper.optimizer.lr=-1",
            "optim_wrapper.optimizer.lr ... -1",
        ),
        ("train coco --resume", "coco ... config.py"),
        ("predict coco nowhere --out out", "nowhere"),
        ("test coco", "coco ... config.py"),
    ],
)
def test_refused_before_anything_is_written(command, message, coco, capsys):
    assert main(command.split()) == 1
    assert mentions(capsys.readouterr().err, message)
    assert not Path("work_dirs").exists()


@pytest.mark.parametrize(
    "flags",
    [
        "--iters 0",
        "--size 16",
        "--iters 1 --epochs 1",
        "--cfg-options lr",
        "--cfg-options model.neck=[[dict(type=A,b=1)]]",
        "--cfg-options a=[[f(b,c)],[d]]",
    ],
)
def test_bad_flag_values(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "fpn_poolformer_s12", *flags.split()])
    assert flags.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_unreachable_weights_name_the_flag(coco, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    closed = replace(PUBLISHED["poolformer_s12"], url="http://127.0.0.1:1/poolformer_s12.pth.tar", copies=())
    monkeypatch.setitem(PUBLISHED, "poolformer_s12", closed)
    assert main(["train", "retinanet_poolformer_s12", "--data", "coco"]) == 1
    assert "--weights none" in capsys.readouterr().err


def test_no_metric_comes_from_weights_that_do_not_fit(tmp_path, coco, capsys):
    assert quick_train("retinanet_poolformer_s12", coco, "--iters", 1) == 0
    checkpoint = torch.load("run/iter_1.pth")
    del checkpoint["state_dict"]["bbox_head.retina_cls.bias"]
    torch.save(checkpoint, "partial.pth")
    birds = write_coco(tmp_path / "birds", classes=("owl", "jay"))
    for file, data, message in (
        ("partial.pth", coco, "1 missing"),
        ("run/iter_1.pth", birds, "other classes"),
    ):
        capsys.readouterr()
        flags = ["--data", str(data), "--work-dir", "scores", "--cfg-options", *SLIM["retinanet"]]
        assert main(["test", "retinanet_poolformer_s12", file, *flags]) == 1
        printed = capsys.readouterr()
        assert message in printed.err and "mAP" not in printed.out
        assert not Path("scores/metrics.json").exists()


@pytest.mark.parametrize("damage", ["cut off", "a web page", "another model"])
def test_every_command_refuses_a_bad_checkpoint_by_name(damage, trained, capsys):
    source = trained("retinanet")
    shutil.copytree(source, "run")
    other = trained("mask_rcnn") / "iter_80.pth"
    content = {
        "cut off": other.read_bytes()[:9999],
        "a web page": b"<html>",
        "another model": other.read_bytes(),
    }
    Path("run/iter_80.pth").write_bytes(content[damage])
    Path("run/metrics.json").unlink()
    next(Path("run").glob("best_*.pth")).unlink()  # or it would be used, and is sound
    config = Path("run/config.py").read_text()
    for command in (
        "test run",
        f"predict run {source.parent}/coco/val2017 --out out",
        "export run --out model.onnx",
        "train run/config.py --resume --iters 99",
        "train run/config.py --weights run/iter_80.pth --work-dir other",
    ):
        capsys.readouterr()
        assert main(command.split()) == 1
        printed = capsys.readouterr()
        assert "iter_80.pth" in printed.err and "mAP" not in printed.out
    assert Path("run/config.py").read_text() == config and not list(Path().glob("*/metrics.json"))


def test_running_out_of_memory_names_only_flags_that_the_command_has(monkeypatch, capsys):
    for command in (predict, train):
        monkeypatch.setattr(command, "run", lambda args: torch.empty(2**60, dtype=torch.uint8))
    assert main(["predict", "run", "photo.jpg", "--out", "out"]) == main(["train", "config.py"]) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert mentions(first, "memory", "--size", "--amp") and "--batch-size" in second
    with pytest.raises(RuntimeError):
        main(["train", "config.py", "--debug"])


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("DataLoader worker (pid 7) is killed by signal: Bus error.", "--shm-size"),
        ("unable to write to file </torch_1_2>: No space left on device (28)", "--shm-size"),
        ("received 0 items of ancdata", "ulimit -n"),
    ],
)
def test_a_loaders_limits_get_their_own_remedy(text, remedy):
    message = explain(RuntimeError(text), ["amp", "batch_size"])
    assert remedy in message and "--amp" not in message


@pytest.mark.parametrize(
    "error",
    [
        KeyError("bug"),
        TypeError("got an unexpected keyword argument 'x'"),
        RuntimeError("out of resource: shared memory"),
        RuntimeError("Connection reset by peer"),
        ImportError("cannot import name 'x'; pip install y"),
        FileNotFoundError(2, "No such file", "x"),
    ],
)
def test_our_own_faults_get_no_advice(error, monkeypatch, tmp_path, capsys):
    def build_something(args):
        raise error

    as_ours = FunctionType(build_something.__code__, vars(listing), closure=build_something.__closure__)
    monkeypatch.setattr(listing, "run", as_ours)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(["list"]) == 1
    printed = capsys.readouterr().err
    assert "a fault in mmmeta" in printed and "in build_something" in Path(printed.split()[-1]).read_text()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model.neck.type=FNP", "FNP is not in the"),
        ("model.neck.type=SSDNeck", "unexpected keyword argument"),
    ],
)
def test_a_part_that_cannot_be_built_is_the_configs(option, message, coco, capsys):
    assert toy_train("retinanet_poolformer_s12", coco, options=[option]) == 1
    printed = capsys.readouterr().err
    assert printed.startswith("error: the config names something") and message in printed


def test_an_image_that_breaks_in_a_worker_is_named(coco, capsys):
    for path in coco.glob("train2017/*"):
        path.write_bytes(path.read_bytes()[:-400])
    assert toy_train("retinanet_poolformer_s12", coco, options=["train_dataloader.num_workers=1"]) == 1
    assert capsys.readouterr().err.startswith("error: cannot read the image")


def test_settings_that_torch_refuses_are_named(ade, capsys):
    assert toy_train("fpn_poolformer_s12", ade, "--size", 32, "--batch-size", 1) == 1
    assert "--batch-size of 2 or more" in capsys.readouterr().err
    assert toy_train("fpn_poolformer_s12", ade, options=["optim_wrapper.optimizer.weight_decay=-1"]) == 1
    assert "the optimiser refuses" in capsys.readouterr().err


def test_images_that_the_recipe_drops_are_refused_with_a_remedy_that_works(coco, capsys):
    def shrink(content):
        for image in content["images"]:
            image.update(width=28, height=28)
        for annotation in content["annotations"]:
            annotation.update(bbox=[2, 2, 20, 20])

    edit_coco(coco, "train", shrink)
    for path in coco.glob("train2017/*"):
        Image.open(path).resize((28, 28)).save(path)
    assert toy_train("retinanet_poolformer_s12", coco) == 1
    assert (remedy := "train_dataloader.dataset.filter_cfg=None") in capsys.readouterr().err
    assert toy_train("retinanet_poolformer_s12", coco, options=[remedy]) == 0


def test_compiling_on_an_old_torch_is_refused(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch.fx.experimental._config", None)
    assert main(["train", "fpn_poolformer_s12", "--compile"]) == 1
    assert "needs a newer torch" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        "train --size 64 --size 96",
        "train --augment flip --augment vflip",
        "predict run a --out x --out y",
        "flops a --size 64 --size 96",
    ],
)
def test_a_flag_with_two_values_is_refused(words, capsys):
    with pytest.raises(SystemExit):
        main(words.split())
    assert mentions(capsys.readouterr().err, words.split()[-2], "twice")
