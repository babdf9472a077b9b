"""timm's own PoolFormer is the peer."""

import pytest
import timm.optim
import torch
from support import TOY, randomise, relative_error

import mmmeta.timm

IMAGE = torch.linspace(-2, 2, 2 * 3 * 64 * 96).sin().view(2, 3, 64, 96)
FILE = dict(pretrained=True, pretrained_cfg_overlay=dict(file="peer.pth"))


@pytest.fixture
def peer():
    torch.save((model := randomise(timm.create_model("poolformer_s12")).eval()).state_dict(), "peer.pth")
    return model


def test_names_that_timm_has_stay_timms():
    assert type(timm.create_model("caformer_s18")).__module__.startswith("timm.")
    assert {"shiftvit_tiny", "mmmeta_shiftvit_tiny", "mmmeta_caformer_s18"} <= set(timm.list_models())
    assert timm.is_model_pretrained("shiftvit_tiny") and not timm.is_model_pretrained("shiftvit_base")
    assert (
        timm.data.resolve_data_config({}, model=timm.create_model("shiftvit_tiny", **TOY))["crop_pct"]
        == 0.875
    )


@pytest.mark.parametrize(
    "options", [{}, dict(out_indices=(1, 2)), dict(out_indices=(-1,)), dict(in_chans=1), dict(in_chans=5)]
)
def test_features_are_timms(peer, options):
    ours, theirs = (
        timm.create_model(name, features_only=True, **FILE, **options).eval()
        for name in ("mmmeta_poolformer_s12", "poolformer_s12")
    )
    image = torch.randn(1, options.get("in_chans", 3), 64, 96)
    for key in ("num_chs", "reduction"):
        assert ours.feature_info.get(key) == theirs.feature_info.get(key)
    found = ours(image)
    assert isinstance(found, list) and len(found) == len(theirs.feature_info.out_indices)
    assert max(map(relative_error, found, theirs(image))) < 1e-4
    sum(x.sum() for x in found).backward()
    assert all(parameter.grad is not None for parameter in ours.parameters())  # as DDP needs


def test_a_classifier_keeps_its_last_layer_only_for_the_same_classes(peer):
    same, other = (timm.create_model("mmmeta_poolformer_s12", num_classes=n, **FILE) for n in (1000, 7))
    assert torch.equal(same.get_classifier().weight, peer.get_classifier().weight)
    assert other(IMAGE).shape == (2, 7) and torch.equal(other.neck.norm.weight, peer.head.norm.weight)
    with pytest.raises(mmmeta.UserError, match="do not fit poolformer_s24"):
        timm.create_model("mmmeta_poolformer_s24", num_classes=7, **FILE)


@pytest.mark.parametrize("name", ["shiftvit_tiny", "mmmeta_caformer_s18", "mmmeta_poolformerv2_s12"])
def test_timms_conventions(name):
    model = timm.create_model(name, num_classes=5, drop_rate=0.1, drop_path_rate=0.1, **TOY).eval()
    last, maps = model.forward_intermediates(IMAGE, indices=[0, 2])
    assert [x.shape[1] for x in (*maps, last)] == [24, 40, model.num_features]
    assert torch.equal(model.forward_head(last), logits := model(IMAGE)) and logits.shape == (2, 5)
    assert len(timm.optim.param_groups_layer_decay(model, layer_decay=0.9)) > 8
    model.set_grad_checkpointing()
    model.reset_classifier(0)
    assert (
        model(IMAGE).shape == model.forward_head(last, pre_logits=True).shape == (2, model.head_hidden_size)
    )
    model.reset_classifier(0, "")
    assert model(IMAGE).shape == (2, model.head_hidden_size, 2, 3)
    dilated = timm.create_model(name, features_only=True, output_stride=8, **TOY)
    assert dilated.feature_info.reduction() == [96 // x.shape[3] for x in dilated(IMAGE)] == [4, 8, 8, 8]
