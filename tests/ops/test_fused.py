"""Each fused op against the formula, written with torch's own layers."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import relative_error

from mmmeta.ops import norm, plain, product, rows
from mmmeta.ops.devices import cpu_as_gpu
from mmmeta.ops.mlp import mlp_residual
from mmmeta.ops.pool import pool_residual
from mmmeta.ops.shift import shift

EPS, C, HIDDEN = 1e-5, 4, 6


def per_channel(vector):
    return vector.view(-1, 1, 1)


def plain_pool(x, gamma, beta, *window):
    return x + plain.pool(F.group_norm(x, 1, gamma, beta, EPS), *window or [3])


def plain_mlp(x, gamma, beta, w1, b1, w2, b2, scale):
    branch = F.conv2d(F.gelu(F.conv2d(F.group_norm(x, 1, gamma, beta, EPS), w1, b1)), w2, b2)
    return x + branch * per_channel(scale) * keep_for(x).view(-1, 1, 1, 1)


def fused_mlp(x, gamma, beta, w1, b1, w2, b2, scale):
    return mlp_residual(x, (gamma, beta), (w1, b1), (w2, b2), scale, keep_for(x), EPS)


def keep_for(x):
    return x.new_tensor([1.25, 0, 1.25])[: len(x)]


# name: the fused op, its twin, and the shapes of their weights
OPS = {
    "norm": (lambda *t: norm.norm(*t, EPS), lambda x, *t: F.group_norm(x, 1, *t, EPS), [C, C]),
    "pool": (lambda *t: pool_residual(*t, 3, EPS), plain_pool, [C, C]),
    "dilated pool5": (lambda *t: pool_residual(*t, 5, EPS, 2), lambda *t: plain_pool(*t, 5, 2), [C, C]),
    "pool7": (lambda *t: pool_residual(*t, 7, EPS), lambda *t: plain_pool(*t, 7), [C, C]),
    "shift": (lambda x: shift(x, 1), lambda x: plain.shift(x, 1), []),
    "shift4": (lambda x: shift(x, 1, 4), lambda x: plain.shift(x, 1, 4), []),
    "bare mlp": (
        lambda x, *t: mlp_residual(x, t[:2], t[2:4], t[4:], None, None, EPS),
        lambda x, *t: x + F.conv2d(F.gelu(F.conv2d(F.group_norm(x, 1, *t[:2], EPS), *t[2:4])), *t[4:]),
        [C, C, (HIDDEN, C, 1, 1), HIDDEN, (C, HIDDEN, 1, 1), C],
    ),
    "mlp": (fused_mlp, plain_mlp, [C, C, (HIDDEN, C, 1, 1), HIDDEN, (C, HIDDEN, 1, 1), C, C]),
}
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "strided": lambda x: x.repeat_interleave(2, 3)[..., ::2],
    "transposed": lambda x: x.mT.contiguous().mT,
}


def draw(name, shape, dtype=torch.float64, device="cpu"):
    return [torch.randn(size, dtype=dtype, device=device) for size in (shape, *OPS[name][2])]


def results(op, tensors, upstream):
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    output = op(*tensors)
    return output, *torch.autograd.grad(output, tensors, upstream.to(output.dtype))


@pytest.fixture(params=["one tile", "many tiles", "as on a GPU"])
def route(request, monkeypatch):
    if request.param == "many tiles":
        monkeypatch.setattr(rows, "_TILE_ELEMENTS", 1)
        monkeypatch.setattr(rows, "_FEWEST_ROWS", 7)
    with cpu_as_gpu() if request.param == "as on a GPU" else nullcontext():
        yield


@pytest.mark.parametrize("name", OPS)
def test_outputs_and_gradients_equal_the_twins(name, route, device):
    fused, twin, _ = OPS[name]

    @given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.sampled_from(list(LAYOUTS)))
    def check(batch, height, width, layout):
        x, *weights = draw(name, (batch, C, height, width), device=device)
        upstream, before = torch.randn_like(x), x.clone()
        wanted = results(twin, [x, *weights], upstream)
        laid_out = [LAYOUTS[layout](x), *weights]
        torch.testing.assert_close(results(fused, laid_out, LAYOUTS[layout](upstream)), wanted)
        with torch.no_grad():
            torch.testing.assert_close(fused(*laid_out), wanted[0])
        assert torch.equal(laid_out[0], before)

    check()


@pytest.mark.parametrize("name", OPS)
def test_gradcheck(name, route):
    tensors = [tensor.requires_grad_() for tensor in draw(name, (2, C, 3, 5))]
    assert torch.autograd.gradcheck(OPS[name][0], tensors)


@pytest.mark.parametrize("mean", [0, 1.9, 30, 1000])
@pytest.mark.parametrize("name", ["norm", "pool", "mlp"])
def test_float32_holds_with_a_large_mean(name, mean, route, device):
    x, *weights = draw(name, (1, C, 150, 200), torch.float32, device)
    tensors, upstream = [x + mean, *weights], torch.randn_like(x)
    found = results(OPS[name][0], tensors, upstream)
    wanted = results(OPS[name][1], [tensor.double() for tensor in tensors], upstream)
    # The residual would hide an error in the branch.
    residual = 0 if name == "norm" else tensors[0].double()
    assert relative_error(found[0] - residual, wanted[0] - residual) < 1e-4
    assert all(relative_error(found[i], wanted[i]) < 1e-3 for i in (1, 2))


@given(st.integers(1, 5), st.integers(1, 20_000), st.integers(1, 4096))
def test_tiles_cover_each_row_once(samples, pixels, width):
    visits = torch.zeros(samples, pixels, 1)
    for tile in rows.tiles(visits, width):
        assert visits[tile].is_contiguous()
        visits[tile] += 1
    assert torch.all(visits == 1)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("name", ["mlp", "bare mlp"])
def test_either_product_kernel_gives_the_twins_results(name, onednn, route, monkeypatch):
    monkeypatch.setattr(product, "_PREFER_ONEDNN", onednn)
    tensors = draw(name, (3, C, 9, 11), torch.float32)
    upstream = torch.randn_like(tensors[0])
    wanted = results(OPS[name][1], [tensor.double() for tensor in tensors], upstream)
    with torch.no_grad():
        found = [OPS[name][0](*tensors)]
    found += results(OPS[name][0], tensors, upstream)
    assert max(map(relative_error, found, [wanted[0], *wanted])) < 1e-5
