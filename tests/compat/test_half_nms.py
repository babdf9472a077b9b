import pytest
import torch
from mmdet.models.dense_heads.base_dense_head import batched_nms
from support import run_python


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_boxes_far_out_in_a_late_class_are_suppressed_as_in_float32(dtype, device):
    """Fifty objects, each found six times."""
    corners = torch.cartesian_prod(torch.arange(10), torch.arange(5)).repeat(6, 1) * 64 + 640
    boxes = torch.cat([corners, corners + 56], 1).to(device, dtype)
    scores, labels = torch.linspace(1, 0.1, 300).to(boxes), torch.full((300,), 79, device=device)
    found, kept = batched_nms(boxes, scores, labels, dict(type="nms", iou_threshold=0.5))
    assert sorted(kept.tolist()) == list(range(50)) and torch.equal(found[:, :4], boxes[kept])


def test_the_repair_reaches_a_host_that_was_imported_first():
    script = """
import sys, types, torch
seen = []
for name in ("mmcv.ops.nms", "mmdet.some_head"):
    sys.modules[name] = types.ModuleType(name)
sys.modules["mmcv.ops.nms"].batched_nms = sys.modules["mmdet.some_head"].batched_nms = (
    lambda boxes, scores: (seen.append(boxes.dtype) or boxes, None)
)
import mmmeta
sys.modules["mmdet.some_head"].batched_nms(torch.ones(1, 4).half(), torch.ones(1).half())
print(seen)
"""
    assert run_python("-c", script).stdout.strip() == "[torch.float32]"
