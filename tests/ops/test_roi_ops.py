"""Pooling, drawing and pasting inside boxes, against torchvision, pycocotools and mmdet."""

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask
from mmdet.structures.mask import PolygonMasks

from mmmeta.models.accelerated.lean_outputs import _windows
from mmmeta.ops.devices import cpu_as_gpu
from mmmeta.ops.pasting import Windows, paste
from mmmeta.ops.polygons import draw_in_boxes
from mmmeta.ops.roi_align import roi_align
from mmmeta.utils.cropped_masks import CroppedMasks

seeds = st.integers(0, 2**31)


def random_boxes(rng, count, side):
    """Some reach past the image, and some are thinner than a pixel."""
    corners = rng.uniform(-0.2 * side, side, (count, 2))
    sizes = side * rng.uniform(0, 1, (count, 2)) ** 3
    return torch.tensor(np.concatenate([corners, corners + sizes], 1), dtype=torch.float32)


@given(seeds, st.integers(0, 12), st.sampled_from([0, 1, 2]), st.sampled_from([(7, 7), (2, 5)]))
def test_roi_align_has_torchvisions_values_and_gradients(seed, count, samples, shape):
    rng = np.random.default_rng(seed)
    features = torch.tensor(rng.normal(size=(2, 3, 19, 26)), requires_grad=True)
    rois = torch.cat(
        [torch.tensor(rng.integers(0, 2, (count, 1))), random_boxes(rng, count, 100)], 1
    ).double()
    rois[:1, 3] = rois[:1, 1]  # no width
    ours = roi_align(features, rois, shape, 0.25, samples)
    theirs = torchvision.ops.roi_align(features, rois, shape, 0.25, samples, aligned=True)
    upstream = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(item, features, upstream) for item in (ours, theirs)))


@given(seeds, st.sampled_from([(28, 28), (9, 14)]))
def test_polygons_get_pycocotools_pixels(seed, shape):
    rng = np.random.default_rng(seed)
    objects = [[rng.uniform(0, 100, 2 * rng.integers(3, 12)) for _ in range(parts)] for parts in (1, 3, 2)]
    objects.append([np.array([10.0, 10, 60, 10, 60, 70, 10, 70])])
    boxes, owners = random_boxes(rng, 30, 100), rng.integers(0, 4, 30)
    wanted = PolygonMasks(objects, 100, 100).crop_and_resize(boxes.numpy(), shape, owners).to_ndarray()
    # Where an edge passes exactly between two points, pycocotools' rounding error decides.
    assert (draw_in_boxes(objects, boxes, owners, shape).numpy() != wanted).mean() < 2e-4


def test_polygons_are_drawn_without_reading_the_device():
    boxes = torch.empty(3, 4, device="meta")
    drawn = draw_in_boxes([[np.arange(6.0)], []], boxes, np.array([0, 1, 0]), (28, 14))
    assert drawn.shape == (3, 28, 14) and drawn.is_meta


@given(seeds, st.booleans(), st.sampled_from([0.5, 0.3]))
def test_pasted_masks_are_mmdets(seed, as_gpu, threshold):
    rng = np.random.default_rng(seed)
    shape = (150, 210)
    maps, boxes = (
        torch.tensor(rng.uniform(size=(20, 28, 28))).float(),
        random_boxes(rng, 20, 200).clamp(min=0),
    )
    boxes[0] = torch.tensor([20.2, 30, 20.2, 90])
    windows = _windows(boxes, (28, 28), shape)
    if as_gpu:
        with cpu_as_gpu():
            patches = paste(maps, windows, threshold)
    else:
        patches = paste(maps, windows, threshold)
    for mask, small, box in zip(CroppedMasks(patches, shape).whole(), maps, boxes, strict=True):
        wanted = torch.zeros(shape)
        if box[0] < shape[1] and box[1] < shape[0]:
            values, window = _do_paste_mask(small[None, None], box[None], *shape)
            wanted[window] = values[0]
        is_clear = (wanted - threshold).abs() > 1e-4
        assert np.array_equal(mask[is_clear], (wanted >= threshold)[is_clear])


@pytest.mark.parametrize("factor", [4, 0.5])
def test_a_window_of_a_map_is_that_of_the_whole_enlarged_map(factor, device):
    maps = torch.randn(3, 20, 30)
    whole = torch.nn.functional.interpolate(maps[None], scale_factor=factor, mode="bilinear")[0]
    height, width = whole.shape[1:]
    corners, steps = np.array([[0, 0], [3, 2], [5, 5]]), np.full((3, 2), 1 / factor)
    sizes = np.array([[width, height], [width - 3, 4], [0, 2]])
    windows = Windows(corners, sizes, (corners + 0.5) * steps - 0.5, steps)
    patches = paste(maps.to(device), windows, 0.1, repeat_border=True)
    assert [patch.pixels.shape for patch in patches] == [(height, width), (4, width - 3), (0, 0)]
    for patch, values in zip(patches, whole, strict=True):
        assert np.array_equal(patch.pixels, values[patch.window] >= 0.1)
