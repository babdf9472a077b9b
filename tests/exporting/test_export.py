import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from support import randomise, relative_error, run_the_onnx_example, with_every_detection

import mmmeta
from mmmeta.cli import main
from mmmeta.exporting import box_decoding
from mmmeta.utils.saving import RECORD

OUTPUTS = dict(retinanet="boxes scores labels", mask_rcnn="boxes scores labels masks", fpn="labels")


def as_input(pixels):
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


@pytest.mark.parametrize("head", OUTPUTS)
def test_the_file_gives_what_predict_gives(trained, head):
    run = trained(head)
    assert main(["export", str(run), "--out", "out/model.onnx"]) == 0
    assert [path.name for path in Path("out").iterdir() if path.name != RECORD] == ["model.onnx"]
    assert {node.domain for node in onnx.load("out/model.onnx").graph.node} == {""}
    session, model = onnxruntime.InferenceSession("out/model.onnx"), mmmeta.load(run)
    assert [output.name for output in session.get_outputs()] == OUTPUTS[head].split()
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["classes"])) == model.classes

    photo = run.parent / ("maps/images/training/scene1.jpg" if head == "fpn" else "coco/train2017/2.jpg")
    pixels = np.asarray(Image.open(photo))[:, :64]  # a size that needs no resizing
    found, wanted = session.run(None, as_input(pixels)), with_every_detection(model).predict(pixels, 0.05)
    if head == "fpn":
        assert (found[0][0] == wanted.labels).mean() > 0.999 and len(np.unique(found[0])) > 1
    else:
        assert wanted.scores[0] > 0.3 and found[2].tolist() == wanted.labels.tolist()
        np.testing.assert_allclose(found[0], wanted.boxes, atol=0.01)
        np.testing.assert_allclose(found[1], wanted.scores, atol=1e-4)
    if head == "mask_rcnn":
        assert wanted.masks.any() and (found[3] == wanted.masks).mean() > 0.999
    for shape in ((32, 32, 3), (160, 288, 3)):
        last = session.run(None, as_input(np.full(shape, 114)))[-1]
        assert head == "retinanet" or last.shape[1:] == shape[:2]


def test_a_model_that_finds_nothing_gives_empty_arrays(trained):
    options = ["--cfg-options", "model.test_cfg.rcnn.score_thr=1.0"]
    assert main(["export", str(trained("mask_rcnn")), "--out", "model.onnx", *options]) == 0
    found = onnxruntime.InferenceSession("model.onnx").run(None, as_input(np.zeros((64, 96, 3))))
    assert [array.shape for array in found] == [(0, 4), (0,), (0,), (0, 64, 96)]


def test_the_self_check_catches_a_wrong_graph(trained, monkeypatch, capsys):
    right = box_decoding.decode
    monkeypatch.setattr(box_decoding, "decode", lambda *arguments: right(*arguments) + 1)
    assert main(["export", str(trained("retinanet")), "--out", "model.onnx"]) == 1
    assert "disagree" in capsys.readouterr().err and not Path("model.onnx").exists()


@pytest.mark.parametrize("name", ["poolformer_s12", "shiftvit_tiny_light"])
def test_a_backbone_alone(name):
    backbone = randomise(mmmeta.MetaFormer(name, out_norm=False)).eval()
    torch.save(backbone.state_dict(), "weights.pth")
    assert main(["export", name, "--checkpoint", "weights.pth", "--out", "model.onnx"]) == 0
    pixels = np.random.default_rng(0).uniform(0, 255, (96, 64, 3))
    found = onnxruntime.InferenceSession("model.onnx").run(None, as_input(pixels))
    wanted = backbone(
        torch.from_numpy(as_input((pixels - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375])["image"])
    )
    assert max(relative_error(torch.from_numpy(a), b) for a, b in zip(found, wanted, strict=True)) < 1e-4


def test_the_docs_consumer_finds_the_object(trained):
    run = trained("retinanet")
    assert main(["export", str(run), "--out", "model.onnx"]) == 0
    shutil.copy(run.parent / "coco/train2017/2.jpg", "photo.jpg")
    name, _, box = run_the_onnx_example("detection")[0].split(" ", 2)
    wanted = mmmeta.load(run).predict("photo.jpg")
    assert name == wanted.names[0]
    np.testing.assert_allclose(np.float32(box.strip("[]").split()), wanted.boxes[0], atol=2)
