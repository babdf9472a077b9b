"""The split that mmmeta makes, and the caveats on a split of the user's."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import CHANGES, save, scene, slide, write_classes

from mmmeta.cli import main
from mmmeta.datasets.splitting import choosing


def choose_held_out(files, classes, trained=(), preferred=()):
    """By the files' indices."""
    chosen = choosing.choose_held_out(
        files, classes, *[{files[i] for i in some} for some in (trained, preferred)]
    )
    return {index for index, path in enumerate(files) if path in chosen}


def held_out_of(pictures, classes=None, shuffled=True):
    """Return the places of the held-out pictures. Shuffled names say nothing of their order."""
    order = np.random.default_rng(0).permutation(len(pictures)) if shuffled else np.arange(len(pictures))
    files = [save(Path(f"{name:04}.jpg"), pictures[place]) for name, place in enumerate(order)]
    chosen = choose_held_out(files, [classes[place] if classes else ("a",) for place in order])
    return {int(order[place]) for place in chosen}


def inspected(root):
    assert main(["inspect", str(root), "--json", "out.json", "--out", "out.png"]) == 0
    return json.loads(Path("out.json").read_text())


@pytest.mark.parametrize("change", CHANGES)
def test_copies_stay_on_one_side_whatever_their_names(change):
    rng = np.random.default_rng(0)
    held_out = held_out_of([CHANGES[change](scene(seed), rng) for seed in range(25) for _ in range(3)])
    assert list(Counter(place // 3 for place in held_out).values()) == [3] * 5


def test_roboflows_names_join_copies_that_pixels_cannot():
    files = [save(Path(f"IMG_{seed // 3}_jpg.rf.{seed:x}.jpg"), scene(seed)) for seed in range(30)]
    assert list(Counter(place // 3 for place in choose_held_out(files, [()] * 30)).values()) == [3, 3]


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_frames_of_a_clip_stay_on_one_side(shuffled):
    frames = [scene(clip, (64, 128))[:, 2 * time : 2 * time + 64] for clip in range(5) for time in range(20)]
    held_out = held_out_of(frames, shuffled=shuffled)
    assert len(held_out) == 20 and len({place // 20 for place in held_out}) == 1


@pytest.mark.parametrize("background", [scene(0, (96, 96)), np.full((96, 96, 3), 220, np.uint8)])
def test_slides_on_one_background_are_no_copies(background):
    rng = np.random.default_rng(0)
    for number in range(60):
        save(Path("slides", "ab"[number % 2], f"{number:02}.png"), slide(rng, background))
    result = inspected("slides")
    assert result["splits"]["val"]["counts"] == {"a": 6, "b": 6}
    assert "flatters" not in str(result["notes"])


@pytest.mark.parametrize("noise", [0, 2])
def test_one_still_video_can_be_trained_on_and_its_score_is_said_to_flatter(noise):
    rng = np.random.default_rng(0)
    for number in range(30):
        save(Path(f"set/{number}.png"), scene(0) + rng.normal(0, noise, (64, 64, 3)))
        Path(f"set/{number}.txt").write_text("0 0.5 0.5 0.2 0.2")
    result = inspected("set")
    assert 3 <= result["splits"]["val"]["images"] <= 9 and "flatters" in str(result["notes"])


@settings(max_examples=10)
@given(st.lists(st.integers(1, 14), min_size=2, max_size=4))
def test_each_class_is_on_both_sides_where_it_can_be(counts):
    classes = [(str(name),) for name, count in enumerate(counts) for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        files = [save(Path(folder, f"{seed}.png"), scene(seed)) for seed in range(len(classes))]
        held_out = Counter(classes[place][0] for place in choose_held_out(files, classes))
    for name, count in enumerate(counts):
        if count > 1:
            assert 1 <= held_out[str(name)] < count and abs(held_out[str(name)] - count / 5) < 2
        elif max(counts) > 1:
            assert not held_out[str(name)]


def test_few_images_change_sides_when_more_are_added_and_no_trained_one_does():
    files = [save(Path(f"{seed}.png"), scene(seed)) for seed in range(125)]
    before = choose_held_out(files[:100], [("a",)] * 100)
    after = choose_held_out(files, [("a",)] * 125)
    assert len(before) == 20 and len(before ^ {place for place in after if place < 100}) <= 4
    assert {99 - place for place in choose_held_out(files[99::-1], [("a",)] * 100)} == before
    trained = set(range(100)) - before
    assert {
        place for place in choose_held_out(files, [("a",)] * 125, trained, before) if place < 100
    } == before


@pytest.mark.parametrize("change", CHANGES)
def test_near_copies_across_the_users_own_split_are_counted(change):
    write_classes(Path("set/train"), dict(a=15, b=15))
    write_classes(Path("set/val"), dict(a=4, b=4), first=100)
    assert inspected("set")["notes"] == []
    for seed in (1, 2, 3):
        save(Path(f"set/val/a/other{seed}.jpg"), CHANGES[change](scene(seed), np.random.default_rng(seed)))
    (note,) = inspected("set")["notes"]
    assert note.startswith("3 of the 11 val images") and "other1.jpg, other2.jpg, other3.jpg" in note


def test_a_class_with_no_validation_image_is_named():
    write_classes(Path("set/train"), dict(good=6, defect=2))
    write_classes(Path("set/val"), dict(good=3), first=100)
    assert inspected("set")["notes"][0].endswith("val images: defect.")
    shutil.rmtree("set/val")
    assert inspected("set")["splits"]["val"]["counts"] == {"defect": 1, "good": 1}


def test_a_thousand_images_of_which_many_are_the_same():
    """From that size on, search trees find the neighbours."""
    files = [save(Path(f"{place}.png"), scene(max(place // 2, 100), (32, 32))) for place in range(1100)]
    held_out = choose_held_out(files, [()] * 1100)
    assert 200 <= len(held_out) <= 240 and all(place ^ 1 in held_out for place in held_out)
    assert len(held_out & set(range(202))) in (0, 202)
