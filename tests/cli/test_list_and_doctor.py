import sys

import torch

from mmmeta.cli import main
from mmmeta.config.reading import shipped_configs
from mmmeta.models.variants import BACKBONES
from mmmeta.weights.catalogue import PUBLISHED


def test_list_names_every_config_and_backbone(capsys):
    assert main(["list"]) == 0
    assert {*shipped_configs(), *BACKBONES, *PUBLISHED} <= set(capsys.readouterr().out.split())


def test_doctor_passes_here_and_names_a_missing_package(capsys, monkeypatch):
    assert main(["doctor"]) == 0
    assert ("Triton kernels" if torch.cuda.is_available() else "fused torch ops") in capsys.readouterr().out
    monkeypatch.setitem(sys.modules, "mmseg", None)
    assert main(["doctor"]) == 1
    assert "not working: mmseg" in capsys.readouterr().err
