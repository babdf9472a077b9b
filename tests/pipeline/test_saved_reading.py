"""What a run has read of its data is saved, and holds for all that comes after."""

import json
import shutil
from pathlib import Path

import arrows
import cv2
import exports
import numpy as np
import pytest
from PIL import Image
from scenes import save, scene, write_classes
from support import ALONE, write_ade, write_class_folders, written_recipe

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files import stored
from mmmeta.pipeline import testing
from mmmeta.utils.nodes import type_of, walk

BRIEF = dict(weights="none", size=32, seed=0, iters=1, cfg_options=ALONE)


@pytest.fixture
def truths(monkeypatch):
    """The labels that each evaluation gave its model's results to compare with, by the image's name."""
    from mmengine.evaluator import Evaluator

    seen = []
    process = Evaluator.process

    def record(self, data_samples, data_batch=None):
        for sample in data_samples:
            fields = sample.to_dict()
            labels = {key: repr(value) for key, value in fields.items() if key.startswith("gt_")}
            seen.append((Path(sample.img_path).name, tuple(sample.ori_shape), labels))
        process(self, data_samples, data_batch)

    monkeypatch.setattr(Evaluator, "process", record)
    return seen


@pytest.fixture
def configs(monkeypatch):
    """The config of each test."""
    built = []
    build = testing.build_runner
    monkeypatch.setattr(testing, "build_runner", lambda cfg, *rest: built.append(cfg) or build(cfg, *rest))
    return built


def assert_test_repeats_training(data, truths, **flags):
    """An untrained model scores 0 on any labels, so the images and labels are compared as well."""
    trained = mmmeta.train(data=data, work_dir="run", **BRIEF | flags)
    in_training = sorted(truths, key=repr)
    truths.clear()
    assert mmmeta.evaluate("run").metrics == trained.metrics
    assert sorted(truths, key=repr) == in_training != []


@pytest.mark.parametrize("tool", exports.WRITERS)
def test_a_test_repeats_the_score_of_training_for_objects(tool, truths):
    assert_test_repeats_training(exports.exported(tool), truths)


@pytest.mark.parametrize("has_val", [True, False])
@pytest.mark.parametrize("write", [write_class_folders, lambda root: write_ade(root, "scene")])
def test_a_test_repeats_the_score_of_training_for_classes_and_pixels(write, has_val, truths):
    pytest.importorskip("mmpretrain")
    root = write(Path("set"))
    for folder in [] if has_val else list(root.rglob("val*")):
        shutil.rmtree(folder)
    assert_test_repeats_training(root, truths)


def test_square_photos_are_turned_as_the_other_splits_show(configs):
    turned = Image.Exif()
    turned[0x0112] = 6
    for split, size in (("train", (48, 32)), ("val", (40, 40))):
        images = [
            dict(id=number, file_name=f"{number}.jpg", width=size[0], height=size[1]) for number in range(3)
        ]
        for image in images:
            path = save(
                Path("set", split, image["file_name"]), pixels := scene(image["id"] + size[0], size[::-1])
            )
            Image.fromarray(pixels).save(path, exif=turned)
        objects = [dict(id=number, image_id=number, category_id=1, bbox=[2, 4, 20, 9]) for number in range(3)]
        content = dict(images=images, annotations=objects, categories=[dict(id=1, name="cat")])
        exports.write(Path("set", split, "_annotations.coco.json"), json.dumps(content))
    mmmeta.train(data="set", work_dir="run", **BRIEF)
    shutil.copytree("set", "copy")
    for number, data in enumerate((None, "set", "copy")):
        mmmeta.evaluate("run", data=data, work_dir=f"test{number}")
        assert configs[-1].test_dataloader.dataset.as_stored


def test_a_test_keeps_the_shades_that_validation_lacks(truths):
    for split, shades in (("train", (0, 85, 170, 255)), ("val", (0, 85, 255))):
        for number in range(3):
            labels = np.repeat(np.resize(shades, 8), 8)[None].repeat(64, 0)
            save(Path("set/masks", split, f"{number}.png"), labels)
            save(Path("set/images", split, f"{number}.png"), scene(number + len(shades) * 9))
    exports.write("set/classes.txt", "sky\nroad\ntree\ncar")
    assert_test_repeats_training("set", truths)


