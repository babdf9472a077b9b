import json
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from support import ROOT, SLIM, head_of, mentions, toy

from mmmeta.benchmark import trial_steps
from mmmeta.benchmark.whole_models import open_model
from mmmeta.cli import main
from mmmeta.engine.machine import environment_checks
from mmmeta.models.backbones.variants import BACKBONES
from mmmeta.ops import self_test
from mmmeta.ops.mlp import _MlpResidual


@pytest.mark.parametrize(
    ("what", "row", "count"),
    [
        (
            "configs",
            "mask_rcnn_poolformer_s12 Mask R-CNN 1x 31.6 214.0 37.3 box AP, 34.6 mask AP",
            len([path for path in ROOT.glob("configs/**/*.py") if "_base_" not in path.parts]),
        ),
        ("backbones", "caformer_s18 separable_conv, attention [64, 128, 320, 512] 83.6", len(BACKBONES)),
    ],
)
def test_list_gives_each_ones_facts(what, row, count, capsys):
    assert main(["list", what]) == 0
    rows = [
        " ".join(line.split())
        for line in capsys.readouterr().out.splitlines()
        if re.search("_|no config", line)
    ]
    assert len(rows) == count and any(line.startswith(row) for line in rows)


@pytest.fixture
def toy_trials(monkeypatch):
    """Call it with the heads that `doctor` is to try, at a toy's size."""

    def open_toy(name, flags):
        options = dict(item.split("=") for item in [*toy(name), *SLIM[head_of(name)]])
        options = {key: json.loads(value) for key, value in options.items()}
        return open_model(name, replace(flags, cfg_options=flags.cfg_options | options))

    def choose(*heads):
        monkeypatch.setattr(trial_steps, "CONFIGS", {head: trial_steps.CONFIGS[head] for head in heads})

    monkeypatch.setattr(trial_steps, "open_model", open_toy)
    monkeypatch.setattr(trial_steps, "_SIZES", {"cpu": 64, "cuda": 64})
    return choose


def test_doctor_trains_each_head_and_names_a_missing_package(toy_trials, capsys, monkeypatch):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert ("Triton kernels" if torch.cuda.is_available() else "fused torch ops") in printed
    assert len(re.findall(r"(RetinaNet|Mask R-CNN|Semantic FPN) +float32 .* yes", printed)) == 3
    monkeypatch.setitem(sys.modules, "mmseg", None)
    assert main(["doctor"]) == 1
    assert "not working: mmseg" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="it spoils an op of the CPU's path")
def test_doctor_catches_a_wrong_backward_pass(toy_trials, monkeypatch, capsys):
    toy_trials("RetinaNet")
    backward = _MlpResidual.backward

    def halved(ctx, grad):
        return tuple(item if item is None else item / 2 for item in backward(ctx, grad))

    monkeypatch.setattr(_MlpResidual, "backward", staticmethod(halved))
    assert main(["doctor"]) == 1
    assert mentions(capsys.readouterr().err, "differs", "RetinaNet", "float32")


@pytest.mark.parametrize("missing", ["gcc", "python3-dev"])
def test_doctor_finds_what_triton_lacks_for_compiling(missing, toy_trials, monkeypatch, capsys):
    toy_trials()
    monkeypatch.setitem(environment_checks.CHECKS, "backbone path", lambda: "left out")
    monkeypatch.setattr(environment_checks, "get_device", lambda: "cuda")
    monkeypatch.setenv("CC", "no-such-compiler" if missing == "gcc" else sys.executable)
    monkeypatch.setattr(self_test, "sysconfig", SimpleNamespace(get_path=lambda *_: "nowhere"))
    assert main(["doctor"]) == 1
    printed = capsys.readouterr()
    assert missing in printed.out and "need a compiler" in printed.err
