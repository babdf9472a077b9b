"""Neither augmentation nor preprocessing may change a label."""

from pathlib import Path

import arrows
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import save, scene
from support import ALONE, configured

import mmmeta
from mmmeta.auto.statistics import Flips, measure
from mmmeta.datasets import formats
from mmmeta.datasets.info import Request
from mmmeta.datasets.transforms.random_zoom import RandomZoom
from mmmeta.tasks import task_reading


def flips_of(root):
    name, splits = formats.find_all(root)[0]
    task = task_reading(formats.FORMATS[name].labels)
    return measure(task.data.describe(Request(root, splits[:2])), task, checks_flips=True).flips


@pytest.mark.parametrize("outline", [arrows.ARROW, arrows.TRIANGLE])
@pytest.mark.parametrize(
    "turns, sideways, upright", [((0, 1, 2, 3), True, True), ((1, 3), False, True), ((0, 1), False, False)]
)
def test_mirror_image_classes_are_seen_in_the_pixels(outline, turns, sideways, upright):
    flips = flips_of(arrows.write_classes(Path("set"), turns, 12, outline))
    assert (flips.has_left_and_right, flips.has_up_and_down) == (sideways, upright)


def test_mirror_image_objects_are_seen_too():
    assert flips_of(arrows.write_boxes(Path("set"))).has_left_and_right


@pytest.mark.parametrize("labels", ["boxes", "label maps"])
def test_classes_that_differ_only_by_their_side_are_not_mirrored(labels):
    rng = np.random.default_rng(0)
    for split, number in np.ndindex(2, 12):
        folder = Path("set", ("train", "val")[split])
        pixels = arrows.noise(rng)
        label_map = np.zeros((64, 64), np.uint8)
        lines = ""
        for label, x in enumerate(rng.integers((4, 36), (14, 46))):
            y = rng.integers(4, 44)
            pixels[y : y + 14, x : x + 14] = 255
            label_map[y : y + 14, x : x + 14] = label + 1
            lines += f"{label} {(x + 7) / 64} {(y + 7) / 64} {14 / 64} {14 / 64}\n"
        image = save(folder / f"images/{number}.png", pixels)
        if labels == "boxes":
            image.with_suffix(".txt").write_text(lines)
        else:
            save(folder / f"masks/{number}.png", label_map)
    assert flips_of(Path("set")).has_left_and_right


@pytest.mark.parametrize(
    "name, has_a_top", [("bccd", False), ("colony", False), ("flowers", True), ("aquarium", True)]
)
def test_real_data_keeps_the_flips_that_it_can_take(name, has_a_top, shared):
    assert flips_of(shared / "data" / name) == Flips(False, False, has_a_top)


def test_arrows_are_learnt_by_default():
    data = arrows.write_classes(Path("set"), count=30, outline=1.4 * arrows.ARROW, centred=True)
    assert (
        mmmeta.train(data=data, weights="none", iters=80, seed=0, cfg_options=ALONE).metrics["accuracy/top1"]
        >= 95
    )


def test_the_quick_recipe_drops_a_flip_that_would_change_the_label(coco):
    for data, flips in ((arrows.write_boxes(Path("set")), False), (coco, True)):
        cfg = configured("retinanet_poolformer_s12", data=data, recipe="quick", weights="none")
        assert ("RandomFlip" in str(cfg.train_dataloader)) == flips


def test_a_classifier_sees_the_ends_of_a_long_image():
    for seed in range(48):
        pixels = scene(seed, (32, 96)) // 4
        if seed % 2:
            pixels[8:24, 88:94] = 255
        save(
            Path("set", "train" if seed < 32 else "val", ("good", "flawed")[seed % 2], f"{seed}.png"), pixels
        )
    done = mmmeta.train(data="set", weights="none", iters=40, seed=0, cfg_options=ALONE)
    assert done.metrics["accuracy/top1"] == 100
    assert mmmeta.load(done.work_dir).predict("set/val/flawed/33.png").name == "flawed"


@given(st.integers(0, 10_000), st.sampled_from([(32, 32), (32, 96)]))
def test_the_classifiers_change_of_scale_cuts_off_no_corner(seed, shape):
    image = np.zeros((*shape, 4), np.uint8)
    for band, (rows, columns) in enumerate(
        (a, b) for a in (slice(3), slice(-3, None)) for b in (slice(3), slice(-3, None))
    ):
        image[rows, columns, band] = 255
    np.random.seed(seed)
    zoomed = RandomZoom(0.55)({"img": image})["img"]
    assert zoomed.shape == image.shape and zoomed.max((0, 1)).min() > 200
