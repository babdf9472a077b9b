"""Whole models with our convolutions, against the frameworks' own."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.registry import DefaultScope
from support import always_winograd, configured, stop_at, toy_train, toy_twins, weights_in

import mmmeta
from mmmeta.benchmark.candidates import set_threshold
from mmmeta.benchmark.generated import generated_batch
from mmmeta.benchmark.measure import macs
from mmmeta.engine.runner import speed_up_layers
from mmmeta.models.accelerated import own_masks
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.ops import sparse_convolution, winograd

RETINANET, MASK_RCNN, FPN = (f"{head}_poolformer_s12" for head in ("retinanet", "mask_rcnn", "fpn"))


def twins(name, **options):
    """With weights large enough for the scores to differ."""
    cfg = configured(name)
    cfg.merge_from_dict(options)
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        ours, stock = toy_twins(cfg)
    for layer in stock.modules():
        if isinstance(layer, torch.nn.Conv2d) and layer.kernel_size == (3, 3):
            torch.nn.init.kaiming_normal_(layer.weight)
    ours.load_state_dict(stock.state_dict())
    speed_up_layers(ours)
    return cfg, ours, stock


@pytest.fixture(scope="module")
def retinanets():
    return twins(RETINANET, **{"model.bbox_head.num_classes": 3})


def predict(model, batch):
    with torch.no_grad():
        return model.eval().test_step(deepcopy(batch))


@pytest.fixture
def calls(monkeypatch):
    """The name of each of our convolutions that ran."""
    names = []
    for owner, name in ((winograd._Convolve, "apply"), (sparse_convolution, "convolve_rows")):
        run = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, run=run, name=name: names.append(name) or run(*given))
    return names


@settings(max_examples=15)
@given(st.sampled_from([0, 0.03, 0.1, 0.2, 1]), st.sampled_from([-1, 3, 1000]), st.integers(64, 200))
def test_retinanet_finds_the_same_objects(retinanets, threshold, limit, size):
    cfg, ours, stock = retinanets
    for model in (ours, stock):
        set_threshold(model, threshold)
        model.bbox_head.test_cfg.update(nms_pre=limit, max_per_img=20)
    batch = generated_batch(cfg, size, 2)
    with always_winograd():
        for found, wanted in zip(predict(ours, batch), predict(stock, batch), strict=True):
            torch.testing.assert_close(
                found.pred_instances.to_dict(), wanted.pred_instances.to_dict(), rtol=1e-4, atol=1e-3
            )
            assert len(wanted.pred_instances) or threshold > 0.03


@settings(max_examples=15)
@given(st.lists(st.integers(0, 7), min_size=1, max_size=2), st.integers(64, 260), st.booleans())
def test_retinanet_has_the_same_losses_and_gradients(retinanets, objects, size, at_the_border):
    cfg, *models = retinanets
    batch = generated_batch(cfg, size, len(objects))
    for sample, count in zip(batch["data_samples"], objects, strict=True):
        sample.gt_instances = sample.gt_instances[torch.arange(count)]
        if at_the_border:
            sample.gt_instances.bboxes[:, :2] = 0
    results = []
    for model in models:
        data = model.data_preprocessor(deepcopy(batch), True)
        head = deepcopy(model.bbox_head).double()  # where no rounding tips a ReLU
        features = [x.detach().double().requires_grad_() for x in models[1].extract_feat(data["inputs"])]
        with always_winograd():
            total, losses = model.parse_losses(head.loss(features, data["data_samples"]))
            results.append([*losses.values(), *torch.autograd.grad(total, [*features, *head.parameters()])])
    for found, wanted in zip(*results, strict=True):
        assert (found - wanted).norm() <= 1e-5 * wanted.norm() + 1e-9


def test_hooks_and_counters_see_the_plain_modules(calls):
    cfg, ours, stock = twins(RETINANET, **{"model.test_cfg.nms_pre": 1})
    batch = generated_batch(cfg, 128, 1)
    features = stock.extract_feat(batch["inputs"][0][None].float())
    with always_winograd():
        assert macs(lambda: ours.bbox_head(features)) == macs(lambda: stock.bbox_head(features)) and not calls
        predict(ours, batch)
        assert set(calls) == {"apply", "convolve_rows"}
        seen = []
        for model in (ours, stock):
            model.bbox_head.reg_convs[0].conv.register_forward_hook(
                lambda *given: seen.append(given[2].clone())
            )
            predict(model, batch)
    torch.testing.assert_close(seen[:5], seen[5:], rtol=1e-4, atol=1e-4)


def test_a_changed_weight_counts_at_once():
    cfg, ours, stock = twins(FPN)
    batch = generated_batch(cfg, 64, 1)
    with always_winograd():
        before = predict(ours, batch)[0].seg_logits.data
        for model in (ours, stock):
            model.neck.fpn_convs[0].conv.weight.data.neg_()
        found, wanted = (predict(model, batch)[0].seg_logits.data for model in (ours, stock))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)
    assert (
        not torch.allclose(before, found, atol=1e-2) and ours.state_dict().keys() == stock.state_dict().keys()
    )


def test_mask_rcnn_predicts_only_the_masks_that_it_uses(monkeypatch):
    cfg, ours, stock = twins(MASK_RCNN)
    batch = generated_batch(cfg, 96, 2)
    heads = []
    own_logits = own_masks._own_logits
    monkeypatch.setattr(own_masks, "_own_logits", lambda *given: heads.append(given[0]) or own_logits(*given))
    with lean_outputs(ours), lean_outputs(stock):
        stock.roi_head.mask_head.register_forward_hook(lambda *_: None)  # which keeps all the classes
        for found, wanted in zip(predict(ours, batch), predict(stock, batch), strict=True):
            masks = [sample.pred_instances.masks.whole() for sample in (found, wanted)]
            assert masks[1].any() and (masks[0] != masks[1]).mean() < 1e-4
    assert heads == [ours.roi_head.mask_head]


@pytest.mark.parametrize("config", [RETINANET, MASK_RCNN])
def test_runs_take_them_resume_exactly_and_fused_false_does_not(config, coco, calls, monkeypatch):
    with always_winograd():
        assert toy_train(config, coco, "--work-dir", "plain", options=["model.backbone.fused=False"]) == 0
        mmmeta.load("plain").predict(coco / "val2017/1.jpg")
        assert not calls
        assert toy_train(config, coco, "--iters", 3, "--work-dir", "whole") == 0
        with monkeypatch.context() as patch:
            stop_at(patch, 1)
            assert toy_train(config, coco, "--iters", 3) != 0
        assert toy_train(config, coco, "--iters", 3, "--resume") == 0
        torch.testing.assert_close(
            weights_in("run/iter_3.pth"), weights_in("whole/iter_3.pth"), rtol=0, atol=0
        )
        calls.clear()
        mmmeta.load("run").predict(coco / "val2017/1.jpg")
        assert "apply" in calls
