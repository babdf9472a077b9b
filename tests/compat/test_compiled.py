"""Our ops beside a compiled mmcv's, on the same arguments. Run by `make test-compiled`."""

import mmcv
import pytest
import torch
from mmcv import _ext, ops
from support import run_python

from mmmeta.compat import mmcv_ops
from mmmeta.compat.mmcv_ext import is_supplied

pytestmark = pytest.mark.skipif(is_supplied(), reason="needs a compiled mmcv")


def with_gradients(op, *tensors):
    output = op(*(tensor.requires_grad_() for tensor in tensors))
    return output, torch.autograd.grad(output.sin().sum(), tensors)


def every_op():
    torch.manual_seed(0)
    corners = torch.rand(300, 2) * 40 - 5
    boxes, scores = torch.cat([corners, corners + torch.rand(300, 2) * 20], 1), torch.rand(300)
    rois = torch.cat([torch.randint(2, (300, 1)), boxes], 1)
    x, offset, weight, mask = map(
        torch.randn, [(2, 4, 20, 24), (2, 36, 20, 24), (6, 4, 3, 3), (2, 18, 20, 24)]
    )
    return [
        [ops.nms(boxes, scores, 0.4, offset) for offset in (0, 1)],
        [ops.soft_nms(boxes, scores, method=method) for method in ("naive", "linear", "gaussian")],
        ops.nms_match(torch.cat([boxes, scores[:, None]], 1), 0.4),
        with_gradients(lambda x: ops.roi_align(x, rois, 7, 0.5), x),
        with_gradients(lambda x: ops.roi_align(x, rois, (3, 5), 0.25, 2, "avg", False), x),
        with_gradients(lambda *t: ops.deform_conv2d(*t, 1, 1, 1, 1, 2), x, offset, weight),
        with_gradients(
            lambda *t: ops.modulated_deform_conv2d(*t, None, 1, 1, 1, 1, 2), x, offset, mask, weight
        ),
        [
            with_gradients(ops.PSAMask(kind, (3, 6)), mask[..., :4, :5].clone())
            for kind in ("collect", "distribute")
        ],
        # As DyHead calls it, with offsets for a larger map.
        ops.modulated_deform_conv2d(x[..., :10, :12].contiguous(), offset, mask, weight, None, 1, 1, 1, 1, 2),
    ]


def test_the_supplied_ops_equal_the_compiled_ones(monkeypatch):
    compiled = every_op()
    for name in mmcv_ops.__all__:
        monkeypatch.setattr(_ext, name, getattr(mmcv_ops, name))
    torch.testing.assert_close(every_op(), compiled, rtol=1e-3, atol=1e-3)


def test_the_hosts_import_and_mmcv_stays_as_it_is():
    script = "import mmmeta, mmdet.models, mmseg.models, mmcv; print(mmcv.__version__, mmcv._ext.__file__)"
    assert run_python("-c", script).stdout.split()[-2:] == [mmcv.__version__, _ext.__file__]
