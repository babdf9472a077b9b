"""Soft-NMS and the deformable ops, called through mmcv. `make test-compiled` runs mmcv's own."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmcv import ops
from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction
from torchvision.ops import box_iou

from mmmeta.compat.mmcv_ext import is_supplied


def random_boxes(count):
    corners = torch.rand(count, 2) * 6
    return torch.cat([corners, corners + 2 + torch.rand(count, 2) * 6], 1), torch.rand(count)


@given(st.integers(0, 999), st.sampled_from(["naive", "linear", "gaussian"]), st.sampled_from([0, 1]))
def test_soft_nms(seed, method, offset):
    torch.manual_seed(seed)
    boxes, scores = random_boxes(25)
    ious = box_iou(*[boxes + torch.tensor([0, 0, offset, offset])] * 2).tolist()
    left, wanted = dict(enumerate(scores.tolist())), {}
    while left:
        best = max(left, key=left.get)
        wanted[best] = left.pop(best)
        for index, iou in ((index, ious[best][index]) for index in list(left)):
            hard, linear = (1, 1) if iou < 0.3 else (0, 1 - iou)
            left[index] *= dict(naive=hard, linear=linear, gaussian=math.exp(-(iou**2) / 0.5))[method]
            if left[index] < 0.05:
                del left[index]
    dets, kept = ops.soft_nms(boxes, scores, 0.3, 0.5, 0.05, method, offset)
    assert kept.tolist() == list(wanted) and torch.equal(dets[:, :4], boxes[kept])
    assert dets[:, 4].tolist() == pytest.approx(list(wanted.values()), rel=1e-4)


def test_nms_match_groups_each_box_under_the_one_that_suppresses_it():
    boxes, scores = random_boxes(30)
    groups = ops.nms_match(torch.cat([boxes, scores[:, None]], 1), 0.4)
    assert [int(group[0]) for group in groups] == ops.nms(boxes, scores, 0.4)[1].tolist()
    assert sorted(torch.cat(groups).tolist()) == list(range(30))
    assert all(box_iou(boxes[group[:1]], boxes[group]).min() >= 0.4 for group in groups)


def slow_deform_conv(x, offset, mask, weight, stride, padding, dilation):
    """Two groups and two offset groups: sample each kernel cell's shifted grid, then weigh the samples."""
    height, width = x.shape[2:]
    rows, columns = torch.meshgrid(*(torch.arange(n).to(x) for n in offset.shape[2:]), indexing="ij")
    offset, mask = offset.unflatten(1, (2, *weight.shape[2:], 2)), mask.unflatten(1, (2, *weight.shape[2:]))
    total = 0
    for i in range(weight.shape[2]):
        for j in range(weight.shape[3]):
            halves = []
            for half, features in enumerate(x.chunk(2, 1)):
                at_y = rows * stride[0] - padding[0] + i * dilation[0] + offset[:, half, i, j, 0]
                at_x = columns * stride[1] - padding[1] + j * dilation[1] + offset[:, half, i, j, 1]
                grid = torch.stack([at_x / (width - 1), at_y / (height - 1)], -1) * 2 - 1
                halves.append(F.grid_sample(features, grid, align_corners=True) * mask[:, half, i, j, None])
            total = total + F.conv2d(torch.cat(halves, 1), weight[:, :, i, j, None, None], groups=2)
    return total


@pytest.mark.parametrize("modulated", [False, True])
def test_deformable_convolution_and_its_gradients(modulated, device):
    steps = ((2, 1), (1, 2), (1, 2))
    shapes = [(2, 4, 7, 8), (2, 24, 4, 8), (6, 2, 2, 3), (2, 12, 4, 8), (6,)]
    tensors = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    x, offset, weight, mask, bias = tensors
    if modulated:
        found = ops.modulated_deform_conv2d(x, offset, mask, weight, bias, *steps, 2, 2)
        wanted = slow_deform_conv(x, offset, mask, weight, *steps) + bias.view(-1, 1, 1)
    else:
        found, tensors = ops.deform_conv2d(x, offset, weight, *steps, 2, 2), tensors[:3]
        wanted = slow_deform_conv(x, offset, torch.ones_like(mask), weight, *steps)
    torch.testing.assert_close(found, wanted)
    upstream = torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(y, tensors, upstream) for y in (found, wanted)))


@pytest.mark.skipif(not is_supplied(), reason="compiled mmcv has it for CUDA only")
def test_deformable_attention(device):
    value, locations, weights = (
        torch.rand(shape, dtype=torch.float64, device=device, requires_grad=True)
        for shape in ((1, 10, 2, 3), (1, 2, 2, 2, 2, 2), (1, 2, 2, 2, 2))
    )
    shapes, starts = torch.tensor([[2, 3], [2, 2]], device=device), torch.tensor([0, 6], device=device)

    def attend(value, locations, weights):
        return MultiScaleDeformableAttnFunction.apply(value, shapes, starts, locations, weights, 64)

    # The centre of each map's top left cell.
    corners = (0.5 / shapes.flip(1).double())[:, None].expand_as(locations)
    wanted = torch.einsum("bqhlp,blhc->bqhc", weights, value[:, starts]).flatten(2)
    torch.testing.assert_close(attend(value, corners, weights), wanted)
    assert torch.autograd.gradcheck(attend, (value, locations, weights))


@pytest.mark.parametrize("kind", ["collect", "distribute"])
@pytest.mark.parametrize("mask", [(3, 5), (4, 4), (9, 9)])
def test_psa_masks_lie_around_their_pixels(kind, mask):
    from mmcv.ops import PSAMask

    x = torch.randn(2, mask[0] * mask[1], 3, 4, requires_grad=True)
    wanted = torch.zeros(2, 3, 4, 3, 4)
    for y, z in torch.ones(3, 4).nonzero().tolist():
        top, left = y - (mask[0] - 1) // 2, z - (mask[1] - 1) // 2
        margins = (left, 4 - left - mask[1], top, 3 - top - mask[0])  # negative ones crop
        wanted[..., y, z] = torch.nn.functional.pad(x[..., y, z].view(2, *mask), margins)
    wanted = (wanted if kind == "collect" else wanted.permute(0, 3, 4, 1, 2)).reshape(2, 12, 3, 4)
    found = PSAMask(kind, mask)(x)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(item.sin().sum(), x) for item in (found, wanted)))
