import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from support import configured, rates

from mmmeta import UserError
from mmmeta.config.files.reading import shipped_configs


def test_iters_stretch_the_step_schedule():
    seen = rates(configured("retinanet_poolformer_s12", iters=120), 120)
    assert seen[0] == pytest.approx(0.001) and seen[10] < 1
    assert seen[11:] == pytest.approx([1] * 69 + [0.1] * 30 + [0.01] * 10)


def test_iters_stretch_the_polynomial_schedule():
    seen = rates(configured("fpn_poolformer_s12", iters=50), 50)
    assert seen == pytest.approx([(1 - step / 49) ** 0.9 for step in range(50)])


def test_iters_stretch_the_cosine_schedule():
    seen, floor = rates(configured("cls_poolformer_s12", iters=620), 620), 1e-5 / 4e-3
    assert seen[600:] == pytest.approx([floor] * 20, rel=0.01)  # the authors' cool-down
    assert seen[:10] == pytest.approx(np.linspace(1e-6 / 4e-3, 1, 10))
    assert seen[10:600] == pytest.approx(floor + (1 - floor) * (1 + np.cos(np.pi * np.arange(590) / 590)) / 2)


@given(
    st.sampled_from([name for name in shipped_configs() if not name.startswith("cls")]), st.integers(4, 700)
)
@example("retinanet_poolformer_s12", 4)
@example("fpn_shiftvit_tiny", 4)
def test_any_length_warms_up_then_decays(name, iters):
    cfg = configured(name, iters=iters)
    seen = rates(cfg, iters)
    peak = int(np.argmax(seen))
    assert cfg.train_cfg.max_iters == iters and seen[peak] == pytest.approx(1) and peak <= max(1, iters / 10)
    assert seen[peak:] == sorted(seen[peak:], reverse=True) and seen[-1] <= 0.11


@pytest.mark.parametrize("epochs", [2, 12, 24])
def test_epochs_stretch_the_schedule_within_epochs_too(coco, epochs):
    cfg = configured("retinanet_poolformer_s12", data=coco, epochs=epochs, batch_size=1)
    seen = rates(cfg, 6 * epochs, epoch_length=6)
    assert cfg.train_cfg.max_epochs == epochs
    assert seen[4 * epochs - 1 : 4 * epochs + 1] == pytest.approx([1, 0.1])
    assert seen[-1] == pytest.approx(0.01)


def test_epochs_of_a_segmentor_are_passes_over_the_images(ade):
    assert configured("fpn_poolformer_s12", data=ade, epochs=3, batch_size=2).train_cfg.max_iters == 6


@pytest.mark.parametrize(
    ("name", "loader", "shape"),
    [
        ("retinanet_poolformer_s12", "train_dataloader", (160, 96)),
        ("mask_rcnn_shiftvit_tiny", "test_dataloader", (160, 96)),
        ("fpn_poolformer_s12", "val_dataloader", (288, 160)),
    ],
)
def test_size(name, loader, shape):
    cfg = configured(name, size=160)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        resize = Compose([step for step in cfg[loader].dataset.pipeline if "Resize" in step.type])
    assert resize(dict(img=np.zeros((500, 300, 3), np.uint8)))["img"].shape[:2] == shape


def test_size_sets_a_segmentors_crop():
    cfg = configured("fpn_poolformer_s12", size=96)
    resize, crop = cfg.train_dataloader.dataset.pipeline[2:4]
    assert (resize.scale, crop.crop_size, cfg.model.data_preprocessor.size) == ((384, 96), (96, 96), (96, 96))


def test_options_come_last_and_a_rate_given_there_is_not_scaled():
    options = {"train_dataloader.batch_size": 5, "optim_wrapper.optimizer.lr": 0.1}
    cfg = configured("fpn_poolformer_s12", batch_size=3, cfg_options=options)
    assert cfg.train_dataloader.batch_size == 5 and not cfg.auto_scale_lr.enable
    with pytest.raises(UserError, match=r"param_scheduler\.7\.end"):
        configured("fpn_poolformer_s12", cfg_options={"param_scheduler.7.end": 1})
