"""Other formats, deep images and crowded scenes, through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from exports import NAMES, SMALL, exported, photo, write
from mmengine.config import Config
from PIL import Image
from support import edit_coco, mentions, metrics_in, toy_train, with_every_detection, write_coco

import mmmeta
from mmmeta.cli import main
from mmmeta.evaluation.coco_metric import CocoMetric

RETINANET = "retinanet_poolformer_s12"


def scored(folder="run"):
    return json.loads(Path(folder, "evaluations.json").read_text())[-1]


def test_a_model_scores_the_same_on_yolo_labels(trained):
    run = trained("mask_rcnn")
    content = json.loads((run.parent / "coco/annotations/instances_val2017.json").read_text())
    shutil.copytree(run.parent / "coco/val2017", "set/images")
    for item in content["annotations"]:
        points = (np.reshape(item["segmentation"], (-1, 2)) / (80, 64)).ravel()
        write(
            f"set/labels/{item['image_id']}.txt", " ".join(map(str, [item["category_id"] // 7 - 1, *points]))
        )
    write("set/classes.txt", "cat\ndog")
    assert main(["test", str(run), "--data", "set", "--work-dir", "again"]) == 0
    assert metrics_in("again") == metrics_in(run)


def test_polygons_train_a_segmentor_and_a_test_split_is_scored(capsys):
    root = exported("roboflow", SMALL | dict(test=SMALL["train"][:1]))
    before = {path: path.read_bytes() for path in root.rglob("*.*")}
    assert toy_train("fpn_poolformer_s12", root / "data.yaml") == 0
    assert mmmeta.load("run").classes == ("background", *NAMES) and scored()["images"] == 2
    assert main(["test", "run", "--split", "test"]) == 0 and (scored()["images"], scored()["subset"]) == (
        1,
        "test",
    )
    assert before == {path: path.read_bytes() for path in root.rglob("*.*")}
    assert main(["test", "run", "--data", str(exported("labelme", root="other")), "--split", "test"]) == 1
    assert "no labelled test split" in capsys.readouterr().err


@pytest.mark.parametrize("config", ["mask_rcnn_poolformer_s12", "fpn_poolformer_s12", "cls_poolformer_s12"])
def test_labels_that_cannot_serve_name_a_config_that_fits(config, capsys):
    assert main(["train", config, "--data", str(exported("voc")), "--weights", "none"]) == 1
    assert RETINANET in capsys.readouterr().err


def test_no_trained_image_is_scored_and_all_others_are():
    one = dict(train=SMALL["train"][:1] * 10)
    root = exported("darknet", one)
    assert toy_train(RETINANET, root) == 0 and scored()["images"] == 2
    other = exported("darknet", one, "other")
    for seed, path in enumerate(other.rglob("*.jpg")):  # the same names
        photo(path, (80, 64), seed + 100)
        for suffix in (".jpg", ".txt"):
            shutil.copy(path.with_suffix(suffix), root / f"train/added{seed}{suffix}")
    assert main(["test", "run", "--data", "other"]) == 0 and scored()["images"] == 10
    assert main(["test", "run"]) == 0 and scored()["images"] == 12


@pytest.mark.parametrize("head", ["retinanet", "fpn"])
def test_deep_images_of_four_bands_train_test_and_predict_alike(head, capsys):
    root = exported("roboflow")
    for path in root.rglob("*.jpg"):
        pixels = np.asarray(Image.open(path)).astype(np.uint16) * 4 + 100
        tifffile.imwrite(
            tiff := path.with_suffix(".tif"), bands := np.dstack([pixels, pixels[..., 0]]), photometric="rgb"
        )
        path.unlink()
    assert toy_train(f"{head}_poolformer_s12", root, options=["model.backbone.in_channels=4"]) == 0
    assert mentions(capsys.readouterr().out, 100, 1120, "--range")
    assert main(["test", "run", "--work-dir", "again"]) == 0 and metrics_in("again") == metrics_in("run")
    model, seen = mmmeta.load("run"), []
    model.model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(tiff), model(bands)
    assert torch.equal(*seen) and seen[0].shape[1] == 4 and seen[0].std() > 0.3
    assert main(["predict", "run", str(tiff), "--out", "out", "--range", "0", "4095"]) == 0


def crowd(content):
    boxes = [[4 * (index % 20), 3 * (index // 20), 3, 2] for index in range(400)]
    content["annotations"] += [dict(image_id=1, category_id=1, bbox=box) for box in boxes]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, 0.257),
        (dict(max_detections=500), 1),
        (dict(proposal_nums=(1, 10, 500)), 1),
        (dict(max_detections=4), 0.02),
    ],
)
def test_four_hundred_perfect_detections(coco, options, wanted):
    file = edit_coco(coco, "val", lambda content: (content["annotations"].clear(), crowd(content)))
    boxes = torch.tensor([item["bbox"] for item in json.loads(file.read_text())["annotations"]]).float()
    boxes[:, 2:] += boxes[:, :2]
    metric = CocoMetric(ann_file=str(file), **options)
    metric.dataset_meta = dict(classes=("cat", "dog"))
    found = dict(bboxes=boxes, scores=torch.linspace(1, 0.5, 400), labels=torch.zeros(400).long())
    metric.process({}, [dict(img_id=1, ori_shape=(64, 80), pred_instances=found)])
    assert metric.evaluate(1)["coco/bbox_mAP"] == pytest.approx(wanted, abs=0.011)


def test_max_detections_follow_the_training_data_and_reaching_them_is_said(tmp_path, capsys):
    edit_coco(data := write_coco(tmp_path / "data"), "train", crowd)
    assert toy_train(RETINANET, data) == 0 and "count up to 600 detections" in capsys.readouterr().out
    cfg, image = Config.fromfile("run/config.py"), str(data / "val2017/1.jpg")
    assert (
        cfg.model.test_cfg.max_per_img
        == cfg.val_evaluator.max_detections
        == scored()["max_detections"]
        == 600
    )
    assert (
        main(["predict", "run", image, "--out", "out", "--score-threshold", "0", "--max-detections", "7"])
        == 0
    )
    every = with_every_detection(mmmeta.load("run", max_detections=7)).predict(image, 0)
    assert 0 < len(json.loads(Path("out/predictions.json").read_text())) <= len(every) == 7
    assert "reached the limit of 7" in capsys.readouterr().out
    assert main(["test", "run", "--split", "train", "--max-detections", "100"]) == 0
    assert mentions(capsys.readouterr().out, 1, "limit", 100)
