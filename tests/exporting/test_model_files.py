import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import TOY, metrics_in

import mmmeta
from mmmeta.cli import main
from mmmeta.config.data.class_count import set_class_count
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.config.files.trained import Trained
from mmmeta.config.model_file import describe
from mmmeta.config.swap import set_backbone
from mmmeta.exporting import shrinking, writing
from mmmeta.exporting.heads import graph_for
from mmmeta.exporting.heads.segmentor_graph import averages_in_bins
from mmmeta.tasks.channels import fit_channels
from mmmeta.utils.shipped import shipped_configs


def export(run, name, *flags):
    return main(["export", str(run), "--out", name, *map(str, flags)])


@pytest.fixture(scope="module")
def files(best, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    assert [
        export(best, str(folder / f"model.{kind}"), "--checkpoint", "best")
        for kind in ("safetensors", "onnx")
    ] == [0, 0]
    return folder


@pytest.mark.parametrize("kind", ["safetensors", "onnx"])
def test_a_file_alone_is_the_run(best, files, kind):
    shutil.copy(files / f"model.{kind}", ".")
    ours, theirs = mmmeta.load(f"model.{kind}"), mmmeta.load(best, "best")
    assert all(
        getattr(ours, key) == getattr(theirs, key) for key in ("classes", "category_ids", "score_threshold")
    )
    pixels = np.asarray(Image.open(best.parent / "squares/images/val/0.png"))[:50].repeat(2, 0).repeat(2, 1)
    found, wanted = ours.predict(pixels), theirs.predict(pixels)
    assert found.names == wanted.names != []
    np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.01)
    Path(f"cut.{kind}").write_bytes(Path(f"model.{kind}").read_bytes()[:5000])
    with pytest.raises(mmmeta.UserError, match="cut off"):
        mmmeta.load(f"cut.{kind}")


def test_an_onnx_file_of_format_1_serves_too(best, files):
    model = onnx.load(files / "model.onnx")
    kept = {
        item.key: item.value
        for item in model.metadata_props
        if item.key in ("classes", "category_ids", "resize")
    }
    onnx.helper.set_model_props(model, kept)
    onnx.save(model, "old.onnx")
    photo = best.parent / "squares/images/val/0.png"
    assert (
        mmmeta.load("old.onnx").predict(photo).names
        == mmmeta.load(best, "best").predict(photo, 0.3).names
        != []
    )


@pytest.mark.parametrize(
    "place, value",
    [
        ("model.type", "marker.Model"),
        ("model._scope_", "marker"),
        ("model.neck._scope_", "marker"),
        ("model.bbox_head.act_cfg.type", "builtins.print"),
        ("model.backbone.mixers", "marker.Mixer"),
        ("model.test_cfg.nms.type", "__import__('marker')"),
        ("model.bbox_head.loss_cls.class_weight", "weights.pkl"),
        ("model.neck.type", "BertModel"),
        ("model", 3),
        ("steps", [{"type": "marker.Step"}]),
        ("format", 2),
    ],
)
def test_a_file_can_name_nothing_to_import_read_or_evaluate(files, monkeypatch, place, value):
    Path("marker.py").write_text("")
    monkeypatch.syspath_prepend(".")
    node = described = json.loads(safe_open(files / "model.safetensors", "pt").metadata()["mmmeta"])
    *parents, key = place.split(".")
    for parent in parents:
        node = node[parent]
    node[key] = value
    save_file(load_file(files / "model.safetensors"), "odd.safetensors", {"mmmeta": json.dumps(described)})
    with pytest.raises(mmmeta.UserError, match=r"odd\.safetensors"):
        mmmeta.load("odd.safetensors")
    assert "marker" not in sys.modules


@pytest.mark.parametrize("flag, share", [("--half", 0.65), ("--int8", 0.5)])
def test_a_smaller_form_keeps_its_score_and_says_so(best, files, capsys, flag, share):
    assert export(best, "small.onnx", flag, "--dynamic-batch", "--max-loss", 4) == 0
    size, speed, score = map(float, capsys.readouterr().out.split("small.onnx ")[-1].split())
    assert speed > 0 and score == pytest.approx(metrics_in(best)["coco/bbox_mAP"], abs=0.04)
    assert size * 1e6 == pytest.approx(Path("small.onnx").stat().st_size, abs=1e4)
    assert size * 1e6 < share * (files / "model.onnx").stat().st_size


def test_a_loss_past_the_bound_or_no_data_writes_no_file(best, monkeypatch, capsys):
    def spoilt(model):
        weight = max(model.graph.initializer, key=lambda item: len(item.raw_data) * (item.dims[1:2] == [3]))
        weight.raw_data = bytes(len(weight.raw_data))
        return model

    monkeypatch.setattr(shrinking, "in_half", spoilt)
    assert export(best, "model.onnx", "--half") == 1 and "past the bound of 2" in capsys.readouterr().err
    assert export(best, "model.safetensors") == 0 and export("model.safetensors", "model.onnx", "--int8") == 1
    assert "--data" in capsys.readouterr().err and not Path("model.onnx").exists()


def stock_model(name, scope):
    cfg = read_config(find_config(name))
    set_backbone(cfg, "poolformer_s12")
    stages = cfg.model.backbone.out_indices
    fit_channels(
        cfg.model, *([widths[stage] for stage in stages] for widths in ((64, 128, 320, 512), TOY["widths"]))
    )
    cfg.model.backbone.update(TOY, init_cfg=None, layer_scale=0.1)
    set_class_count(cfg, 3)
    scope(cfg.default_scope)
    return revert_sync_batchnorm(MODELS.build(cfg.model)).eval()


