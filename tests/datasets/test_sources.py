"""Several --data as one data set, and pre-labels among them."""

import json
import shutil
from pathlib import Path

import exports
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import DATASETS
from PIL import Image
from scenes import save, scene, write_classes
from support import ALONE, mentions, write_ade, written_recipe

import mmmeta
from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.config.files.trained import flips_in
from mmmeta.datasets.info import ids_for
from mmmeta.tasks.resizing import longer_side

USUAL = dict(weights="none", size=32, iters=1, augment=["none"], cfg_options=ALONE)


def batch(root, names, seeds, splits=("",)):
    """YOLO boxes, one in each scene. Every batch has the files 0.png, 1.png and so on."""
    for number, seed in enumerate(seeds):
        split = splits[number % len(splits)]
        save(Path(root, "images", split, f"{number}.png"), scene(seed))
        exports.write(
            Path(root, "labels", split, f"{number}.txt"), f"{number // len(splits) % len(names)} .5 .5 .4 .4"
        )
    exports.write(Path(root, "classes.txt"), "\n".join(names))
    return Path(root).absolute()


def files_of(info):
    return {summary.split.name: set(summary.files) for summary in info.summaries}


def read(*data, **flags):
    return written_recipe(data=list(data), **USUAL | flags)


def loaded(cfg, split, scope):
    scope(cfg.default_scope)
    return DATASETS.build(cfg[f"{split}_dataloader"].dataset)


@pytest.mark.parametrize("first, second", [("coco", "voc"), ("ultralytics", "labelme"), ("cvat", "coco")])
def test_formats_may_differ_and_names_repeat(first, second, scope):
    sources = [exports.exported(first, root="a"), exports.exported(second, root="b")]
    cfg, info = read(*sources, task="detection")
    for split in ("train", "val"):
        dataset = loaded(cfg, split, scope)
        found = []
        for item in map(dataset.get_data_info, range(len(dataset))):
            source = Path(item["img_path"]).relative_to(Path.cwd()).parts[0]
            for instance in item["instances"]:
                found.append((source, info.classes[instance["bbox_label"]], *np.round(instance["bbox"])))
        objects = [item for _, in_an_image in exports.SMALL[split] for item in in_an_image]
        wanted = [
            (source, exports.NAMES[label], *exports.corners(outline))
            for source in "ab"
            for label, outline in objects
        ]
        assert sorted(found) == sorted(wanted)


def test_classes_are_joined_by_name_and_a_lacking_one_is_named(capsys):
    first = batch("first", ["cat", "dog"], range(10))
    second = batch("second", ["bird", "cat"], range(10, 16))
    _, info = read(first, second)
    assert info.classes == ("cat", "dog", "bird") and len(set(info.category_ids)) == 3
    assert sum((summary.counts for summary in info.summaries[1:]), info.summaries[0].counts) == dict(
        cat=8, dog=5, bird=3
    )
    notes = info.all_notes()
    assert any(mentions(line, first, "bird") for line in notes) and any(
        mentions(line, second, "dog") for line in notes
    )
    _, chosen = read(first, second, classes=["bird", "dog"])
    assert (chosen.classes, chosen.left_out) == (("bird", "dog"), ("cat",))


@pytest.mark.parametrize(
    "names, facts", [(["Cat"], ["'cat'", "'Cat'"]), (["0", "1"], ["second", "classes.txt"])]
)
def test_names_that_may_be_one_class_are_refused(names, facts):
    with pytest.raises(UserError) as refusal:
        read(batch("first", ["cat"], range(6)), batch("second", names, range(6, 10)))
    assert mentions(str(refusal.value), *facts)


def test_sources_for_two_tasks_are_refused():
    write_classes(Path("folders"), dict(a=4, b=4))
    with pytest.raises(UserError, match=r"detection.*classification"):
        read(batch("boxes", ["cat"], range(6)), "folders")


def test_a_source_of_background_alone_trains():
    first = batch("first", ["cat"], range(10))
    empty = batch("empty", ["cat"], range(10, 14))
    for path in empty.glob("labels/*.txt"):
        path.write_text("")
    (empty / "data.yaml").write_text("train: images\nnames: [cat]")
    assert len(files_of(read(first, empty)[1])["train"]) == 12


