"""The Triton kernels against their plain twins in float64: on a GPU, or else in Triton's interpreter."""

import math

import interpreter
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import relative_error

from mmmeta.benchmark.counts import from_shapes
from mmmeta.ops import blocks, plain
from mmmeta.ops.block_parts import BlockKind, BlockWeights, Drop
from mmmeta.ops.focal import focal_loss
from mmmeta.ops.norm import norm
from mmmeta.ops.pixel_loss import pixel_loss

pytestmark = pytest.mark.usefixtures("unchecked")

FLOAT = torch.float32
KINDS = {
    "pool": BlockKind(40, 72, True, FLOAT, 1e-5, pool_size=3),
    "pool 5, unscaled": BlockKind(6, 10, False, FLOAT, 1e-3, pool_size=5),
    "pool, dilated": BlockKind(6, 10, True, FLOAT, 1e-5, pool_size=3, distance=4),
    "shift": BlockKind(24, 48, False, FLOAT, 1e-5, shift_group=2, distance=1),
    "shift 2, scaled": BlockKind(68, 20, True, FLOAT, 1e-5, shift_group=17, distance=2),
}
SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 13), st.integers(1, 13))


@pytest.fixture(autouse=True)
def strict_memory(request, monkeypatch):
    """In the interpreter, memory that was never written holds NaN, and every access is watched."""
    watch = "kernels" in request.fixturenames and request.getfixturevalue("kernels").device == "cpu"
    if watch:
        interpreter.watch_memory(monkeypatch)
    torch.use_deterministic_algorithms(watch)
    yield
    torch.use_deterministic_algorithms(False)


def worst_error(fast, twin, tensors, device):
    """Over the output, with and without autograd, and every gradient."""

    def results(op, tensors):
        output = op(*(tensor.requires_grad_() for tensor in tensors))
        upstream = torch.linspace(1, 999, output.numel()).sin().view(output.shape).to(output)
        with torch.no_grad():
            bare = op(*tensors)
        return [item.cpu() for item in (output, bare, *torch.autograd.grad(output, tensors, upstream))]

    found = results(fast, [tensor.to(device, copy=True) for tensor in tensors])
    wanted = results(twin, [tensor.double() for tensor in tensors])
    # The floor is for gradients that are zero but for rounding.
    errors = [(a - b).norm() / b.norm().clamp(min=1e-2) for a, b in zip(found, wanted, strict=True)]
    return torch.stack(errors).max().item()


def weights_of(kind):
    c, wide = kind.channels, kind.hidden
    shapes = dict(gamma2=[c], beta2=[c], w1=[wide, c, 1, 1], b1=[wide], w2=[c, wide, 1, 1], b2=[c])
    shapes |= dict(gamma1=[c], beta1=[c]) if kind.pool_size else {}
    shapes |= {name: [c] for name in ("scale1", "scale2")[not kind.pool_size :] if kind.scaled}
    return {name: torch.randn(shape) * 0.7 / math.prod(shape[1:]) ** 0.5 for name, shape in shapes.items()}


def two_blocks(op, kind):
    """`op` as a function of flat tensors, and weights for it. The second block has drop path."""
    first, second = weights_of(kind), weights_of(kind)

    def run(x, *tensors):
        absent, draws = (
            dict.fromkeys(BlockWeights._fields),
            torch.tensor([0.9, 0.1, 0.5, 0.7, 0.2], device=x.device),
        )
        halves = (tensors[: len(first)], tensors[len(first) :])
        weights = [BlockWeights(**absent | dict(zip(first, half, strict=True))) for half in halves]
        drops = [Drop(0.0, (None, None)), Drop(0.3, (draws[1:][: len(x)], draws[: len(x)]))]
        return op(x, kind, weights, drops)

    return run, [*first.values(), *second.values()]


def block_error(kind, x, device):
    fast, weights = two_blocks(blocks.blocks, kind)
    return worst_error(fast, two_blocks(plain.blocks, kind)[0], [x, *weights], device)