DILATED = (
    "ann",
    "apcnet",
    "ccnet",
    "danet",
    "dmnet",
    "dnl",
    "emanet",
    "encnet",
    "fcn",
    "gcnet",
    "nonlocal",
    "ocrnet",
    "deeplabv3",
)
SLOWER = [
    "atss_r50_fpn_1x_coco",
    "fcos_r50-caffe_fpn_gn-head-center-normbbox-centeronreg-giou_1x_coco",
    "faster-rcnn_r50_fpn_1x_coco",
    "retinanet_r50_fpn_1x_coco",
    "upernet_r50_4xb2-40k_cityscapes-512x1024",
    "deeplabv3plus_r50-d8_4xb2-40k_cityscapes-512x1024",
    "fastfcn_r50-d32_jpu_psp_4xb2-80k_cityscapes-512x1024",
    *(
        f"{name}_r50-d8_4xb2-80k_cityscapes-512x1024".replace(
            "ocrnet_r50-d8_4xb2-80k", "ocrnet_r101-d8_4xb2-40k"
        )
        for name in DILATED
    ),
]


@pytest.mark.parametrize(
    "name",
    [
        "rtmdet_tiny_8xb32-300e_coco",
        "fcos_r50-caffe_fpn_gn-head_1x_coco",
        "gfl_r50_fpn_1x_coco",
        "yolox_tiny_8xb8-300e_coco",
        "pspnet_r18-d8_4xb2-80k_cityscapes-512x1024",
        *(pytest.param(name, marks=pytest.mark.slow) for name in SLOWER),
    ],
)
def test_a_stock_head_exports_in_batches_and_agrees_with_its_host(scope, name):
    """`traced` compares with the framework's own prediction, and raises if they differ."""
    model = stock_model(name, scope)
    for module in model.modules():  # so that no two scores are alike, and no layer is left at zero
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, a=1)
    (graph := graph_for(model)).takes_batches = True
    exported, compared = writing.traced(graph, {"resize": {"shorter_side": 96}}, [])
    assert compared >= 5 or list(graph.axes) == ["labels"]
    constants = {
        node.output[0]: node.attribute[0].t for node in exported.graph.node if node.op_type == "Constant"
    }
    for node in (node for node in exported.graph.node if node.op_type == "TopK"):
        assert onnx.numpy_helper.to_array(constants[node.input[1]]).item() <= 3840


@pytest.mark.parametrize(
    "name, head",
    [
        ("tood_r50_fpn_1x_coco", "TOODHead"),
        ("mask2former_r50_8xb2-160k_ade20k-512x512", "Mask2FormerHead"),
        ("pointrend_r50_4xb2-80k_cityscapes-512x1024", "PointHead"),
    ],
)
def test_any_other_head_is_refused_by_name(scope, name, head):
    with pytest.raises(mmmeta.UserError, match=head):
        graph_for(stock_model(name, scope))


@pytest.mark.parametrize("bins", [1, 3, (6, 2)])
def test_pooling_of_any_size_is_torchs(bins):
    for shape in ((2, 3, 5, 17), (1, 2, 12, 1)):
        x = torch.randn(shape)
        torch.testing.assert_close(
            averages_in_bins(x, bins), torch.nn.functional.adaptive_avg_pool2d(x, bins)
        )


def test_a_segmentors_head_of_the_users_own_is_left_to_the_self_check(scope):
    model = stock_model("fpn_poolformer_s12", scope)
    model.decode_head.__class__ = type("OwnHead", (type(model.decode_head),), {})
    exported, _ = writing.traced(graph_for(model), {"resize": {"shorter_side": 64}}, [])
    assert [output.name for output in exported.graph.output] == ["labels"]


def test_an_unusual_step_is_exported_to_onnx_but_never_loaded(best, capsys):
    shutil.copytree(best, "run")
    with Path("run/config.py").open("a") as config:
        config.write("test_dataloader['dataset']['pipeline'].insert(2, dict(type='RandomFlip', prob=0.0))\n")
    assert export("run", "model.onnx") == 0 and export("run", "model.safetensors") == 1
    assert "RandomFlip" in capsys.readouterr().err
    with pytest.raises(mmmeta.UserError, match="RandomFlip"):
        mmmeta.load("model.onnx")


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.endswith(("_s12", "_tiny"))])
def test_every_shipped_kind_of_model_fits_in_a_model_file(name):
    if name.startswith("cls_"):
        pytest.importorskip("mmpretrain")
    cfg = read_config(find_config(name))
    assert describe(cfg, Trained(), with_model=True)["model"]["type"] == cfg.model.type


def test_the_graph_keeps_within_tensorrts_limits(best):
    """NMS has the batch and the classes as axes, and int8 has neither a zero point nor a quantised bias."""
    assert export(best, "model.onnx", "--int8", "--symmetric", "--dynamic-batch") == 0
    model = onnx.load("model.onnx")
    constants = {item.name: onnx.numpy_helper.to_array(item) for item in model.graph.initializer}
    zero_points = [constants[node.input[2]] for node in model.graph.node if "uantizeLinear" in node.op_type]
    assert zero_points and all(point.dtype == np.int8 and not point.any() for point in zero_points)

    first_nms = next(node for node in model.graph.node if node.op_type == "NonMaxSuppression")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in first_nms.input[:2])
    images = np.random.default_rng(0).uniform(0, 255, (3, 3, 64, 64)).astype(np.float32)
    *_, boxes, scores = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": images})
    assert scores.shape[:2] == (3, 2) and 0 < np.abs(boxes).max() <= 64
