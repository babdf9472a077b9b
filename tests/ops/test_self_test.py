"""The kernels' check at first use, and what runs when it fails."""

import sys
import time

import interpreter
import pytest
import torch
from support import randomise, relative_error

import mmmeta
from mmmeta.engine.framework_output import capture_framework_output
from mmmeta.ops import plain, self_test
from mmmeta.ops.focal import focal_loss
from mmmeta.ops.pixel_loss import pixel_loss
from mmmeta.ops.precision import precision_for, products_as_convolutions
from mmmeta.utils.errors import SlowPathWarning

SMALL = dict(depths=[1] * 4, widths=[24, 32, 40, 48], out_indices=[0])


@pytest.fixture(autouse=True)
def first_use(monkeypatch):
    monkeypatch.setattr(self_test, "_verdicts", {})


def twins(device, family=mmmeta.PoolFormer, **options):
    fused, twin = randomise(family(**SMALL, **options)), family(**SMALL, **options, fused=False)
    twin.load_state_dict(fused.state_dict())
    return fused.to(device), twin.to(device)


@pytest.mark.parametrize("family", [mmmeta.PoolFormer, mmmeta.ShiftViT])
def test_the_check_runs_once_and_disturbs_nothing(family, kernels):
    """Not the random numbers, and not a checkpoint's count of saved tensors."""
    models, image = twins(kernels.device, family, with_cp=True), torch.randn(1, 3, 32, 32).to(kernels.device)
    state = torch.get_rng_state()
    for model in (*models, models[0]):
        model.zero_grad()
        model(image)[0].sin().sum().backward()
    assert relative_error(*(model.stem.conv.weight.grad for model in models)) < 1e-4
    assert kernels.launched["mix"] == 2 + 2 * 2 and torch.equal(torch.get_rng_state(), state)


def test_the_losses_pass_their_checks(kernels):
    logits, labels = torch.randn(1, 6, 2, 2), torch.randint(3, (1, 2, 2, 2))
    found = focal_loss(logits.to(kernels.device), labels.to(kernels.device), 0.25, 2.0)
    torch.testing.assert_close(found.cpu(), plain.focal_loss(logits, labels, 0.25, 2.0))
    found = pixel_loss(logits.to(kernels.device), labels[0, :1].to(kernels.device), None, 255, False)[0]
    torch.testing.assert_close(found.cpu(), plain.pixel_loss(logits, labels[0, :1], None, 255, False)[0])
    assert kernels.launched == {"_focal": 3, "_score": 2, "_score_back": 1}


def test_a_slow_check_shows_progress(monkeypatch):
    monkeypatch.setattr(self_test, "_PATIENCE", 0.0)
    shown = []

    def slow_check(*_):
        deadline = time.monotonic() + 30
        while not shown and time.monotonic() < deadline:
            time.sleep(0.01)

    with capture_framework_output(shown.append):
        assert self_test.passes(torch.zeros(1), slow_check)
    assert len(shown) == 1 and shown[0].startswith("Preparing Triton kernels, set 1.")


def lose_triton(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("mmmeta.ops.kernels.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)


def lose_the_compiler(monkeypatch):
    from mmmeta.ops.kernels.norm import measure

    def fail(*arguments, **options):
        raise RuntimeError("at line 3\nFailed to find C compiler.")

    monkeypatch.setattr(type(measure), "run", fail)


def miscompile(monkeypatch):
    from mmmeta.ops.kernels import mlp

    widen = mlp.widen
    monkeypatch.setattr(mlp, "widen", lambda *arguments: widen(*arguments) or arguments[4].mul_(1.1))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lose_triton, "Triton is not installed"),
        (lose_the_compiler, "Failed to find C compiler"),
        (miscompile, "output of a block of 24 channels differs"),
    ],
)
def test_a_fault_warns_once_and_torch_ops_take_over(fault, cause, device, monkeypatch):
    if device == "cpu" and not interpreter.ACTIVE:
        pytest.skip("needs Triton's interpreter")
    if device == "cpu":
        interpreter.switch_on(monkeypatch)
    fault(monkeypatch)
    (fused, twin), image = twins(device), torch.randn(1, 3, 32, 32, device=device)
    with pytest.warns(SlowPathWarning, match=cause) as caught, torch.inference_mode():
        errors = [relative_error(fused(image)[0], twin(image)[0]) for _ in range(2)]
    assert len(caught) == 1 and max(errors) < 1e-5 and cause in self_test.fault()


@pytest.mark.parametrize("tf32", [False, True])
def test_products_follow_the_convolutions_setting_and_leave_no_trace(tf32, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", tf32)
    products = torch.backends.cuda.matmul
    with products_as_convolutions():
        assert products.fp32_precision == "tf32" if tf32 else not products.allow_tf32
    assert not products.allow_tf32
    assert precision_for(torch.empty(1), torch.float32).tensor_cores == tf32