@pytest.mark.parametrize(
    ("name", "tf32"),
    [
        # TF32 changes only the products, which the kinds share.
        pytest.param(name, tf32, marks=[pytest.mark.slow] * (tf32 and "," in name))
        for name in KINDS
        for tf32 in (False, True)
    ],
)
def test_blocks(name, tf32, kernels, monkeypatch):
    """TF32 brings in the kernels' own products. The interpreter works them in full float32."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
    tolerance = 1e-2 if tf32 and kernels.device == "cuda" else 1e-4

    @settings(max_examples=2)
    @example((2, 9, 11))
    @given(SHAPES)  # which begins with one pixel
    def check(shape):
        x = torch.randn(shape[0], KINDS[name].channels, *shape[:0:-1]).mT
        assert block_error(KINDS[name], x, kernels.device) < tolerance

    check()


@pytest.mark.parametrize("name", ["pool", "shift"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.03), (torch.float16, 0.004)])
def test_blocks_under_autocast(name, dtype, tolerance, kernels):
    with torch.autocast(kernels.device, dtype):
        error = block_error(KINDS[name], torch.randn(2, KINDS[name].channels, 5, 7).to(dtype), kernels.device)
    assert 1e-4 < error < tolerance


@pytest.mark.parametrize("tf32", [False, True])
def test_a_large_mean_and_programs_that_take_several_turns(tf32, kernels, monkeypatch):
    monkeypatch.setattr("mmmeta.ops.kernels.launching._PROGRAMS", 4)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
    kind, x = KINDS["pool"], torch.randn(1, 40, 19, 17) + 1000
    x[0, 0, 0, 0] = 1100  # no single value may serve as the centre
    fast, weights = two_blocks(blocks.blocks, kind)
    twin = two_blocks(plain.blocks, kind)[0]
    # The residual would hide an error in the branches.
    branches = [lambda x, *rest, op=op: op(x, *rest) - x for op in (fast, twin)]
    tolerance = 1e-2 if tf32 and kernels.device == "cuda" else 1e-3
    assert worst_error(*branches, [x, *weights], kernels.device) < tolerance


def test_results_repeat_bit_for_bit(kernels):
    fast, weights = two_blocks(blocks.blocks, KINDS["pool"])
    side = 9 if kernels.device == "cpu" else 300
    tensors = [t.to(kernels.device).requires_grad_() for t in (torch.randn(2, 40, side, side), *weights)]
    first, second = (torch.autograd.grad(fast(*tensors).square().sum(), tensors) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_norm(kernels):
    @settings(max_examples=8)
    @given(SHAPES, st.sampled_from([3, 32, 70]), st.sampled_from([0, 30, 1000]))
    def check(shape, channels, mean):
        tensors = [torch.randn(shape[0], channels, *shape[1:]) + mean, *torch.randn(2, channels)]
        twins = (lambda *t: norm(*t, 1e-5), lambda x, *t: F.group_norm(x, 1, *t, 1e-5))
        assert worst_error(*twins, tensors, kernels.device) < (1e-3 if mean else 1e-5)

    check()


def check_focal_loss(device, gamma, examples):
    @settings(max_examples=examples)
    @given(SHAPES, st.sampled_from([1, 7, 80]))
    def check(shape, classes):
        labels, logits = (
            torch.randint(-1, classes + 1, (*shape, 3)),
            torch.randn(shape[0], 3 * classes, *shape[1:]),
        )
        logits.view(-1)[:2] = torch.tensor([-40.0, 40.0])
        twins = [
            lambda x, op=op: op(x, labels.to(x.device), 0.25, gamma) for op in (focal_loss, plain.focal_loss)
        ]
        assert worst_error(*twins, [3 * logits], device) < 1e-5

    check()


@pytest.mark.parametrize("gamma", [2.0, 1.5, 0.0])
def test_focal_loss(gamma, kernels):
    check_focal_loss(kernels.device, gamma, 5)


@pytest.mark.parametrize(("gamma", "tile"), [(2.0, 2**17), (1.5, 50), (0.0, 500)])
def test_focal_loss_in_tiles(gamma, tile, monkeypatch):
    monkeypatch.setattr("mmmeta.ops.focal._TILE_ELEMENTS", tile)
    check_focal_loss("cpu", gamma, 20)


SMALL = st.tuples(st.integers(1, 5), st.integers(1, 5))
FULL = st.tuples(st.integers(1, 14), st.integers(1, 14))


def check_pixel_loss(device, examples):
    @settings(max_examples=examples)
    @example((3, 2), (12, 8), 37, False, False)
    @given(SMALL, FULL, st.sampled_from([2, 11]), st.booleans(), st.booleans())
    def check(small, full, classes, weighted, align_corners):
        labels = torch.randint(classes, (2, *full)).masked_fill(torch.rand(2, *full) < 0.2, 255)
        weights, hits = torch.rand(classes) + 0.5, set()

        def loss(op, x):
            total, right = op(x, labels.to(x.device), weights.to(x) if weighted else None, 255, align_corners)
            hits.add(int(right))
            return total

        twins = [lambda x, op=op: loss(op, x) for op in (pixel_loss, plain.pixel_loss)]
        assert worst_error(*twins, [5 * torch.randn(2, classes, *small)], device) < 2e-5 and len(hits) == 1

    check()


def test_pixel_loss(kernels):
    check_pixel_loss(kernels.device, 10)


@pytest.mark.parametrize("tile", [1, 500, 2**20])
def test_pixel_loss_in_tiles(tile, monkeypatch):
    monkeypatch.setattr("mmmeta.ops.pixel_loss._CPU_TILE", tile)
    check_pixel_loss("cpu", 30)


def test_pixel_loss_with_ties_and_far_scores():
    logits = torch.randint(3, (2, 4, 6, 5)) * 200.0
    labels = torch.randint(4, (2, 6, 5))
    found, wanted = (op(logits, labels, None, 255, False) for op in (pixel_loss, plain.pixel_loss))
    assert torch.allclose(found[0], wanted[0]) and found[1] == wanted[1]


@pytest.mark.skipif(not interpreter.ACTIVE, reason="on a GPU, a failed assertion ends the process")
def test_a_label_beyond_the_classes_is_no_silent_zero(monkeypatch):
    interpreter.switch_on(monkeypatch)
    with pytest.raises(RuntimeError, match="outside the model's 3 classes"):
        pixel_loss(torch.randn(1, 3, 2, 2), torch.full((1, 4, 4), 3), None, 255, False)


@pytest.mark.skipif(not interpreter.ACTIVE, reason="needs Triton's interpreter")
@pytest.mark.parametrize(("samples", "side"), [(1, 8192), (4, 4096)])
def test_every_kernel_reaches_the_end_of_maps_beyond_2_to_the_31(samples, side, monkeypatch):
    launches = []
    with from_shapes(lambda *launch: launches.append(launch)):
        x = torch.empty(samples, 64, side, side, requires_grad=True)
        labels = torch.empty(samples, side, side, dtype=torch.long)
        outputs = [norm(x, x[0, :, 0, 0], x[0, :, 0, 0], 1e-5), focal_loss(x, labels[..., None], 0.25, 2.0)]
        outputs.append(pixel_loss(x, labels, None, 255, False)[0])
        for name in ("pool", "shift"):
            run, weights = two_blocks(blocks.blocks, KINDS[name]._replace(channels=64, hidden=64))
            outputs.append(run(x, *weights))
            run(x.detach(), *weights)
        torch.autograd.grad([output.sum() for output in outputs], x)
    assert len({kernel for kernel, *_ in launches}) == 14
    for kernel, arguments, options in launches:
        last = [count - 1 for count in options["grid"]]
        reach = interpreter.offsets_at_the_end(kernel, arguments, options["grid"], last, monkeypatch)
        sizes = {place: arguments[place].numel() for place in reach}
        assert all(0 <= reach[place][0] <= reach[place][1] < size for place, size in sizes.items()), kernel
        large = [reach[place][1] / size for place, size in sizes.items() if size > 2**31]
        assert large and min(large) > 0.999, kernel


@pytest.mark.gpu
def test_a_real_map_beyond_2_to_the_31():
    if torch.cuda.mem_get_info()[0] < 30e9:
        pytest.skip("needs 30 GB")
    x, ones = torch.randn(1, 5800, 5800, 64, device="cuda").permute(0, 3, 1, 2), torch.ones(64, device="cuda")
    assert relative_error(norm(x, ones, 0 * ones, 1e-5)[..., -1, :], x[..., -1, :]) < 1e-3
