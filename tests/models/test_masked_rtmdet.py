"""The one-stage instance model, against plain forms of its loss and its masks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from support import TOY
from torchvision.ops import box_iou

from mmmeta.config.files.reading import find_config, read_config
from mmmeta.models.accelerated.boxes import Objects
from mmmeta.models.accelerated.lean_outputs import lean_outputs
from mmmeta.models.heads.box_voting import voted
from mmmeta.models.heads.prototype_mask_head import PrototypeMaskHead


@pytest.fixture
def model(scope):
    scope("mmdet")
    cfg = read_config(find_config("mmmeta::instance_segmentation")).model
    cfg.backbone.update(init_cfg=None, layer_scale=0.1, **TOY)
    cfg.neck.in_channels = TOY["widths"][1:]
    cfg.mask_head.fine_channels = TOY["widths"][0]
    cfg.bbox_head.num_classes = 3
    cfg.test_cfg.update(score_thr=0.0, nms_pre=20, max_per_img=30)
    built = MODELS.build(cfg)
    built.init_weights()
    return built


def test_its_boxes_are_those_of_the_box_head_and_lean_masks_are_the_same(model, monkeypatch):
    monkeypatch.setattr(model.mask_head, "certainty", lambda *_: 1.0)
    images = torch.randn(2, 3, 64, 96)

    def samples():
        shapes = dict(img_shape=(60, 90), ori_shape=(120, 135), scale_factor=(2 / 3, 0.5))
        return [DetDataSample(metainfo=shapes) for _ in images]

    with torch.no_grad():
        model.extract_feat(images)
        ours = model.eval().predict(images, samples())
        theirs = model.bbox_head.predict(model.extract_feat(images)[1:], samples(), rescale=True)
        with lean_outputs(model):
            lean = model.predict(images, samples())
    for sample, wanted, lean_sample in zip(ours, theirs, lean, strict=True):
        instances = sample.pred_instances
        assert len(instances) == 30 and instances.masks.shape == (30, 120, 135) and instances.masks.any()
        for key in ("bboxes", "scores", "labels"):
            torch.testing.assert_close(instances[key], wanted[key])
        assert np.array_equal(lean_sample.pred_instances.masks.whole(), instances.masks)


@given(st.integers(0, 10_000), st.sampled_from([0.5, 1.0, 2.0]))
def test_masks_are_the_enlarged_weighted_sums_inside_their_boxes(seed, scale):
    torch.manual_seed(seed)
    head = PrototypeMaskHead(8, 8, prototypes=4, margin=0.0)
    height, width = round(32 / scale), round(48 / scale)
    prototypes, coefficients = torch.randn(4, 8, 12), torch.randn(6, 4)
    corners = (torch.rand(6, 2, 2) * 1.4 - 0.2).sort(1).values * torch.tensor([width, height])
    boxes = corners.flatten(1)
    masks = head.predict_masks(prototypes, coefficients, boxes, np.full(2, scale), (height, width)).whole()

    sums = torch.einsum("nk,khw->nhw", coefficients, prototypes)
    logits = F.interpolate(sums[None], (height, width), mode="bilinear")[0]
    x, y = torch.arange(width) + 0.5, torch.arange(height)[:, None] + 0.5
    left, top, right, bottom = boxes.T[..., None, None]
    wanted = (logits > 0) & (left <= x) & (x < right) & (top <= y) & (y < bottom)
    assert (masks == wanted.numpy())[logits.abs() > 1e-4].all()


def test_a_vague_mask_lowers_the_score_and_a_crisp_one_does_not():
    head = PrototypeMaskHead(8, 8, prototypes=1)
    prototypes = torch.zeros(2, 1, 16, 16)
    prototypes[1] = -100
    prototypes[1, 0, 4:12, 4:12] = 100
    rois = torch.tensor([[0.0, 16, 16, 48, 48], [1, 16, 16, 48, 48]])
    assert head.certainty(prototypes, torch.ones(2, 1), rois).tolist() == pytest.approx([0.5, 1], abs=0.01)


@given(st.integers(0, 10_000))
def test_votes_give_the_weighted_mean_of_the_overlapping_boxes(seed):
    torch.manual_seed(seed)
    boxes = torch.tensor([10.0, 10, 40, 40]) + 18 * (torch.rand(12, 4) - 0.5)
    scores = torch.rand(3, 12) + 0.01
    for index, result in enumerate(voted(boxes[:3], boxes.T[None], scores, 0.5)):
        overlaps = box_iou(boxes[index, None], boxes)[0]
        voters = overlaps > 0.5
        weights = scores[index, voters] * (overlaps[voters] - 0.5)
        assert result.numpy() == pytest.approx(np.average(boxes[voters], 0, weights), abs=0.01)


def test_the_batched_loss_is_the_mean_over_each_objects_own_cells():
    head = PrototypeMaskHead(8, 8, prototypes=4, mask_size=16, cells=2, margin=0.0)
    prototypes, coefficients = torch.randn(3, 4, 8, 8), torch.randn(3, 4, 2, 2)
    corners = [[(0, 0), (16, 9)], [], [(7, 16)]]  # of boxes of 16 pixels, so that each point is a pixel
    instances = [
        InstanceData(
            bboxes=torch.tensor([(x, y, x + 16, y + 16) for x, y in own]).float().reshape(-1, 4),
            labels=torch.zeros(len(own), dtype=torch.long),
            masks=BitmapMasks(torch.randint(2, (len(own), 32, 32)).byte().numpy(), 32, 32),
        )
        for own in corners
    ]
    places = torch.tensor([[0, 1, 2], [3, 2, 1], [9, 8, 10]])
    chosen = torch.tensor([[1, 1, 1], [0, 1, 0], [1, 0, 1]]).bool()
    masks = [item.masks for item in instances]
    loss = head.loss_by_feat(prototypes, [coefficients], Objects(instances), places, chosen, masks)

    plain = []
    enlarged = F.interpolate(prototypes, scale_factor=4.0, mode="bilinear")
    for image, number, cell in ((0, 0, 0), (0, 0, 1), (0, 1, 2), (2, 0, 1)):
        x, y = corners[image][number]
        logits = torch.einsum("k,khw->hw", coefficients[image].flatten(1)[:, cell], enlarged[image])
        truth = torch.from_numpy(masks[image].masks[number]).float()
        plain.append(
            F.binary_cross_entropy_with_logits(logits[y : y + 16, x : x + 16], truth[y : y + 16, x : x + 16])
        )
    torch.testing.assert_close(loss, head.loss_weight * torch.stack(plain).mean())


def test_a_batch_with_no_objects_reaches_every_weight(model):
    nothing = InstanceData(
        bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long), masks=BitmapMasks([], 64, 64)
    )
    losses = model.loss(torch.randn(2, 3, 64, 64), [DetDataSample(gt_instances=nothing)] * 2)
    sum(losses.values()).backward()  # several processes would wait for a missing gradient
    assert losses["loss_mask"] == 0
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())
