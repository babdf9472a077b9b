"""The plan, from numbers alone."""

from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmmeta import UserError
from mmmeta.auto.budget import Budget
from mmmeta.auto.plan import choose_plan
from mmmeta.auto.planning import rules_in
from mmmeta.auto.rules import StartingModel
from mmmeta.auto.statistics import DataStatistics, Flips, ObjectSizes
from mmmeta.config.files.reading import read_file
from mmmeta.flags import Flags
from mmmeta.models.backbones.variants import SMALL_ARCHS
from mmmeta.tasks import TASKS
from mmmeta.utils.shipped import shipped_file

RULES = {task.name: rules_in(shipped_file(task.name)) for task in TASKS}
SCRATCH = StartingModel(name="poolformer_s12", replaceable=True)
CELLS = DataStatistics(
    100, (900, 100, 0), 3, 640, (1.0, 0.75), ObjectSizes(0.06, 0.068, 0.15, 0.33, 0.4), Flips(has_a_top=False)
)


def plan_for(data=CELLS, task="detection", start=SCRATCH, flags=None, **budget):
    return choose_plan(data, Budget(**budget), RULES[task], start, flags or Flags())[0]


def test_small_objects_get_24_pixels_and_the_levels_that_cover_them():
    plan = plan_for()
    assert (plan.size, plan.crop, plan.tile) == (352, (352, 256), None)
    assert (plan.strides, plan.out_indices, plan.channels) == ((8, 16, 32), (1, 2, 3), [64, 128, 192])
    assert (plan.batch_size, plan.iters, plan.augment) == (4, 3000, ("flip", "mosaic", "scale", "vflip"))
    assert plan.class_weights == [0.75, 2.24, 4]


def test_objects_that_would_vanish_get_tiles_unless_a_size_is_given():
    headers = replace(CELLS, side=6000, objects=ObjectSizes(0.002, 0.003, 0.005, 0.01, 0.02))
    assert (plan_for(headers).tile, plan_for(headers).size) == (320, 320)
    assert plan_for(headers, flags=Flags(size=800)).tile is None


def test_a_gpu_gets_larger_images_batches_and_models():
    streets = DataStatistics(5000, side=1024)
    cpu, gpu = (plan_for(streets, "semantic_segmentation", on_gpu=on_gpu) for on_gpu in (False, True))
    assert (cpu.size, cpu.crop, cpu.batch_size, cpu.backbone) == (256, (192, 192), 8, "metaformer_dw_femto")
    assert (gpu.size, gpu.crop, gpu.batch_size, gpu.backbone) == (640, (480, 480), 16, "metaformer_dw_nano")


@pytest.mark.parametrize(
    ("gigabytes", "has_bfloat16", "size", "batch_size"),
    [
        (80, True, 1024, 16),
        (15, True, 1024, 8),
        (15, False, 1024, 4),
        (7, True, 1024, 4),
        (3.5, False, 576, 4),
    ],
)
def test_batch_and_then_size_follow_a_gpus_free_memory(gigabytes, has_bfloat16, size, batch_size):
    crowds = replace(CELLS, images=5000, side=1400, shape=(1.0, 1.0), objects=ObjectSizes(*[0.02] * 5))
    card = dict(on_gpu=True, memory=gigabytes * 1e9, has_bfloat16=has_bfloat16)
    plan = plan_for(crowds, **card)
    assert (plan.size, plan.batch_size) == (size, batch_size)
    stated = plan_for(crowds, flags=Flags(size=1280, batch_size=32), **card)
    assert (stated.size, stated.batch_size) == (1280, 32)


def test_pretrained_weights_keep_their_backbone_and_their_way_up():
    plan = plan_for(start=StartingModel((2, 4, 8, 16, 32), (64, 64, 128, 256, 512), pretrained=True))
    assert (plan.backbone, plan.out_indices, plan.channels) == (None, (2, 3, 4), [128, 256, 512])
    assert plan.augment == ("flip", "mosaic", "scale")
    with pytest.raises(UserError, match="strides"):
        plan_for(start=StartingModel((16,), (384,)))


