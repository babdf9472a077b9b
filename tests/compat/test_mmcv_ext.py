import importlib
import sys

import mmcv
import pytest
import torch
from mmengine.utils.dl_utils import mmcv_full_available

import mmmeta
from mmmeta.compat.mmcv_ext import is_supplied


def test_mmengine_counts_the_stand_in_as_present():
    assert mmcv_full_available()


@pytest.mark.skipif(not is_supplied(), reason="a compiled mmcv has every op")
def test_an_op_that_is_not_supplied_fails_by_name_when_called():
    from mmcv import ops

    with pytest.raises(mmmeta.UserError, match=r"box_iou_rotated.*compiled mmcv"):
        ops.box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))
    with pytest.raises(mmmeta.UserError, match="pool_mode='max'"):
        ops.roi_align(torch.ones(1, 1, 4, 4), torch.zeros(1, 5), 2, 1.0, 0, "max")


@pytest.fixture
def real_extension(tmp_path, monkeypatch):
    monkeypatch.setattr(mmcv, "_ext", importlib.import_module("mmcv._ext"))
    monkeypatch.delitem(sys.modules, "mmcv._ext")
    monkeypatch.setattr(mmcv, "__path__", [str(tmp_path)])
    return tmp_path / "_ext.py"


def test_a_real_extension_wins(real_extension):
    real_extension.write_text("nms = 'compiled'")
    assert importlib.import_module("mmcv._ext").nms == "compiled"


def test_a_broken_extension_still_fails(real_extension):
    real_extension.write_text("raise ImportError('undefined symbol')")
    with pytest.raises(ImportError, match="undefined symbol"):
        importlib.import_module("mmcv._ext")


def test_mmcv_can_describe_its_environment():
    from mmcv.utils import collect_env

    assert isinstance(collect_env()["MMCV Compiler"], str)