def test_own_splits_are_kept_and_a_source_with_none_trains():
    unsplit = batch("unsplit", ["cat"], range(10))
    split = batch("split", ["cat"], range(10, 16), ("train", "val"))
    files = files_of(read(unsplit, split)[1])
    assert files["val"] == set(split.glob("images/val/*")) and len(files["train"]) == 13


def test_the_validation_images_stay_from_round_to_round():
    first = batch("first", ["cat"], range(20))
    mmmeta.train(data=first, work_dir="one", **USUAL)
    held_out = files_of(read(first)[1])["val"]
    second = batch("second", ["cat"], range(20, 60))
    assert files_of(read(first, second)[1])["val"] == held_out
    going_on = dict(weights="one")
    assert files_of(read(second, first, **going_on)[1])["val"] == held_out

    two = mmmeta.train(data=[second, first], work_dir="two", **USUAL | going_on)
    third = batch("third", ["cat"], range(60, 70))
    batch("second", ["cat"], [*range(20, 60), *range(70, 80)])  # which has grown too
    assert files_of(read(third, second, first, weights="two")[1])["val"] == held_out
    batch("first", ["cat"], [*range(20), *range(80, 120)])
    assert files_of(read(first, **going_on)[1])["val"] == held_out
    assert two.earlier_metrics.keys() == two.metrics.keys()


def test_copies_across_sources_are_leaks():
    split = batch("split", ["cat"], range(12), ("train", "val"))
    _, info = read(split, batch("one copy", ["cat"], [1, 20, 21]))
    assert mentions(" ".join(info.remarks.caveats), 1, 6, "1.png")
    with pytest.raises(UserError, match="also training images"):
        read(split, batch("all again", ["cat"], range(12)))


def test_label_maps_keep_the_values_of_their_own_source(scope):
    first = write_ade(Path("first"), "scene")
    (first / "classes.txt").write_text("sky\nroad\ncar\ntree")
    second = Path(shutil.copytree(first, "second"))
    for path in second.glob("annotations/*/*.png"):
        Image.fromarray(3 - np.asarray(Image.open(path))).save(path)
    (second / "classes.txt").write_text("tree\ncar\nroad\nsky")
    cfg, _ = read(first, second, exports.exported("coco"))
    assert cfg.val_dataloader.dataset.metainfo.classes[:5] == ("sky", "road", "car", "tree", "background")
    maps = [sample["data_samples"].gt_sem_seg.data for sample in loaded(cfg, "val", scope)]
    assert len(maps) == 8 and all(one.equal(other) for one, other in zip(maps[:3], maps[3:6], strict=True))
    assert maps[6].unique().tolist() == [4, 7]  # the background, and a sea lion


@pytest.mark.parametrize("task", ["detection", "semantic_segmentation", "classification"])
def test_a_joined_run_tests_as_it_validated_and_resumes(no_config_run, task, finished_in_full):
    run = no_config_run(task)
    data = next(folder for folder in run.parent.iterdir() if folder != run)
    other = Path(shutil.copytree(data, "private/other"))
    for path in [*other.glob("images/*/*"), *other.glob("*/[ab]/*")]:
        Image.open(path).point(lambda value: min(value + 9, 255)).save(path)
    flags = dict(data=[data, other], weights=run, iters=2, work_dir="run", cfg_options=ALONE)
    with finished_in_full():
        done = mmmeta.train(**flags)
    assert "private" not in done.report.read_text() and "other/" in done.report.read_text()
    alone = {"test_dataloader.num_workers": 0}
    for again in (dict(), dict(data=[other, data]), dict(split="val")):
        assert mmmeta.evaluate("run", cfg_options=alone, **again).metrics == pytest.approx(
            done.metrics, abs=0.002
        )
    mmmeta.evaluate("run", data=other, cfg_options=alone)
    images = [entry["images"] for entry in json.loads(Path("run/evaluations.json").read_text())]
    assert images == [2 * images[-1]] * 4 + images[-1:]
    assert mmmeta.train(**flags | dict(resume=True, iters=3)).earlier_metrics == done.earlier_metrics