PHOTOS = DataStatistics(450, side=512, shape=(1.0, 0.75), objects=ObjectSizes(0.02, 0.022, 0.05, 0.37, 0.8))
IMAGENET = StartingModel(name="poolformer_s12", pretrained=True)


def test_more_time_trains_more_of_a_pretrained_backbone_on_larger_samples():
    minutes, hour, night = (
        plan_for(PHOTOS, start=IMAGENET, minutes=time, flops=7e10) for time in (5, 60, 600)
    )
    assert (minutes.frozen_stages, minutes.held_iters, minutes.reuse, minutes.crop) == (
        4,
        None,
        4,
        (256, 256),
    )
    assert (hour.frozen_stages, hour.reuse, hour.crop) == (
        2,
        4,
        (256, 256),
    ) and 0 < hour.held_iters < hour.iters
    for plan in (night, plan_for(PHOTOS, start=IMAGENET, minutes=1, flops=1e13, on_gpu=True)):
        assert (plan.frozen_stages, plan.reuse, max(plan.crop)) == (-1, 1, plan.size)
        assert plan.held_iters == pytest.approx(plan.iters / 10, abs=1)


def test_epochs_are_passes_over_the_data_so_no_batch_is_reused():
    assert plan_for(PHOTOS, start=IMAGENET, epochs=5).reuse == 1 < plan_for(PHOTOS, start=IMAGENET).reuse


@pytest.mark.parametrize("start", [SCRATCH, replace(IMAGENET, new_bands=True), replace(IMAGENET, small=True)])
def test_a_backbone_that_does_not_know_the_images_never_stands_still(start):
    plan = plan_for(PHOTOS, start=start, minutes=1, flops=7e10)
    assert (plan.frozen_stages, plan.held_iters, plan.reuse) == (-1, 0, 1)


def test_no_mosaic_cuts_up_large_objects_or_moves_one_whose_side_is_its_label():
    portraits = replace(PHOTOS, objects=ObjectSizes(0.05, 0.07, 0.25, 0.8, 0.9))
    lanes = replace(PHOTOS, flips=Flips(has_left_and_right=True))
    for data in (portraits, lanes):
        plan = plan_for(data, minutes=5, flops=7e10)
        assert "mosaic" not in plan.augment and max(plan.crop) == plan.size


def test_the_example_plan_has_every_field_of_a_real_one():
    assert read_file(shipped_file("_base_/plan.py")).plan.keys() == asdict(plan_for()).keys()


@st.composite
def any_data(draw):
    shares = sorted(draw(st.lists(st.floats(1e-4, 1), min_size=5, max_size=5)))
    shape = draw(st.permutations([1.0, draw(st.floats(0.01, 1))]))
    images, side = draw(st.integers(1, 10**6)), draw(st.integers(8, 12_000))
    return DataStatistics(images, side=side, shape=tuple(shape), objects=ObjectSizes(*shares))


@settings(max_examples=300)
@given(any_data(), st.sampled_from(list(RULES)), st.floats(0.01, 1e4), st.booleans(), st.integers(1, 8))
def test_any_plan_can_run_and_more_time_never_gives_a_smaller_model(data, task, minutes, on_gpu, processes):
    short, long = (
        plan_for(data, task, minutes=time, flops=5e10, on_gpu=on_gpu, processes=processes)
        for time in (minutes, 3 * minutes)
    )
    largest = RULES[task].max_size_on_gpu if on_gpu else RULES[task].max_size
    assert 32 <= min(short.crop) <= short.size <= largest + 16
    if RULES[task].whole_images:  # a strip is longer, with about as many pixels
        assert short.crop[0] * short.crop[1] <= 1.6 * largest**2
    else:
        assert max(short.crop) <= short.size
    assert short.size % 32 == short.crop[0] % 32 == short.crop[1] % 32 == 0
    assert short.total_batch_size == short.batch_size * processes and short.batch_size >= 2
    assert short.channels == [SMALL_ARCHS[short.backbone].widths[index] for index in short.out_indices] != []
    # More time goes to a larger input first, and then to a larger model.
    order = list(SMALL_ARCHS)
    assert (short.size, short.crop, order.index(short.backbone)) <= (
        long.size,
        long.crop,
        order.index(long.backbone),
    )
