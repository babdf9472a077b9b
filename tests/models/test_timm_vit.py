"""timm's plain vision transformers as backbones, and training on features that are computed once."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from mmengine.registry import DATASETS
from support import (
    ALONE,
    configured,
    metrics_in,
    quick_train,
    simulate_clock,
    stop_at,
    weights_in,
    write_ade,
    write_class_folders,
    write_coco,
    write_squares,
)

import mmmeta
from mmmeta.auto import budget
from mmmeta.auto.control import feature_cache
from mmmeta.datasets.transforms.grid_windows import grid_step_of
from mmmeta.exporting.resampling import bicubic
from mmmeta.utils.errors import Stopped

timm = pytest.importorskip("timm")
from mmmeta.models.backbones.timm_vit import CHANNELS, TimmViT, Tokens  # noqa: E402

pytestmark = pytest.mark.recent

DINO = "timm/vit_small_patch14_dinov2.lvd142m"
WRITERS = {
    "detection": lambda root: write_squares(root, (6, 2), shape=(64, 96)),
    "instance_segmentation": write_coco,
    "semantic_segmentation": lambda root: write_ade(root, prefix="scene"),
    "classification": write_class_folders,
}


@pytest.fixture(autouse=True)
def toy_transformers(monkeypatch):
    """Every ViT has three narrow blocks."""
    create = timm.create_model

    def narrow(name, **options):
        return create(name, embed_dim=48, num_heads=2, depth=3, **options)

    monkeypatch.setattr(timm, "create_model", narrow)


def train(task, options=None, arch="vit_small_patch14_dinov2", **flags):
    if task == "classification":
        pytest.importorskip("mmpretrain")
    if not Path("data").exists():
        WRITERS[task](Path("data"))
        torch.save(timm.create_model(arch, init_values=0.5).state_dict(), "vit.pth")
    usual = dict(backbone=f"timm/{arch}", weights="vit.pth", seed=0, size=96, batch_size=2, work_dir="run")
    return mmmeta.train(data="data", cfg_options=ALONE | (options or {}), **usual | flags)


@pytest.mark.parametrize(
    "arch",
    [
        "vit_small_patch14_dinov2",
        "vit_small_patch14_reg4_dinov2",
        "vit_small_patch16_dinov3",
        "deit_small_patch16_224",
    ],
)
def test_any_size_gives_the_four_strides_and_every_learning_weight_a_gradient(arch):
    if not timm.is_model(arch):
        pytest.skip("needs a later timm")
    backbone = TimmViT(arch)
    for height, width in ((64, 96), (33, 71)):
        features = backbone(torch.rand(2, 3, height, width))
        wanted = [
            (2, channels, -(-height // stride), -(-width // stride))
            for channels, stride in zip(CHANNELS, (4, 8, 16, 32), strict=True)
        ]
        assert [tuple(item.shape) for item in features] == wanted
    sum(item.square().sum() for item in features).backward()
    assert all(weight.grad is not None for weight in backbone.parameters() if weight.requires_grad)


def test_the_tokens_are_timms_own_of_the_scaled_image():
    backbone = TimmViT("vit_small_patch14_dinov2").eval()
    images = torch.rand(1, 3, 64, 96)
    vit = backbone.net.vit
    wanted = vit.forward_features(
        F.interpolate(images, (56, 84), mode="bilinear")
    )  # a new norm is a plain one
    found = backbone.net(images)[0][:, -48:].flatten(2).mT
    torch.testing.assert_close(found, wanted[:, 1:], atol=1e-2, rtol=1e-2)  # which has another epsilon
    torch.testing.assert_close(Tokens(vit, pooled=True)(images)[0].flatten(1), wanted[:, 0])


@pytest.mark.parametrize(
    "stages, first_learning", [(-1, "cls_token"), (0, "blocks.0"), (2, "blocks.2"), (4, None)]
)
def test_frozen_stages_are_quarters_of_the_blocks(stages, first_learning):
    backbone = TimmViT("vit_small_patch14_dinov2", frozen_stages=stages)
    learning = [name for name, weight in backbone.net.vit.named_parameters() if weight.requires_grad]
    assert learning[0].startswith(first_learning) if first_learning else not learning
    assert all(weight.requires_grad for weight in backbone.pyramid.parameters())


@given(st.integers(1, 40), st.integers(1, 50), st.integers(1, 50))
def test_the_exported_resizing_is_torchs(old, height, width):
    x = torch.randn(1, 2, old, old)
    wanted = F.interpolate(x, (height, width), mode="bicubic", antialias=True)
    torch.testing.assert_close(bicubic(x, (height, width)), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("task", WRITERS)
def test_a_timed_run_computes_each_image_once_and_its_files_score_as_it_did(task, monkeypatch):
    simulate_clock(monkeypatch)
    monkeypatch.setattr(budget, "measure_flops", lambda: 1e9)
    images = []
    forward = Tokens.forward
    with monkeypatch.context() as patch:
        patch.setattr(Tokens, "forward", lambda self, x: images.extend(x) or forward(self, x))
        done = train(task, minutes=4, augment=["flip", "mosaic"] if task == "detection" else ["flip"])
    cfg = Config.fromfile("run/config.py")
    real = [image.numpy().tobytes() for image in images if image.device.type == "cpu" and image.any()]
    files = dict(
        detection=(6, 2), instance_segmentation=(6, 3), semantic_segmentation=(4, 3), classification=(8, 8)
    )[task]
    assert len(real) == len(set(real)) == 2 * files[0] + files[1] and cfg.train_cfg.max_iters > 12

    trained = weights_in(done.checkpoint)
    for name, weight in torch.load("vit.pth").items():
        assert name.startswith("head.") or trained[f"backbone.net.vit.{name}"].equal(weight)
    alone = {"test_dataloader.num_workers": 0}
    assert mmmeta.evaluate("run", cfg_options=alone).metrics == pytest.approx(done.metrics, abs=1e-3)
    mmmeta.export("run", "model.safetensors")
    assert mmmeta.evaluate("model.safetensors", data="data", cfg_options=alone).metrics == metrics_in("run")
    assert mmmeta.export("run", "model.onnx").outputs  # which checks it against torch, at two sizes


@pytest.mark.recent
def test_dinov3_exports():
    if not timm.is_model("vit_small_patch16_dinov3"):
        pytest.skip("needs a later timm")
    train("semantic_segmentation", arch="vit_small_patch16_dinov3", iters=1)
    assert mmmeta.export("run", "model.onnx").outputs == ["labels"]


@pytest.mark.parametrize("task", ["detection", "instance_segmentation", "semantic_segmentation"])
def test_a_samples_features_lie_where_its_pixels_do(task, monkeypatch):
    """In place of the transformer, each cell's features are its pixels' means, which windows can give too."""

    def means(self, images):
        return (F.avg_pool2d(images, 16).repeat(1, 48, 1, 1),)

    compared = []
    of_pieces = feature_cache.FeatureCache.of_pieces

    def checked(*arguments):
        assembled = of_pieces(*arguments)

        def forward(images):
            (found,), (wanted,) = assembled(images), means(None, images)
            is_inside = found.any(1, keepdim=True)
            torch.testing.assert_close(found, wanted * is_inside, atol=0.03, rtol=0)
            compared.append(is_inside.float().mean())
            return (found,)

        return forward

    monkeypatch.setattr(Tokens, "forward", means)
    monkeypatch.setattr(feature_cache.FeatureCache, "of_pieces", checked)
    augment = ["flip"] if task == "semantic_segmentation" else ["flip", "mosaic"]
    train(task, size=160, iters=6, augment=augment, accumulate=2)
    assert len(compared) == 12 and np.mean(compared) > 0.8
    mmmeta.train("run/config.py", size=224, work_dir="larger")  # as the report may advise
    assert len(compared) == 24


@pytest.mark.parametrize("task", ["detection", "classification"])
def test_resuming_is_exact_and_a_full_cache_changes_nothing(task, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        stop_at(patch, 3)
        train(task, iters=6)
    shutil.copy("run/config.py", "again.py")
    mmmeta.train("run", resume=True)
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 0)
    mmmeta.train("again.py", work_dir="whole")
    torch.testing.assert_close(weights_in("run/iter_6.pth"), weights_in("whole/iter_6.pth"), rtol=0, atol=0)


def test_samples_are_cut_from_features_only_while_the_pipeline_keeps_them_in_place(scope):
    train("detection", iters=1, augment=["flip"])
    scope("mmdet")
    dataset = Config.fromfile("run/config.py").train_dataloader.dataset
    load, labels, windows, flip, pack = dataset.pipeline
    tile = dict(type="mmmeta.RandomTile", crop_size=(32, 32))
    for steps, is_cut in (
        ([windows, flip], True),
        ([windows, flip | dict(direction="vertical")], False),
        ([windows, flip, flip], False),
        ([windows, dict(type="RandomShift")], False),
        ([tile, windows], False),
        ([windows | dict(crop_size=(40, 40))], False),
    ):
        built = DATASETS.build(dataset | dict(pipeline=[load, labels, *steps, pack]))
        assert (grid_step_of(built) is not None) == is_cut


def test_the_size_follows_the_time_and_what_cannot_be_cached_falls_back(monkeypatch):
    data = write_squares(Path("data"), (40, 4), shape=(416, 416))

    def planned(flops=1e9, **flags):
        monkeypatch.setattr(budget, "measure_flops", lambda: flops)
        monkeypatch.setattr("mmmeta.pipeline.recipe.flag_effects.set_length", lambda *_: None)
        cfg = configured(None, data=data, backbone=DINO, minutes=1, **flags)
        return cfg.custom_hooks[0].get("cache", False), cfg.val_dataloader.dataset.pipeline[1].scale[0]

    (is_cached, smaller), (also_cached, larger) = planned(1e9), planned(4e9)
    assert is_cached and also_cached and smaller < larger
    assert not planned(1e7)[0] and not planned(augment=("scale",))[0]
    monkeypatch.setattr("mmmeta.auto.cached_input.MOST_BYTES", 1e5)
    assert not planned()[0]


def test_it_trains_in_tiles_and_in_a_shipped_config():
    done = train("detection", tile=64, size=64, iters=2)
    assert mmmeta.load(done.work_dir).predict("data/images/val/0.png", score_threshold=0) is not None
    assert (
        quick_train(
            "mask_rcnn_poolformer_s12", write_coco(Path("coco")), "--backbone", DINO, "--work-dir", "paper"
        )
        == 0
    )
    assert Config.fromfile("paper/config.py").model.neck.in_channels == list(CHANNELS)
