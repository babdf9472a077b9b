"""Masks kept in their boxes against mmdet's whole ones."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.datasets import CocoDataset
from mmdet.structures.mask import BitmapMasks
from mmdet.structures.mask.mask_target import mask_target_single
from mmengine.config import ConfigDict
from support import configured

from mmmeta.datasets import coco_dataset
from mmmeta.datasets.transforms.mask_loading import _cut_out
from mmmeta.models.accelerated import boxed_masks as boxed

SIDE = st.integers(1, 70)
STEPS = st.one_of(
    st.tuples(st.just("resize"), st.tuples(SIDE, SIDE)),
    st.tuples(st.just("rescale"), st.tuples(st.integers(70, 200), st.integers(70, 200))),
    st.tuples(st.just("flip"), st.sampled_from(["horizontal", "vertical", "diagonal"])),
    st.tuples(st.just("pad"), st.just((200, 230))),
    st.tuples(st.just("__getitem__"), st.sampled_from([0, slice(None, None, -1), np.array([0, 0]), -1])),
    st.tuples(st.just("crop"), st.sampled_from([np.array([0, 0, 9, 7]), np.array([2, 1, 30, 12])])),
)


def both(height, width, seed):
    """One of them is empty, and one fills the image."""
    rng = np.random.default_rng(seed)
    pixels = (rng.random((4, height, width)) < 0.6).astype(np.uint8)
    for mask, (top, left) in zip(
        pixels[:3], [*rng.integers((height, width), size=(2, 2)), (height, 0)], strict=True
    ):
        mask[:top] = mask[top + 15 :] = mask[:, :left] = mask[:, left + 20 :] = 0
    patches = [_cut_out(np.asfortranarray(mask)) for mask in pixels]
    return boxed.BoxedMasks(patches, height, width), BitmapMasks(pixels, height, width)


@settings(max_examples=150)
@given(SIDE, SIDE, st.integers(0, 99), st.lists(STEPS, max_size=4))
def test_any_chain_of_transforms_gives_the_same_pixels(height, width, seed, steps):
    ours, theirs = both(height, width, seed)
    for name, argument in steps:
        ours, theirs = (getattr(masks, name)(argument) for masks in (ours, theirs))
    ours = pickle.loads(pickle.dumps(ours))
    assert (len(ours), ours.height, ours.width) == (len(theirs), theirs.height, theirs.width)
    assert np.array_equal(ours.cat([ours, theirs]).masks, theirs.cat([theirs, theirs]).masks)


def test_an_edit_in_place_is_not_lost():
    ours, _ = both(9, 9, 0)
    ours.masks[:] = 1
    assert ours.flip().masks.all()


@pytest.mark.parametrize("canvas", [1, 2**25])
@pytest.mark.parametrize("kind", [0, 1], ids=["boxed", "whole"])
def test_targets_are_mmdets(kind, canvas, device, monkeypatch):
    monkeypatch.setattr(boxed, "_CANVAS_PIXELS", canvas)
    masks, owners = both(40, 50, 1), np.array([3, 0, 3, 1, 2, 0])
    corners = torch.rand(6, 2, device=device) * 30 - 5
    boxes = torch.cat([corners, corners + 35], 1)
    found = boxed.mask_targets(masks[kind].flip(), boxes, owners, 14)
    wanted = mask_target_single(boxes, torch.tensor(owners), masks[1].flip(), ConfigDict(mask_size=14))
    assert torch.equal(found.float(), wanted) and 0 < wanted.mean() < 1


def test_the_loader_gives_mmdets_samples_in_a_fraction_of_the_bytes(shared, scope):
    scope("mmdet")
    options = dict(configured("mask_rcnn_poolformer_s12", data=shared / "data/coco").train_dataloader.dataset)
    del options["type"]
    datasets, sizes = (coco_dataset.CocoDataset(**options), CocoDataset(**options)), np.zeros(2)
    for index in range(0, 99, 4):
        ours, theirs = (np.random.seed(index) or dataset[index] for dataset in datasets)
        assert torch.equal(ours["inputs"], theirs["inputs"])
        for key in ("gt_instances", "ignored_instances"):
            found, wanted = (sample["data_samples"].get(key) for sample in (ours, theirs))
            sizes += [len(pickle.dumps(item.masks)) for item in (found, wanted)]
            assert np.array_equal(found.masks.masks, wanted.masks.masks)
            assert torch.equal(found.bboxes.tensor, wanted.bboxes.tensor)
    assert sizes[0] < sizes[1] / 4
