"""What the benchmark counts. Its times are not tested."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from support import TOY, randomise, relative_error

import mmmeta
from mmmeta.benchmark.comparison import Settings
from mmmeta.benchmark.counts import Count
from mmmeta.benchmark.engines import in_engines
from mmmeta.benchmark.measure import macs, peak_bytes, saved_bytes
from mmmeta.cli import main


def report(*arguments):
    assert main(["benchmark", *arguments, "--size", "64", "--rounds", "2", "--json", "out.json"]) == 0
    return json.loads(Path("out.json").read_text())["comparisons"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="a CPU's contestants")
def test_a_backbone_is_compared_with_timm():
    inference, training = report("poolformer_s12")
    assert [row["name"] for row in inference["rows"]] == [
        "timm",
        "timm, channels-last",
        "fused=False",
        "mmmeta",
        *(
            f"{model}, {engine}"
            for engine, package in (("ONNX Runtime", "onnxruntime"), ("OpenVINO", "openvino"))
            for model in ("timm", "mmmeta")
            if find_spec(package)
        ),
    ]
    assert inference["parameters"] == 11_403_200 - 2 * (
        64 + 128 + 320 + 512
    )  # the authors', less output norms
    assert inference["macs"] == pytest.approx(1.81e9 * (64 / 224) ** 2, rel=0.01)
    assert training["rows"][-1]["saved_mb"] < training["rows"][0]["saved_mb"] / 2


@pytest.mark.parametrize("family", [mmmeta.PoolFormer, mmmeta.ShiftViT])
def test_each_engine_gives_the_plain_twins_features(family):
    pytest.importorskip("onnxruntime")
    model, twin = randomise(family(**TOY)), family(**TOY, fused=False).eval()
    twin.load_state_dict(model.state_dict())
    image = 3 * torch.randn(2, 3, 70, 97) + 2
    runs = in_engines({"ours": model})
    assert len(runs) == 1 + bool(find_spec("openvino"))
    for run in runs.values():
        for ours, theirs in zip(run(image.numpy()), twin(image), strict=True):
            assert relative_error(torch.from_numpy(ours), theirs) < 1e-5
    assert "openvino_telemetry" not in sys.modules and model.state_dict().keys() == twin.state_dict().keys()


def test_options_reach_the_measured_backbone():
    options = ["model.backbone.depths=[1,1,1,1]", "model.backbone.mixers=identity"]
    wanted = mmmeta.create_backbone(
        "metaformer_dw_atto", depths=(1, 1, 1, 1), mixers="identity", out_norm=False
    )
    inference, _ = report("metaformer_dw_atto", "--cfg-options", *options)
    assert inference["parameters"] == sum(weight.numel() for weight in wanted.parameters())


def test_a_config_is_compared_with_its_plain_twin(ade):
    for comparison in report("fpn_poolformer_s12", "--data", "ade", "--batch-size", "1"):
        assert [row["name"] for row in comparison["rows"]] == ["fused=False", "mmmeta"]
        assert comparison["parameters"] == 15_669_846
        assert all(0 < row["loader_share"] < 1 and row["images_a_second"] > 0 for row in comparison["rows"])


def test_a_classifier_gets_a_table(capsys):
    titles = [comparison["work"] for comparison in report("cls_poolformer_s12", "--batch-size", "2")]
    assert (
        titles == ["inference, batch 2", "training step, batch 2"] and "images/s" in capsys.readouterr().out
    )


@pytest.mark.slow
def test_a_gpus_table_has_three_batches_and_a_resnet(monkeypatch):
    """Without a GPU, its profiler and timm's compiling are left out."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(Settings, "on_gpu", True)
        monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
        monkeypatch.setattr(torch, "compile", lambda model, dynamic: model)
    assert main(["benchmark", "--size", "33", "--rounds", "2", "--json", "out.json"]) == 0
    comparisons = json.loads(Path("out.json").read_text())["comparisons"]
    assert [int(item["work"].split(", ")[1].split()[0]) for item in comparisons] == [1, 2, 16] * 2
    rows = {row["name"]: row for row in comparisons[-1]["rows"]}
    assert {"timm, channels-last, compiled", "ResNet-18, channels-last"} < rows.keys()
    assert rows["timm"]["speed_up"] == 1
    assert (0 < rows["mmmeta"]["launches"] < rows["timm"]["launches"]) == torch.cuda.is_available()


def test_counts_need_no_gpu():
    inference, _ = report("poolformer_s12", "--counts", "--amp")
    launches = {row["name"]: row["launches"] for row in inference["rows"]}
    assert launches["timm"] == 208 and launches["mmmeta"] <= 90
    (step,) = report("retinanet_poolformer_s12", "--counts")
    assert [row["waits"] > 0 for row in step["rows"]] == [True, False]


def test_the_counters_on_work_whose_cost_is_known():
    layer, x = torch.nn.Linear(100, 50), torch.ones(10, 100, requires_grad=True)
    assert macs(lambda: layer(x)) == 50_000 and saved_bytes(layer, lambda: layer(x)) == 4000
    assert peak_bytes(lambda: torch.ones(1000).exp().exp(), torch.device("cpu")) == 8000
    with Count() as count:
        x.T[x.T > 0].sum().item()
    assert (count.launches.total(), count.waits, count.bytes) == (4, 2, 5000 + 9000 + 4004 + 4)


def test_an_unknown_name_gets_a_suggestion(capsys):
    assert main(["benchmark", "poolformer_s21"]) == 1
    assert "Did you mean poolformer_s" in capsys.readouterr().err
