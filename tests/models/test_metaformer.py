"""Mixers and ablations."""

import pytest
import torch
import torch.nn.functional as F
from support import TOY, randomise, relative_error

import mmmeta
from mmmeta.models.backbones.mixers import Random, Shift

OPTIONS = [
    *(f"mixers={name!r}" for name in ("identity", "random", "depthwise_conv", "separable_conv")),
    *(f"pool_size={size}" for size in (5, 7, 9)),
    *(f"norm={name!r}" for name in ("LN", "BN", "none")),
    "act='ReLU'",
    "act='SiLU'",
    "residual=False",
    "mlp_ratio=0",
    "mlp_ratio=3, depths=(1, 1, 2, 1)",
    "mixers=['pooling'] * 3 + ['attention'], norm='LN', pos_embed=3",
    "mixers=['pooling'] * 2 + ['attention'] * 2, norm='LN', pos_embed=2",
    "mixers=['pooling'] * 2 + ['spatial_fc'] * 2",
    "shift_ratio=0.5",
    "shift_distance=0",
    "shift_distance=2",
    "norm='BN', act='ReLU'",
]


@pytest.mark.parametrize("line", OPTIONS)
def test_each_ablations_option_changes_the_model_and_both_paths_agree(line):
    base = dict(TOY, image_size=64, mixers="shift" if line.startswith("shift") else "pooling")
    models = [mmmeta.MetaFormer(base, fused=fused, **eval(f"dict({line})")) for fused in (True, False)]
    unchanged = mmmeta.MetaFormer(base)
    state = randomise(models[0]).state_dict()
    models[1].load_state_dict(state)
    image = torch.randn(2, 3, 64, 64)
    fused, plain = (model(image)[-1] for model in models)
    assert relative_error(fused, plain) < 1e-4
    fused.square().sum().backward()
    trained = (p for name, p in models[0].named_parameters() if p.requires_grad and "out_norms" not in name)
    assert all(parameter.grad is not None for parameter in trained)
    if {k: v.shape for k, v in state.items()} == {k: v.shape for k, v in unchanged.state_dict().items()}:
        unchanged.load_state_dict(state)
        assert relative_error(unchanged(image)[-1], fused) > 1e-3


@pytest.mark.parametrize("name", ["metaformer_ppaa_s12", "caformer_s18"])
def test_attention_takes_any_size(name):
    with torch.no_grad():
        assert mmmeta.MetaFormer(name)(torch.randn(1, 3, 67, 130))[-1].shape == (1, 512, 3, 4)


@pytest.mark.parametrize("mixer", ["spatial_fc", "random"])
def test_a_mixer_tied_to_one_size_says_so(mixer):
    model = mmmeta.MetaFormer(dict(TOY, mixers=["pooling"] * 3 + [mixer]))
    with pytest.raises(mmmeta.UserError, match="224 x 224"):
        model(torch.randn(1, 3, 64, 64))


def test_the_random_mixer_is_a_frozen_mean_over_positions():
    mixer, x = Random(side=3, image_size=96), torch.randn(2, 4, 3, 3)
    wanted = torch.einsum("mn,bcn->bcm", mixer.random_matrix, x.flatten(2))
    torch.testing.assert_close(mixer(x.contiguous(memory_format=torch.channels_last)).flatten(2), wanted)
    torch.testing.assert_close(mixer.random_matrix.sum(1), torch.ones(9))
    assert not mixer.random_matrix.requires_grad


def test_shift_distance():
    x = torch.randn(1, 4, 5, 6)
    y = Shift(4, shift_ratio=1, shift_distance=2)(x)
    assert torch.equal(y[:, 0], F.pad(x[:, 0, :, 2:], (0, 2)))
    assert torch.equal(y[:, 3], F.pad(x[:, 3, :-2], (0, 0, 2, 0)))


@pytest.mark.parametrize(
    ("arch", "options", "message"),
    [
        ("caformer_s19", {}, "Did you mean caformer_s18"),
        (dict(mixers="atention"), {}, "choose from identity, pooling"),
        (dict(depths=[1, 2]), {}, "four whole numbers"),
        (dict(dims=[8] * 4), {}, "no option 'dims'"),
        ("poolformer_s12", dict(norm="IN"), "GN, LN, BN"),
        ("poolformer_s12", dict(depth=50, style="pytorch"), "_delete_=True"),
    ],
)
def test_bad_descriptions_are_named(arch, options, message):
    with pytest.raises(mmmeta.UserError, match=message):
        mmmeta.MetaFormer(arch, **options)
