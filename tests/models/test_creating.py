import warnings

import pytest
import torch
from support import TOY, randomise

import mmmeta
from mmmeta.utils.errors import SetupWarning

IMAGE = torch.linspace(-1, 1, 3 * 64 * 64).view(1, 3, 64, 64)


@pytest.fixture
def saved(tmp_path):
    torch.save((model := randomise(mmmeta.ShiftViT(**TOY))).state_dict(), tmp_path / "weights.pth")
    return model


def test_a_created_backbone_is_loaded_and_describes_its_maps(saved, tmp_path):
    model = mmmeta.create_backbone("shiftvit_tiny", tmp_path / "weights.pth", **TOY, out_indices=(1, 3))
    assert isinstance(model, mmmeta.ShiftViT) and (model.out_channels, model.out_strides) == (
        [32, 48],
        [8, 32],
    )
    torch.testing.assert_close(model(IMAGE), saved(IMAGE)[1::2])


def test_pretrained_means_the_published_weights():
    with pytest.raises(mmmeta.UserError, match="published no weights for shiftvit_base"):
        mmmeta.create_backbone("shiftvit_base", pretrained=True, **TOY)
    with pytest.raises(mmmeta.UserError, match="Did you mean poolformer_s12"):
        mmmeta.create_backbone("poolformer_12")


@pytest.mark.parametrize("loading", ["none", "init_weights", "state", "parent"])
def test_weights_that_were_named_and_never_loaded_get_one_warning(saved, loading):
    model = mmmeta.ShiftViT(**TOY, init_cfg=dict(type="Pretrained", checkpoint="weights.pth"))
    if loading == "init_weights":
        model.init_weights()
    elif loading == "state":
        model.load_state_dict(saved.state_dict())
    elif loading == "parent":
        torch.nn.Sequential(model).load_state_dict(torch.nn.Sequential(saved).state_dict())
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model(IMAGE), model(IMAGE)
    assert [item.category for item in seen].count(SetupWarning) == (loading == "none")
