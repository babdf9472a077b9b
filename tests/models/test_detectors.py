"""The batched losses against mmdet's own heads."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.models.task_modules import AssignResult, MaxIoUAssigner, RandomSampler
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from support import configured, toy_model, toy_twins, written_recipe

from mmmeta.benchmark.counts import outside_the_backbone
from mmmeta.benchmark.generated import generated_batch
from mmmeta.benchmark.measure import peak_bytes
from mmmeta.models.accelerated import two_stage
from mmmeta.models.accelerated.boxes import Objects
from mmmeta.ops import assigning

RETINANET, MASK_RCNN = "retinanet_poolformer_s12", "mask_rcnn_poolformer_s12"
# With room for every candidate, sampling draws nothing.
ALL_SAMPLED = {
    "model.train_cfg.rpn.sampler.num": 10**6,
    "model.train_cfg.rcnn.sampler.num": 2000,
    "model.train_cfg.rpn_proposal.nms_pre": 200,
    "model.train_cfg.rpn_proposal.max_per_img": 150,
}
SMOOTH = dict(type="SmoothL1Loss", beta=0.11, loss_weight=0.5)
VARIANTS = {
    "retinanet": (RETINANET, {}),
    "retinanet, GIoU": (
        RETINANET,
        {
            "model.bbox_head.reg_decoded_bbox": True,
            "model.bbox_head.loss_bbox": dict(type="GIoULoss", loss_weight=2.0),
        },
    ),
    "retinanet, other numbers": (
        RETINANET,
        {
            "model.bbox_head.loss_bbox": SMOOTH,
            "model.bbox_head.loss_cls": dict(gamma=1.5, alpha=0.4, loss_weight=3.0),
            "model.bbox_head.bbox_coder": dict(
                target_means=[0.1, 0, -0.2, 0], target_stds=[0.1, 0.2, 0.3, 0.4]
            ),
            "model.train_cfg.assigner.min_pos_iou": 0.3,
        },
    ),
    "mask_rcnn": (MASK_RCNN, ALL_SAMPLED),
    "mask_rcnn, polygons and no classes": (
        MASK_RCNN,
        {
            **ALL_SAMPLED,
            "train_dataloader.dataset.pipeline.1.poly2mask": False,
            "model.roi_head.bbox_head": dict(reg_class_agnostic=True, loss_bbox=SMOOTH),
            "model.roi_head.mask_head.class_agnostic": True,
            "model.train_cfg.rcnn.assigner": dict(match_low_quality=False, pos_iou_thr=0.3, neg_iou_thr=0.2),
            "model.train_cfg.rcnn.sampler.add_gt_as_proposals": False,
            "model.train_cfg.rpn_proposal.min_bbox_size": 12,
        },
    ),
    "faster_rcnn": (
        MASK_RCNN,
        {
            **ALL_SAMPLED,
            "model.type": "FasterRCNN",
            "model.roi_head.mask_head": None,
            "model.roi_head.mask_roi_extractor": None,
        },
    ),
}


def losses_and_gradients(model, batch):
    total, terms = model.parse_losses(model(**model.data_preprocessor(deepcopy(batch), True), mode="loss"))
    names, weights = zip(*model.named_parameters(), strict=True)
    return dict(terms), dict(zip(names, torch.autograd.grad(total, weights), strict=True))


def has_fast_loss(model):
    return getattr(model, "bbox_head", model).has_fast_loss


def assert_equals_mmdet(cfg, device, batches):
    ours, stock = (model.to(device) for model in toy_twins(cfg))
    assert has_fast_loss(ours) and type(stock).__module__.startswith("mmdet.")
    for batch in batches:
        (losses, gradients), wanted = losses_and_gradients(ours, batch), losses_and_gradients(stock, batch)
        torch.testing.assert_close(losses, wanted[0], rtol=2e-5, atol=1e-6)
        for name, gradient in wanted[1].items():
            assert (gradients[name] - gradient).norm() <= 5e-4 * gradient.norm() + 1e-7, name


def loaded(cfg, indices):
    cfg.train_dataloader.update(num_workers=0, persistent_workers=False)
    loader = Runner.build_dataloader(cfg.train_dataloader, seed=0)
    np.random.seed(0)
    return [
        loader.collate_fn([loader.dataset[index] for index in batch]) for batch in indices(loader.dataset)
    ]


@pytest.mark.parametrize("variant", VARIANTS)
def test_losses_and_gradients_on_coco(variant, shared, device, scope):
    def hard_cases(dataset):
        flags = [
            [item["ignore_flag"] for item in dataset.get_data_info(i)["instances"]]
            for i in range(len(dataset))
        ]
        crowds, empty = [i for i, own in enumerate(flags) if any(own)], flags.index([])
        return [[empty, *crowds[:2], 0], [1, 2, 3, crowds[2]], [empty]]

    name, options = VARIANTS[variant]
    cfg, _ = written_recipe(name, data=shared / "data/coco", size=160, weights="none")
    cfg.merge_from_dict({**options, "train_dataloader.dataset.filter_cfg": None})
    scope("mmdet")
    assert_equals_mmdet(cfg, device, loaded(cfg, hard_cases))


@pytest.mark.parametrize("variant", ["retinanet", "mask_rcnn"])
def test_losses_and_gradients_with_an_object_labelled_twice(variant, device, scope):
    name, options = VARIANTS[variant]
    cfg = configured(name)
    cfg.merge_from_dict(options)
    scope("mmdet")
    batch = generated_batch(cfg, 128, 2)
    objects = batch["data_samples"][1].gt_instances
    objects.bboxes[3], objects.labels = objects.bboxes[1], torch.arange(7)
    objects.masks.masks[3, ::2] = 0
    batch["inputs"][0] = batch["inputs"][0][:, :60, :70]  # so that some anchors lie in the padding
    assert_equals_mmdet(cfg, device, [batch])


def grid_boxes(most):
    """Few distinct corners, so that overlaps often tie, and some boxes touch nothing."""
    box = st.tuples(*[st.integers(0, 4)] * 2, *[st.integers(1, 3)] * 2)
    return st.lists(box, max_size=most).map(
        lambda boxes: torch.tensor([(x, y, x + w, y + h) for x, y, w, h in boxes]).view(-1, 4) * 0.7
    )


@settings(max_examples=150)
@given(
    st.lists(grid_boxes(5), min_size=1, max_size=3),
    grid_boxes(12).filter(len),
    st.sampled_from(
        [(0.5, 0.4, 0.0, True), (0.7, 0.3, 0.3, True), (0.5, 0.5, 0.5, False), (0.2, 0.4, 0.1, True)]
    ),
    st.sampled_from([1, 2**23]),
    st.booleans(),
)
def test_assignment_is_mmdets(objects, priors, limits, table, own_priors):
    assigner = MaxIoUAssigner(
        *limits[:3], match_low_quality=limits[3], iou_calculator=dict(type="mmdet.BboxOverlaps2D")
    )
    instances = [InstanceData(bboxes=boxes, labels=torch.zeros(len(boxes)).long()) for boxes in objects]
    valid, start = torch.rand(len(objects), len(priors)) < 0.8, 0
    each = torch.stack([priors + index * own_priors for index in range(len(objects))])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assigning, "_TABLE_ELEMENTS", table)
        found = Objects(instances).assign(assigner, each if own_priors else priors, valid)
    for row, truth, boxes, live in zip(found, instances, each, valid, strict=True):
        wanted = assigner.assign(InstanceData(priors=boxes[live]), truth).gt_inds
        assert torch.equal(row[live], torch.where(wanted > 0, wanted + start, wanted) - 1)
        assert torch.all(row[~live] == assigning.IGNORED)
        start += len(truth)


@pytest.mark.parametrize(("positives", "negatives"), [(9, 20), (2, 20), (9, 3), (0, 12)])
def test_sampling_has_mmdets_distribution(positives, negatives):
    """How often each prior is drawn, and each two together."""
    assigned = torch.tensor([0] * positives + [assigning.IGNORED] * 2 + [assigning.BACKGROUND] * negatives)
    draws, priors = 1500, InstanceData(priors=torch.zeros(len(assigned), 4))
    ours, theirs = torch.zeros(2, draws, len(assigned))
    for picked in assigning.sample(assigned.expand(draws, -1), 10, 4):
        ours.scatter_add_(1, picked.positions, picked.real.float())
    sampler = RandomSampler(10, 0.4, add_gt_as_proposals=False)
    truth = InstanceData(bboxes=torch.ones(1, 4), labels=torch.zeros(1).long())
    for row in theirs:
        drawn = sampler.sample(AssignResult(1, assigned + 1, None, assigned), priors, truth)
        row[torch.cat([drawn.pos_inds, drawn.neg_inds])] = 1
    assert torch.equal(ours.sum(1), theirs.sum(1))
    assert (ours.T @ ours - theirs.T @ theirs).abs().max() / draws < 0.08


def test_memory_does_not_grow_with_the_objects():
    corners = torch.rand(2000, 2) * 1000
    objects, priors = torch.cat([corners, corners + 30], 1), torch.rand(50_000, 4).cumsum(1) * 300
    valid, limits = torch.ones(2, 50_000, dtype=torch.bool), assigning.Thresholds(0.5, 0.4, 0)

    def peak(count):
        images = torch.arange(2).repeat_interleave(count // 2)
        return peak_bytes(
            lambda: assigning.assign(priors, valid, objects[:count], images, limits), valid.device
        )

    assert peak(2000) < 1.02 * peak(400) < 300e6


def test_operations_and_waits_outside_the_backbone(scope):
    scope("mmdet")

    def counted(name, batch_size):
        cfg = configured(name)
        model = toy_model(cfg, slim=False, fast=True)
        return outside_the_backbone(model, generated_batch(cfg, 64, batch_size))

    small, large = counted(RETINANET, 2), counted(RETINANET, 16)
    assert large.launches.total() <= min(700, 1.15 * small.launches.total()) and large.waits == 0
    assert counted(MASK_RCNN, 4).waits <= 4 + 10  # NMS in each image, and choosing RoIs and their levels


def test_retinanets_loss_runs_on_a_device_that_holds_no_values(scope):
    """A tensor left on the CPU, or a value read, fails there."""
    scope("mmdet")
    cfg = configured(RETINANET)
    model = toy_model(cfg, fast=True).to("meta")
    terms, gradients = losses_and_gradients(model, generated_batch(cfg, 64, 2))
    assert all(item.is_meta for item in (*terms.values(), *gradients.values()))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (RETINANET, {"model.train_cfg.assigner.ignore_iof_thr": 0.5}),
        (RETINANET, {"model.train_cfg.assigner.gt_max_assign_all": False}),
        (RETINANET, {"model.train_cfg.allowed_border": 0}),
        (RETINANET, {"model.bbox_head.loss_bbox.type": "BalancedL1Loss"}),
        (MASK_RCNN, {"model.train_cfg.rcnn.sampler.type": "OHEMSampler"}),
        (MASK_RCNN, {"model.train_cfg.rpn_proposal.nms.type": "soft_nms"}),
        (MASK_RCNN, {"model.roi_head.bbox_head.loss_cls.class_weight": [2.0] * 81}),
    ],
)
def test_a_setting_that_is_not_covered_keeps_mmdets_code(name, options, scope):
    scope("mmdet")
    cfg = configured(name)
    cfg.merge_from_dict(options | (ALL_SAMPLED if name == MASK_RCNN else {}))
    ours, stock = toy_twins(cfg)
    assert not has_fast_loss(ours)
    batch, results = generated_batch(cfg, 64, 1), []
    for model in (ours, stock):
        torch.manual_seed(0)
        results.append(losses_and_gradients(model, batch)[0])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", [RETINANET, MASK_RCNN])
def test_a_label_beyond_the_classes_is_no_silent_background(name, scope):
    scope("mmdet")
    cfg = configured(name)
    model, batch = toy_model(cfg, fast=True), generated_batch(cfg, 64, 1)
    batch["data_samples"][0].gt_instances.labels[0] = 80
    with pytest.raises(RuntimeError, match="outside the model's 80 classes"):
        losses_and_gradients(model, batch)


@pytest.mark.parametrize("largest", [20, 600])
def test_rois_are_pooled_from_mmdets_levels(largest, scope):
    """With small RoIs alone, the coarse levels still get a gradient, which DDP waits for."""
    scope("mmdet")
    ours, stock = (
        model.roi_head.bbox_roi_extractor for model in toy_twins(configured("mask_rcnn_poolformer_s12"))
    )
    levels = [torch.randn(2, 32, 160 >> level, 192 >> level, requires_grad=True) for level in range(4)]
    corners = torch.rand(40, 2) * 300
    rois = torch.cat([torch.randint(2, (40, 1)), corners, corners + torch.rand(40, 2) * largest], 1)
    results = []
    for extractor in (ours, stock):
        pooled = extractor(levels, rois)
        results.append((pooled, torch.autograd.grad(pooled.square().sum(), levels)))
    assert type(ours) is not type(stock)
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("aligned", [True, False])
def test_only_our_pooling_gets_channels_last_features(aligned, scope):
    scope("mmdet")
    cfg = configured("mask_rcnn_poolformer_s12")
    cfg.model.roi_head.mask_roi_extractor.roi_layer.aligned = aligned
    (level,) = two_stage._for_pooling(toy_twins(cfg)[0].roi_head, [torch.zeros(1, 32, 8, 8)])
    assert level.is_contiguous() != aligned
