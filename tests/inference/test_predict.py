import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from support import metrics_in

import mmmeta
from mmmeta.cli import main
from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.ops.precision import autocast_dtype
from mmmeta.tasks.task_results import DetectionResults


def predict(run, *arguments):
    return main(["predict", str(run), *map(str, arguments), "--out", "out"])


@pytest.mark.parametrize("head", ["retinanet", "mask_rcnn"])
def test_detections_are_those_that_test_scores(trained, head, monkeypatch):
    monkeypatch.setattr(
        DetectionResults, "without_doubles", lambda _, result: result
    )  # which AP does without
    run = trained(head)
    data = run.parent / "coco"
    assert metrics_in(run)["coco/bbox_mAP_50"] > 0.5
    dump = ["--cfg-options", "test_evaluator.outfile_prefix=scored"]
    assert main(["test", str(run), "--work-dir", "again", "--batch-size", "3", *dump]) == 0
    scored = json.loads(Path(f"scored.{'bbox' if head == 'retinanet' else 'segm'}.json").read_text())
    scored = [item for item in scored if item["score"] >= 0.1]

    assert predict(run, data / "val2017", "--score-threshold", 0.1) == 0
    found = json.loads(Path("out/predictions.json").read_text())
    assert len(found) == len(scored) >= 3
    for ours, theirs in zip(found, scored, strict=True):
        assert (ours["file_name"], ours["category_id"]) == (
            f"{theirs['image_id']}.jpg",
            theirs["category_id"],
        )
        assert ours["class_name"] == {7: "cat", 14: "dog"}[ours["category_id"]]
        assert ours["bbox"] == pytest.approx(theirs["bbox"], abs=0.02)
        assert ours.get("segmentation") == theirs.get("segmentation")
    assert head == "retinanet" or rle.decode(found[0]["segmentation"]).shape == (64, 80)
    assert Image.open("out/1.jpg").size == (80, 64)


def test_label_maps_give_the_runs_score(trained):
    run = trained("fpn")
    assert predict(run, run.parent / "maps/images/validation") == 0
    maps = [Image.open(f"out/scene{index}.png") for index in range(3)]
    truth = [Image.open(run.parent / f"maps/annotations/validation/scene{index}.png") for index in range(3)]
    assert maps[0].mode == "P" and Path("out/scene0_overlay.jpg").is_file()
    found, truth = np.stack(maps), np.stack(truth)
    ious = [100 * ((found == k) & (truth == k)).sum() / ((found == k) | (truth == k)).sum() for k in range(4)]
    assert np.mean(ious) == pytest.approx(metrics_in(run)["mIoU"], abs=0.01) and np.mean(ious) > 40
    rows = list(csv.DictReader((run / "classes.csv").read_text().splitlines()))
    assert [float(row["IoU"]) for row in rows] == pytest.approx(ious, abs=0.01)
    assert (run / "curves.png").is_file() and (run / "predictions.jpg").is_file()


@pytest.mark.parametrize("head", ["retinanet", "fpn"])
def test_inputs_never_collide_and_a_bad_one_does_not_stop_the_rest(trained, head, coco, capsys):
    photo = (coco / "val2017/1.jpg").read_bytes()
    for name, content in {
        "a/x.jpg": photo,
        "a/X.png": photo,
        "b/x.jpg": photo,
        "a/cut.jpg": photo[:-400],
        "a/page.jpg": b"<html>",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    run = trained(head)
    capsys.readouterr()
    assert predict(run, "a", "b/../b/x.jpg") == 1
    errors = capsys.readouterr().err
    assert "cut.jpg" in errors and "page.jpg" in errors
    assert {path.stem for path in Path("out").iterdir()} >= {"X", "x-2", "x-3"}
    for source in ("a", "a/x.jpg"):
        assert main(["predict", str(run), source, "--out", "a"]) == 1
    assert Path("a/x.jpg").read_bytes() == photo


def test_the_api_works_on_a_moved_run_without_its_data(trained, coco):
    shutil.copytree(trained("retinanet"), "moved")
    config = Path("moved/config.py")
    config.write_text(config.read_text().replace("/trained", "/gone"))
    model, path = mmmeta.load("moved"), coco / "val2017/1.jpg"
    from_path, from_array = model.predict(path), model.predict(np.asarray(Image.open(path)))
    assert isinstance(from_path, mmmeta.Detections) and from_path.names[0] == "dog"
    np.testing.assert_allclose(from_array.boxes, from_path.boxes, atol=0.5)
    larger = model.predict(Image.open(path).resize((240, 192)))
    np.testing.assert_allclose(larger.boxes[0], from_path.boxes[0] * 3, atol=6)
    with pytest.raises(mmmeta.UserError, match="uint8"):
        model.predict(np.zeros((3, 64, 64)))


def test_amp_gives_nearly_the_same_boxes(trained, monkeypatch):
    run, seen = trained("retinanet"), set()
    forward = Skeleton.forward
    monkeypatch.setattr(
        Skeleton, "forward", lambda *given: seen.add(autocast_dtype(given[1])) or forward(*given)
    )
    photo = run.parent / "coco/train2017/2.jpg"
    assert main(["predict", str(run), str(photo), "--out", "out", "--amp"]) == 0
    assert len(seen) == 1 and seen <= {torch.bfloat16, torch.float16}
    best = max(json.loads(Path("out/predictions.json").read_text()), key=lambda item: item["score"])
    assert best["bbox"][:2] == pytest.approx(mmmeta.load(run).predict(photo).boxes[0, :2], abs=1)