def test_the_next_round_keeps_the_size_the_flips_and_the_ids():
    first = exports.exported("coco")
    mmmeta.train(data=first, work_dir="one", task="detection", **USUAL | dict(size=96, augment=["vflip"]))
    second = batch("second", ["sea lion", "bird", "cat"], range(6))
    cfg, info = written_recipe(data=[second, first], weights="one")
    assert dict(zip(info.classes, info.category_ids, strict=True)) == {
        "cat": 1,
        "no": 2,
        "sea lion": 3,
        "bird": 4,
    }
    assert (longer_side(cfg), flips_in(cfg.train_dataloader)) == (96, ("vertical",))
    cfg, _ = written_recipe(data=[second, first], weights="one", size=64, augment=["flip"])
    assert (longer_side(cfg), flips_in(cfg.train_dataloader)) == (64, ("horizontal",))


@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.integers(-1, 5)), max_size=3))
def test_every_class_gets_an_id_of_its_own(stated):
    ids = ids_for("abcd", *stated)
    assert len(set(ids)) == 4 and min(ids) >= 0
    first = stated[0] if stated else {}
    for name, number in zip("abcd", ids, strict=True):
        if first.get(name, -1) >= 0 and list(first.values()).count(first[name]) == 1:
            assert number == first[name]


@pytest.mark.parametrize("tools", [("voc", "coco"), ("coco", "coco"), ("ultralytics", "labelme")])
def test_a_folder_of_two_data_sets_asks(tools, capsys):
    for name, tool in zip("ab", tools, strict=True):
        exports.exported(tool, root=f"both/{name}")
    assert main(["train", "--data", "both", "--weights", "none", "--iters", "1"]) == 1
    assert mentions(
        capsys.readouterr().err, "--data", Path("both/a").absolute(), "--data", Path("both/b").absolute()
    )


@pytest.mark.parametrize(
    "task, form", [("detection", "coco"), ("detection", "yolo"), ("instance_segmentation", "yolo")]
)
def test_unchanged_prelabels_are_trained_on_and_never_validated_on(no_config_run, task, form):
    run = no_config_run(task)
    photos = run.parent / ("squares/images/train" if task == "detection" else "data/train2017")
    mmmeta.predict(run, photos, "found", format=form, no_draw=True)
    with pytest.raises(UserError, match="nobody changed"):
        read("found")
    assert mentions(
        " ".join(mmmeta.evaluate(run, data="found", split="train", work_dir="t").caveats), "nobody changed"
    )

    if form == "yolo":
        for number in (1, 2):
            Path(f"found/train/labels/{number}.txt").write_text("0 .1 .1 .6 .1 .6 .6")
    else:
        content = json.loads(Path("found/annotations.json").read_text())
        edited = [image["id"] for image in content["images"] if image["file_name"] in ("1.png", "2.png")]
        for item in content["annotations"]:  # a tool rounds them all
            item["bbox"] = [round(value) + 5 * (item["image_id"] in edited) for value in item["bbox"]]
        Path("found/annotations.json").write_text(json.dumps(content))
    files = files_of(read("found")[1])
    assert files["val"] and {path.stem for path in files["val"]} <= {"1", "2"}
    assert len(files["train"] | files["val"]) == len(list(photos.iterdir()))


def test_predicted_label_maps_are_never_validated_on(no_config_run):
    run = no_config_run("semantic_segmentation")
    shutil.copytree(run.parent / "data/images/training", "batch/images")
    mmmeta.predict(run, "batch/images", "batch/masks", no_draw=True)
    with pytest.raises(UserError, match="nobody changed"):
        read("batch")
    files = files_of(read("batch", run.parent / "data")[1])
    assert (len(files["train"]), len(files["val"])) == (8, 3)


def test_prelabels_have_the_training_datas_category_ids(best):
    mmmeta.predict(best, best.parent / "squares/images/val/0.png", "found", format="coco")
    assert [item["id"] for item in json.loads(Path("found/annotations.json").read_text())["categories"]] == [
        0,
        1,
    ]