def test_a_test_split_chooses_nothing():
    write_classes(Path("set/train"), dict(a=10, b=10))
    write_classes(Path("set/test"), dict(a=3, b=3), first=100)
    _, dataset = written_recipe(data="set", weights="none")
    assert [len(summary.files) for summary in dataset.summaries] == [16, 4]
    assert {path.parts[-3] for summary in dataset.summaries for path in summary.files} == {"train"}


@pytest.mark.parametrize("augment, views", [("none", 0), ("flip", 1)])
def test_tta_mirrors_only_what_was_trained_on_mirror_images(augment, views, coco, configs):
    mmmeta.train(data=coco, task="detection", augment=augment, work_dir="run", **BRIEF)
    assert main(["export", "run", "--out", "model.safetensors"]) == 0
    for number, model in enumerate(("run", "model.safetensors")):
        mmmeta.evaluate(model, data=coco, tta=True, work_dir=f"test{number}")
        cfg = configs[-1]
        flips = [step for step in walk(cfg.test_dataloader) if type_of(step) == "RandomFlip" and step.prob]
        assert len(flips) == views


def test_two_arrows_among_many_classes_are_not_mirrored():
    root = arrows.write_classes(Path("set"), turns=(0, 2), count=20)
    write_classes(root / "train", {f"other{number}": 20 for number in range(40)})
    cfg, _ = written_recipe(data=root, weights="none")
    assert "RandomFlip" not in map(type_of, walk(cfg.train_dataloader))


def test_new_frames_from_fixed_cameras_are_all_scored():
    rng = np.random.default_rng(0)
    for month, camera, frame in np.ndindex(2, 6, 3):
        pixels = scene(camera, (96, 96))
        x, y = map(int, rng.integers(8, 80, 2))
        cv2.rectangle(pixels, (x, y), (x + 6, y + 6), (255, 0, 0), -1)
        path = save(Path(f"month{month}/{camera}_{frame}.png"), pixels)
        path.with_suffix(".txt").write_text(f"0 {(x + 3) / 96} {(y + 3) / 96} 0.07 0.07")
    mmmeta.train(data="month0", work_dir="run", **BRIEF)
    mmmeta.evaluate("run", data="month1")
    assert stored.history_in(Path("run"))[-1]["images"] == 18


def test_other_data_of_the_same_name_is_not_resumed():
    write_classes(Path("apples/data"), dict(good=5, bad=5))
    write_classes(Path("pears/data"), dict(good=5, bad=5), first=100)
    mmmeta.train(data="apples/data", resume=True, **BRIEF)
    saved = Path("work_dirs/data/config.py").read_text()
    with pytest.raises(mmmeta.UserError, match="apples"):
        mmmeta.train(data="pears/data", resume=True, **BRIEF)
    assert Path("work_dirs/data/config.py").read_text() == saved
    shutil.move("apples", "moved")
    assert mmmeta.train(data="moved/data", resume=True, **BRIEF | {"iters": 2}).checkpoint


def test_a_split_that_the_config_does_not_use_is_not_lost():
    write_classes(Path("set/train"), dict(a=3, b=3))
    write_classes(Path("set/val"), dict(a=5, b=5), first=100)
    options = dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))
    _, dataset = written_recipe("cls_poolformer_s12", data="set", weights="none", cfg_options=options)
    assert len(dataset.training_files()) == 6 and not dataset.all_notes()


def test_ade20k_is_not_misread_from_the_folder_above():
    root = write_ade(Path("ade/ADEChallengeData2016"))
    with pytest.raises(mmmeta.UserError, match="ade/ADEChallengeData2016"):
        written_recipe("fpn_poolformer_s12", data="ade", weights="none")
    assert len(written_recipe("fpn_poolformer_s12", data=root, weights="none")[1].classes) == 150
