import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import TOY, randomise, relative_error

import mmmeta
from mmmeta.ops import plain

FAMILIES = ["poolformer_s12", "shiftvit_tiny", "caformer_s18", "convformer_s18", "randformer_s12"]


@pytest.mark.parametrize("stride", [8, 16])
@pytest.mark.parametrize("name", FAMILIES)
def test_dilated_maps_hold_the_ordinary_ones(name, stride):
    """In evaluation, BatchNorm's statistics are the same for both. These sizes make even the border agree."""
    options = dict(TOY, norm="BN", image_size=160, out_norm=False)
    ordinary, dilated = (mmmeta.MetaFormer(name, output_stride=s, **options).eval() for s in (32, stride))
    dilated.load_state_dict(randomise(ordinary).state_dict())
    image = torch.randn(2, 3, 160, 160)
    assert dilated.out_strides == [min(old, stride) for old in ordinary.out_strides]
    for wanted, found, new in zip(ordinary(image), dilated(image), dilated.out_strides, strict=True):
        step = found.shape[3] // wanted.shape[3]
        assert found.shape[2:] == (160 // new,) * 2
        assert relative_error(found[..., ::step, ::step], wanted) < 1e-5


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([3, 5]), st.sampled_from([2, 4]))
def test_dilated_pooling_is_torchs_on_each_sub_grid(height, width, size, step):
    x = torch.randn(2, 3, height, width)
    for top, left in {(0, 0), (min(1, height - 1), min(step, width) - 1)}:
        grid = (..., slice(top, None, step), slice(left, None, step))
        wanted = F.avg_pool2d(x[grid], size, 1, size // 2, count_include_pad=False) - x[grid]
        torch.testing.assert_close(plain.pool(x, size, step)[grid], wanted)


def difference_from_the_plain_path(name, device):
    fast, twin = (mmmeta.MetaFormer(name, **TOY, output_stride=8, fused=fused) for fused in (True, False))
    twin.load_state_dict(randomise(fast).state_dict())
    image, found = torch.randn(1, 3, 45, 61), []
    for model, place in ((fast.to(device), device), (twin, "cpu")):
        last = model(image.to(place))[-1]
        (grad,) = torch.autograd.grad(last.sin().sum(), model.stem.conv.weight)
        found.append((last.cpu(), grad.cpu()))
    return max(map(relative_error, *found))


@pytest.mark.parametrize("name", FAMILIES[:3])
def test_the_fused_ops_cover_dilation(name):
    assert difference_from_the_plain_path(name, "cpu") < 1e-4


@pytest.mark.parametrize("name", FAMILIES[:2])
def test_the_kernels_cover_dilation(name, kernels, unchecked):
    assert difference_from_the_plain_path(name, kernels.device) < 1e-4
    assert kernels.launched["mix"] == 4
