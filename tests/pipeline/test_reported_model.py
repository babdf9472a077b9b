"""The model that a user gets is the one that was reported, and its score says what it has seen."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DATASETS
from PIL import Image
from safetensors.torch import load_file
from scenes import save, scene, slide, write_classes
from support import ALONE, edit_coco, mentions, toy, toy_train, weights_in, with_every_detection

import mmmeta
from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.config.files import stored
from mmmeta.datasets.checks.leaks import near_copies
from mmmeta.evaluation.double_detections import is_double_detection
from mmmeta.report.display import RunDisplay

BRIEF = dict(size=32, seed=0, cfg_options=ALONE)
SCRATCH = dict(BRIEF, weights="none")


def contents(run, split):
    dataset = DATASETS.build(
        Config.fromfile(f"{run}/config.py")[f"{split}_dataloader"].dataset | {"pipeline": []}
    )
    return {Path(dataset.get_data_info(index)["img_path"]).read_bytes() for index in range(len(dataset))}


def test_fine_tuning_and_resuming_never_validate_on_a_trained_image():
    data = write_classes(Path("set"), dict(a=20, b=20))
    mmmeta.train(data=data, iters=1, work_dir="first", **SCRATCH)
    trained = contents("first", "train")
    validated = contents("first", "val")
    assert (len(trained), len(validated)) == (32, 8)
    for path in list(data.glob("*/*")):
        path.rename(path.with_name(f"renamed{path.name}"))
    assert main(["export", "first", "--out", "model.safetensors"]) == 0
    for number, weights in enumerate(("first", "model.safetensors")):
        tuned = mmmeta.train(data=data, iters=1, weights=weights, work_dir=f"tuned{number}", **BRIEF)
        assert contents(f"tuned{number}", "val") == validated
        assert any("exported model" in line for line in tuned.caveats) == (weights != "first")
    write_classes(data, dict(a=5, b=5), first=100)
    mmmeta.train(data=data, iters=2, resume=True, work_dir="tuned0", **BRIEF)
    now = contents("tuned0", "val")
    assert now == validated and len(contents("tuned0", "train")) == 42


def test_trained_images_are_known_after_they_were_saved_anew():
    data = write_classes(Path("set"), dict(a=20, b=20))
    mmmeta.train(data=data, iters=1, work_dir="first", **SCRATCH)
    validated = contents("first", "val")
    wanted = set()
    for path in data.glob("*/*"):
        copy = save(
            Path("export", path.parent.name, f"{path.stem}.jpg"),
            np.asarray(Image.open(path).resize((80, 80))),
        )
        if path.read_bytes() in validated:
            wanted.add(copy.read_bytes())
    assert any("32" in line for line in mmmeta.evaluate("first", data="export").caveats)
    mmmeta.train(data="export", iters=1, weights="first", work_dir="tuned", **BRIEF)
    assert contents("tuned", "val") == wanted


def test_new_slides_on_a_known_background_are_not_taken_for_trained_ones():
    rng = np.random.default_rng(0)
    files = [save(Path(f"{number}.png"), slide(rng, scene(0, (128, 128)), cells=2)) for number in range(30)]
    assert near_copies(files[20:], files[:20]) == set()


def test_a_stored_run_keeps_its_split_by_names():
    data = write_classes(Path("set"), dict(a=10, b=10))
    by_names = {
        f"{split}_dataloader.dataset.part": side
        for split, side in (("train", "train"), ("val", "val"), ("test", "val"))
    }
    mmmeta.train(data=data, iters=1, work_dir="run", **SCRATCH | {"cfg_options": ALONE | by_names})
    validated = contents("run", "val")
    mmmeta.train(data=data, iters=2, resume=True, work_dir="run", **BRIEF)
    assert contents("run", "val") == validated
    assert Config.fromfile("run/config.py").val_dataloader.dataset.part == "val"


def test_a_test_on_training_images_says_how_many(best, capsys):
    data = shutil.copytree(best.parent / "squares", "other")
    for kind in ("images", "labels"):
        for path in sorted(Path(data, kind, "train").iterdir())[:3]:
            shutil.move(path, Path(data, kind, "val", f"old{path.name}"))
    (caveat,) = mmmeta.evaluate(best, data=data, work_dir="again").caveats
    assert mentions(caveat, 3, 11, "training", "old0.png")
    assert mmmeta.evaluate(best, work_dir="again").caveats == ()


@pytest.mark.whole_output
def test_caveats_stand_beside_the_score_in_the_terminal_and_the_report(capsys):
    write_classes(Path("set/train"), dict(good=12, defect=2))
    write_classes(Path("set/val"), dict(good=4), first=100)
    options = [f"{key}={value}" for key, value in ALONE.items()]
    command = "train --data set --iters 2 --size 32 --weights none --work-dir run --cfg-options"
    assert main([*command.split(), *options]) == 0
    below_the_score = " ".join(capsys.readouterr().out.rpartition("accuracy/top1")[2].split())
    verdict = Path("run/report.html").read_text().partition('id="verdict"')[2].partition("</section>")[0]
    for text in (below_the_score, verdict):
        assert "val images: defect" in text and "“good” would get 100.0%" in text


def test_a_run_is_reported_used_and_exported_by_its_best_checkpoint(no_config_run, monkeypatch):
    def forget_everything(_, runner, **__):
        if runner.iter == 3:
            runner.model.head.fc.weight.data.neg_()

    monkeypatch.setattr(RunDisplay, "before_train_iter", forget_everything)
    start = no_config_run("classification")
    options = ALONE | {"train_cfg.val_interval": 2, "optim_wrapper.optimizer.lr": 1e-6}
    done = mmmeta.train(
        data=start.parent / "data", weights=start, iters=4, work_dir="run", cfg_options=options
    )
    assert done.checkpoint.name.startswith("best") and done.metrics["accuracy/top1"] == 100
    assert json.loads(Path("run/metrics.json").read_text()) == done.metrics == mmmeta.evaluate("run").metrics
    assert mmmeta.evaluate("run", "last").metrics["accuracy/top1"] == 0
    assert main(["export", "run", "--out", "model.safetensors"]) == 0
    wanted = weights_in(done.checkpoint)["head.fc.weight"]
    assert torch.equal(load_file("model.safetensors")["head.fc.weight"], wanted)
    assert torch.equal(mmmeta.load("run").model.head.fc.weight, wanted)


def test_a_test_on_another_split_does_not_move_the_threshold():
    data = dict(labels="data.yaml", metrics={}, images=8)
    entries = [
        dict(data, command="train", subset="val", checkpoint="iter_9.pth", score_threshold=0.55),
        dict(data, command="test", subset="test", checkpoint="best_iter_3.pth", score_threshold=0.37),
    ]
    Path(stored.HISTORY).write_text(json.dumps(entries))
    assert stored.best_threshold(Path("best_iter_3.pth")) == 0.55


def test_an_object_under_two_classes_counts_once_and_neighbours_stay():
    boxes = np.array([[0, 0, 20, 20], [1, 0, 20, 20], [12, 0, 32, 20], [0, 1, 20, 21]], float)
    is_second = is_double_detection(boxes, np.array([0.5, 0.9, 0.4, 0.3]), np.array([0, 1, 0, 1]))
    assert is_second.tolist() == [True, False, False, False]


def test_a_detector_that_cannot_tell_two_classes_apart_counts_each_object_once(best):
    model = mmmeta.load(best)
    photos = sorted((best.parent / "squares/images/val").iterdir())
    for layer in model.model.bbox_head.rtm_cls:
        for tensor in (layer.weight, layer.bias):
            tensor.data[1] = tensor.data[0]
    with_twins = sum(map(len, model.predict(photos)))
    with_every_detection(model)
    assert sum(map(len, model.predict(photos))) == 2 * with_twins > 0


@pytest.mark.parametrize(
    "option",
    [
        "backbone.mixers=identity",
        "backbone.norm=LN",
        "backbone.pool_size=5",
        "backbone.act=ReLU",
        "decode_head.align_corners=True",
    ],
)
@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_a_checkpoint_refuses_another_architecture_by_the_option(option, suffix, trained, capsys):
    run = trained("fpn")
    checkpoint = run / "iter_80.pth"
    if suffix == ".safetensors":
        checkpoint = "model.safetensors"
        assert main(["export", str(run), "--out", checkpoint]) == 0
    arguments = ["test", str(run / "config.py"), str(checkpoint), "--work-dir", "again"]
    assert main([*arguments, "--cfg-options", f"model.{option}"]) == 1
    assert option.partition(".")[2].partition("=")[0] in capsys.readouterr().err


def test_a_backbone_refuses_them_too_and_so_do_converted_weights(trained):
    options = {
        key.split(".")[-1]: json.loads(value) for key, value in (item.split("=") for item in toy("fpn")[:2])
    }
    assert main(["convert", str(trained("fpn") / "iter_80.pth"), "--out", "plain.safetensors"]) == 0
    for weights in (trained("fpn") / "iter_80.pth", "plain.safetensors"):
        assert mmmeta.create_backbone("poolformer_s12", weights, **options).is_init
        with pytest.raises(UserError, match=r"norm.*GN.*LN"):
            mmmeta.create_backbone("poolformer_s12", weights, norm="LN", **options)


def test_another_backbone_is_refused_beside_a_whole_model(best):
    with pytest.raises(UserError, match="--backbone shiftvit_tiny cannot"):
        mmmeta.train(data=best.parent / "squares", weights=best, backbone="shiftvit_tiny", iters=1)


@pytest.mark.parametrize("head", ["retinanet", "mask_rcnn"])
@pytest.mark.parametrize("as_file", [False, True])
def test_known_classes_keep_their_weights_by_name(head, as_file, trained):
    def reorder(content):
        content["categories"] += [dict(id=1, name="bird")]
        content["categories"][0]["id"] = 99  # cat
        for item in content["annotations"]:
            item["category_id"] = 99 if item["category_id"] == 7 else item["category_id"]

    weights = trained(head)
    data = shutil.copytree(weights.parent / "coco", "data")
    for split in ("train", "val"):
        edit_coco(Path(data), split, reorder)
    if as_file:
        assert main(["export", str(weights), "--out", "model.safetensors"]) == 0
        weights = "model.safetensors"
    config = "retinanet_poolformer_s12" if head == "retinanet" else "mask_rcnn_shiftvit_tiny"
    assert (
        toy_train(config, data, "--weights", weights, "--iters", 1, options=["optim_wrapper.optimizer.lr=0"])
        == 0
    )
    models = [mmmeta.load(run) for run in (trained(head), "run")]
    assert [model.classes for model in models] == [("cat", "dog"), ("bird", "dog", "cat")]
    before, after = (model.predict("data/val2017/1.jpg", 0).filter(["cat", "dog"])[0] for model in models)
    assert before.names == after.names == ["dog"]
    np.testing.assert_allclose(before.boxes, after.boxes, atol=1e-3)
    if head == "mask_rcnn":
        assert (before.masks == after.masks).all()
