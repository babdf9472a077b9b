"""Own data, other weights and classifiers, through the commands."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DATASETS, MODELS, DefaultScope
from PIL import Image
from safetensors.torch import save_file
from support import (
    NO_WORKERS,
    ROOT,
    SLIM,
    TOY_BACKBONE,
    configured,
    edit_coco,
    metrics_in,
    relative_error,
    run_python,
    toy,
    toy_train,
    weights_in,
    write_coco,
    written_recipe,
)

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files.stored import default_checkpoint


def test_the_same_data_gives_the_same_ap_however_it_was_saved(trained):
    run = trained("mask_rcnn")
    source, folder = run.parent / "coco", Path("my export é")
    content = json.loads((source / "annotations/instances_val2017.json").read_text())
    (folder / "images").mkdir(parents=True)
    for image in content["images"]:
        exif = Image.Exif()
        exif[0x0112] = 8
        turned = (
            image["id"] == 2
        )  # labelled upright, and stored on its side; the others are labelled as stored
        picture = Image.open(source / "val2017" / image["file_name"])
        (picture.rotate(-90, expand=True) if turned else picture).save(
            folder / f"images/{image['id']} a.png", exif=exif
        )
        image["file_name"] = f"images\\{image['id']} a.png"
    content["categories"] = [dict(id=0, name="_background_"), dict(id=1, name="dog"), dict(id=2, name="cat")]
    for annotation in content["annotations"]:
        annotation.update(id=annotation["id"] - 1, category_id={7: 2, 14: 1}[annotation["category_id"]])
        del annotation["area"], annotation["iscrowd"]
    (folder / "result.json").write_text(json.dumps(content), encoding="utf-8-sig")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert main(["test", str(run), "--data", str(folder), "--work-dir", "again"]) == 0
    assert metrics_in("again") == metrics_in(run) and metrics_in(run)["coco/segm_mAP"] > 0.2
    assert before == {path: path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("head", SLIM)
def test_the_quick_recipe_on_one_split(head, tmp_path, ade, capsys):
    data = write_coco(tmp_path / "data", counts=(10, 1)) if head != "fpn" else Path("data")
    if head == "fpn":
        for folder in ("images", "annotations"):
            shutil.copytree(ade / folder / "training", data / folder)
        (data / "classes.txt").write_text("a\nb\nc\nd\n")
    else:
        (data / "annotations/instances_val2017.json").unlink()
    flags = f"--recipe quick --weights none --iters 2 --work-dir run --data {data} --cfg-options".split()
    assert main(["train", f"{head}_poolformer_s12", *flags, *toy(head), *NO_WORKERS]) == 0
    held_out = "holding out 1 " if head == "fpn" else "holding out 2 "
    assert (
        held_out in capsys.readouterr().out and Config.fromfile("run/config.py").model.neck.out_channels == 64
    )
    data.rename("moved")
    assert main(["test", "run", "--data", "moved", "--work-dir", "again"]) == 0
    assert held_out in capsys.readouterr().out and metrics_in("again") == metrics_in("run")


def test_the_quick_recipes_losses_bear_a_batch_with_no_labelled_pixel(ade):
    cfg = configured("fpn_poolformer_s12", data=ade, recipe="quick", weights="none")
    logits = torch.randn(2, cfg.model.decode_head.num_classes, 4, 4, requires_grad=True)
    entropy, lovasz = (
        MODELS.build({**loss, "_scope_": "mmseg"}) for loss in cfg.model.decode_head.loss_decode
    )
    ignored = torch.full((2, 4, 4), 255)
    assert [loss(logits, ignored, ignore_index=255).mean() for loss in (entropy, lovasz)] == [0, 0]
    # With certain predictions, the Lovasz loss is one less the IoU: here 1/2 for class 0 and 0 for class 1.
    logits = torch.tensor([100.0, 0]).view(1, 2, 1, 1).expand(1, 2, 1, 2)
    assert lovasz(logits, torch.tensor([[[0, 1]]])) == pytest.approx(1.5 * (1 - 0.25))


@pytest.mark.parametrize("run_length", [False, True])
def test_polygons_stay_polygons_unless_that_would_lose_an_object(coco, run_length):
    if run_length:
        mask = dict(size=[64, 80], counts=[640, 1280, 3200])
        edit_coco(coco, "train", lambda content: content["annotations"][0].update(segmentation=mask))
    cfg, described = written_recipe("mask_rcnn_poolformer_s12", data=coco, recipe="quick", weights="none")
    objects = described.summaries[0].counts.total()
    with DefaultScope.overwrite_default_scope("mmdet"):
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
        found = [dataset[index]["data_samples"].gt_instances for index in range(len(dataset))]
    assert sum(map(len, found)) == objects
    assert type(found[0].masks).__name__ == ("BoxedMasks" if run_length else "PolygonMasks")


def test_a_name_that_the_console_cannot_spell_is_escaped(tmp_path):
    data = write_coco(tmp_path / "data", classes=("café", "dog"))
    shown = run_python(ROOT / "tools/inspect.py", data, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert r"caf\xe9" in shown.stdout


def test_the_quick_recipes_anchors_follow_the_objects(coco):
    def anchor_scale():
        cfg = configured("retinanet_poolformer_s12", data=coco, recipe="quick", weights="none", size=256)
        return cfg.model.bbox_head.anchor_generator.scales[0]

    assert anchor_scale() == 4
    edit_coco(
        coco, "train", lambda content: [item.update(bbox=[5, 5, 5, 5]) for item in content["annotations"]]
    )
    assert anchor_scale() == pytest.approx(0.85 * 5 / 80 * 256 / 8)


@pytest.mark.parametrize("classes", [("owl", "jay"), ("owl", "jay", "tit")])
def test_fine_tuning_keeps_all_but_the_class_layers(trained, tmp_path, classes):
    source, birds = trained("mask_rcnn") / "iter_80.pth", write_coco(tmp_path / "birds", classes=classes)
    flags = ("--weights", source, "--iters", 1)
    assert toy_train("mask_rcnn_shiftvit_tiny", birds, *flags, options=["optim_wrapper.optimizer.lr=0"]) == 0
    old, new = weights_in(source), weights_in("run/iter_1.pth")
    changed = {key.split(".")[-2] for key in old if not torch.equal(old[key], new[key])}
    assert changed == {"fc_cls", "fc_reg", "conv_logits"}


def test_a_whole_model_in_the_authors_form_evaluates(trained):
    def authors(key):
        key = key.replace("stem.conv", "patch_embed.proj")
        for stage in range(4):
            key = key.replace(f"stages.{stage}.blocks", f"network.{2 * stage}")
            key = key.replace(f"stages.{stage}.downsample.conv", f"network.{2 * stage - 1}.proj")
            key = key.replace(f"out_norms.{stage}", f"norm{2 * stage}")
        return key

    run = trained("retinanet")
    state = {authors(key): value for key, value in weights_in(default_checkpoint(run)).items()}
    torch.save(
        dict(state_dict=state, meta=dict(CLASSES=("cat", "dog"), config="open('marker', 'w')")), "old.pth"
    )
    save_file(state, "old.safetensors")
    for file in ("old.pth", "old.safetensors"):
        assert main(["test", str(run), file, "--work-dir", "again"]) == 0
        assert metrics_in("again") == metrics_in(run)
    assert not Path("marker").exists()


def test_a_classifier_trains_on_class_folders_and_starts_a_detector(coco, capsys):
    for number, path in enumerate(sorted(coco.glob("*/*.jpg"))):
        (folder := Path("pets", path.parent.name[:-4], ["cat", "dog"][number % 2])).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    options = [*TOY_BACKBONE, *NO_WORKERS, "model.neck.in_channels=48", "model.head.in_channels=48"]
    flags = [
        "--data",
        "pets",
        "--epochs",
        "1",
        "--size",
        "64",
        "--batch-size",
        "3",
        "--work-dir",
        "cls",
        "--cfg-options",
    ]
    assert main(["train", "cls_poolformer_s12", *flags, *options]) == 0
    assert main(["test", "cls", "--work-dir", "again"]) == 0
    assert metrics_in("again") == metrics_in("cls") and "accuracy/top1" in metrics_in("cls")
    assert mmmeta.load("cls").predict(next(Path("pets").rglob("*.jpg"))).name in ("cat", "dog")

    shutil.copytree("pets", "ids")
    for folder in list(Path("ids").glob("*/*")):  # ImageNet's folders, for a checkpoint with English names
        folder.rename(folder.with_name({"cat": "n01440764", "dog": "n01443537"}[folder.name]))
    assert main(["test", "cls", "--data", "ids", "--work-dir", "by_id"]) == 0
    assert metrics_in("by_id") == metrics_in("cls")

    still = ["optim_wrapper.optimizer.lr=0"]
    assert toy_train("retinanet_poolformer_s12", coco, "--weights", "cls/epoch_1.pth", options=still) == 0
    assert "left over: the classifier" in capsys.readouterr().out
    key = "backbone.stages.3.blocks.0.mlp.fc2.weight"
    assert torch.equal(weights_in("cls/epoch_1.pth")[key], weights_in("run/iter_2.pth")[key])


@pytest.mark.parametrize("name", ["poolformer_s12", "caformer_s18"])
def test_a_classifier_config_gives_the_authors_logits(name, shared, seeded):
    torch.save(seeded.state_dict(name), "authors.pth")
    image = seeded.image(json.loads((shared / f"reference/{name}.json").read_text())["input"])
    logits = mmmeta.load(f"cls_{name}", "authors.pth").model.cpu()(image)
    assert (
        relative_error(logits, torch.from_numpy(np.load(shared / f"reference/{name}.npz")["logits"])) < 1e-4
    )
