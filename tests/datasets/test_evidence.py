"""A folder is read as its maker meant it, or both readings are named."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import save, scene, write_classes

from mmmeta.cli import main
from mmmeta.datasets.info import OBJECTS, Split
from mmmeta.datasets.object_labels import describe_objects, list_objects
from mmmeta.datasets.split_names import splits_among

ROOT = Path("set")
BOX = "0.5 0.5 0.25 0.25"


def inspect(*flags):
    return main(["inspect", "set", "--json", "out.json", "--out", "out.png", *flags])


def read(*flags):
    assert inspect(*flags) == 0
    result = json.loads(Path("out.json").read_text())
    sizes = {name: split["images"] for name, split in result["splits"].items()}
    return result | {"sizes": sizes, "notes": " ".join(result["notes"])}


def refusal(capsys):
    assert inspect() == 1
    return " ".join(capsys.readouterr().err.split())


def mask(seed, values=(0, 1)):
    pixels = np.full((64, 64), values[0], np.uint8)
    for place, value in enumerate(values[1:]):
        cv2.circle(pixels, (16 + 30 * place, 20 + 2 * seed), 12, value, -1)
    return pixels


def write_pairs(image, label_map, values=(0, 1), seeds=range(10)):
    for seed in seeds:
        save(ROOT / image.format(seed), scene(seed))
        save(ROOT / label_map.format(seed), mask(seed, values))


def write_labelled(folder, seeds, kind="yolo", line=f"0 {BOX}"):
    box = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    shape = dict(label="cat", points=[[9, 9], [30, 30]], shape_type="rectangle")
    for seed in seeds:
        path = save(ROOT / folder / f"{seed}.jpg", scene(seed))
        if kind == "voc":
            path.with_suffix(".xml").write_text(
                f"<annotation><object><name>cat</name>{box}</object></annotation>"
            )
        if kind == "labelme":
            path.with_suffix(".json").write_text(json.dumps(dict(shapes=[shape], imagePath=path.name)))
        if kind == "yolo":
            path.with_suffix(".txt").write_text(line(seed) if callable(line) else line)
    if kind == "coco":
        images = [dict(id=seed, file_name=f"{seed}.jpg") for seed in seeds]
        objects = [dict(image_id=seed, category_id=1, bbox=[9, 9, 21, 21]) for seed in seeds]
        content = dict(images=images, annotations=objects, categories=[dict(id=1, name="cat")])
        (ROOT / folder / "annotations.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    "image, label_map",
    [
        ("img/{}.jpg", "mask/{}.png"),
        ("image/{}.png", "label/{}.png"),
        ("input/{}.jpg", "ground_truth/{}.png"),
        ("Bilder/{}.jpg", "Loesungen/{}.png"),
        ("benign/{}.jpg", "benign/{}.png"),
        ("{:03}_image.png", "{:03}_mask.png"),
        ("images/{:03}_image.png", "masks/{:03}_mask.png"),
        ("a/{}_sat.jpg", "b/{}_roads.tif"),
        ("scene{}/photo.jpg", "scene{}/gt.png"),
    ],
)
def test_files_that_pair_up_are_images_and_label_maps(image, label_map):
    write_pairs(image, label_map)
    result = read()
    assert result["classes"] == ["0", "1"] and result["sizes"] == dict(train=8, val=2)
    assert sum(split["counts"]["1"] for split in result["splits"].values()) == 10 * mask(0).sum()


def test_pairs_keep_their_splits():
    write_pairs("train_img/{}.jpg", "train_gt/{}.png", seeds=range(6))
    write_pairs("test_img/{}.jpg", "test_gt/{}.png", seeds=range(6, 10))
    assert read()["sizes"] == dict(train=5, val=1, test=4)


@pytest.mark.parametrize(
    "names", [("cat", "dog"), ("mask", "no_mask"), ("bus", "car", "train"), ("control", "test")]
)
def test_classes_may_have_any_names_and_number_their_files_alike(names):
    for label, name in enumerate(names):
        for number in range(5):
            save(ROOT / name / f"{number}.png", scene(10 * label + number))
    assert read()["classes"] == sorted(names)


def test_two_classes_of_drawings_are_no_pairs():
    for number in range(5):
        save(ROOT / f"one/{number}.png", mask(number, (0, 255)))
        save(ROOT / f"two/{number}.png", mask(number, (0, 255, 255)).T)
    assert read()["format"] == "class_folders"


SPLIT_NAMES = [
    ("training_set", "test_set"),
    ("seg_train", "seg_test"),
    ("train_data", "dev"),
    ("trainingset", "testset"),
    ("TrainImages", "eval"),
    ("chest_train", "chest_test"),
]


@pytest.mark.parametrize("kind", ["classes", "coco", "yolo", "voc", "labelme"])
@pytest.mark.parametrize("train, val", SPLIT_NAMES)
def test_splits_are_recognised_as_people_write_them(train, val, kind):
    for folder, seeds in ((train, range(6)), (val, range(6, 10))):
        if kind == "classes":
            write_classes(ROOT / folder, dict(cat=len(seeds) // 2, dog=len(seeds) // 2), seeds[0])
        else:
            write_labelled(folder, seeds, kind)
    result = read()
    *of_training, (name, size) = result["sizes"].items()
    assert (name, size) == ("test" if "test" in val.lower() else "val", 4)
    assert sum(size for _, size in of_training) == 6 and not {train, val} & set(result["classes"])


def test_a_rarer_name_takes_the_split_that_is_free():
    assert splits_among(["train", "dev", "eval"]) == dict(train="train", dev="val", eval="test")
    assert splits_among(["train", "train_old", "val", "dev"]) == dict(train="train", val="val")
    assert splits_among(["bullet train", "freight train", "contest", "test tube"]) == {}


@pytest.mark.parametrize("kind", ["yolo", "voc", "labelme"])
def test_a_stored_run_that_merged_two_splits_still_reads_them_merged(kind):
    write_labelled("train_set", range(6), kind)
    write_labelled("test_set", range(6, 10), kind)
    sides = [list_objects(Split("", ROOT, ROOT, side, kind))["images"] for side in ("train", "val")]
    assert list(map(len, sides)) == [8, 2]


@pytest.mark.parametrize("layout", ["{split}/{split}/{name}", "{name}/{split}"])
def test_splits_may_be_wrapped_or_lie_inside_the_classes(layout):
    for seed in range(10):
        folder = layout.format(split="train" if seed < 6 else "test", name="ab"[seed % 2])
        save(ROOT / folder / f"{seed}.png", scene(seed))
    result = read()
    assert result["classes"] == ["a", "b"] and result["sizes"] == dict(train=4, val=2, test=4)


def test_no_folder_of_images_is_left_out_unsaid():
    write_classes(ROOT / "train", dict(cat=3, dog=3))
    write_classes(ROOT / "val", dict(cat=1, dog=1), first=10)
    write_classes(ROOT, dict(later=3), first=20)
    assert "3 in later/" in read()["notes"]


def test_two_readings_are_named_and_a_flag_chooses(capsys):
    write_labelled("", range(10), "yolo")
    write_labelled("", range(10), "labelme")
    message = refusal(capsys)
    assert "--format yolo" in message and "--format labelme" in message
    assert read("--format", "yolo")["classes"] == ["0"] and read("--format", "labelme")["classes"] == ["cat"]


def test_sites_with_the_same_folders_have_two_readings(capsys):
    write_classes(ROOT / "north", dict(cat=3, dog=3))
    write_classes(ROOT / "south", dict(cat=3, dog=3), first=10)
    assert "--format inner_folders" in refusal(capsys)
    assert read("--format", "inner_folders")["classes"] == ["cat", "dog"]
    assert read("--format", "class_folders")["classes"] == ["north", "south"]


@pytest.mark.parametrize(
    "folders, labels",
    [(("day1", "day2"), "{folder}/{seed}.csv"), (("part_1", "part_2"), "all.csv"), (("img", "mask"), "x.md")],
)
def test_folders_are_no_classes_for_want_of_anything_else(folders, labels, capsys):
    for seed in range(10):
        save(ROOT / folders[seed % 2] / f"{seed}.jpg", scene(seed))
        (ROOT / labels.format(folder=folders[seed % 2], seed=seed)).write_text("x,y\n")
    assert "--format class_folders" in refusal(capsys)
    assert read("--format", "class_folders")["classes"] == sorted(folders)


def test_each_list_names_the_labels_beside_it(capsys):
    for split, seeds, names in (("train", range(4), "cat\ndog"), ("val", range(4, 7), "dog\ncat")):
        write_labelled(split, seeds)
        (ROOT / split / "classes.txt").write_text(names)
    splits = read()["splits"]
    assert splits["train"]["counts"] == dict(cat=4, dog=0) and splits["val"]["counts"] == dict(cat=0, dog=3)
    (ROOT / "data.yaml").write_text("names: [cat, dog]")
    assert "different orders" in refusal(capsys)


def test_label_maps_whose_lists_disagree_are_refused(capsys):
    for split, seeds, names in (("train", range(4), "sky\nroad"), ("val", range(4, 7), "road\nsky")):
        write_pairs(split + "/images/{}.jpg", split + "/masks/{}.png", seeds=seeds)
        (ROOT / split / "classes.txt").write_text(names)
    assert "different meanings" in refusal(capsys)


@pytest.mark.parametrize(
    "names",
    [["Class B", "Class C", "Class A"], ["Platform 2", "Gate 0", "Door 1"], ["name", "1 star", "# 2"]],
)
def test_a_yolo_list_is_one_name_a_line_as_written(names):
    write_labelled("", range(10), line=f"1 {BOX}")
    (ROOT / "classes.txt").write_text("\n".join(names))
    result = read()
    assert result["classes"] == names and result["splits"]["train"]["counts"][names[1]] == 8


def test_a_stored_model_still_knows_the_classes_of_a_numbered_list():
    write_labelled("", range(3), line=f"1 {BOX}")
    (ROOT / "classes.txt").write_text("0 cat\n1 dog")
    info = describe_objects([Split("test", ROOT, ROOT, None, "yolo")], ("cat", "dog"), ())
    assert info.summaries[0].counts == {"dog": 3}


def test_a_no_break_space_makes_no_second_class():
    write_classes(ROOT / "train", {"red fox": 2, "dog": 2})
    write_classes(ROOT / "val", {"red\xa0fox": 1, "dog": 1}, first=10)
    assert read()["classes"] == ["dog", "red fox"]


def test_keypoints_are_not_taken_for_polygons(capsys):
    write_labelled("", range(5), line="0 0.6 0.6 0.25 0.25 0.55 0.6 2 0.65 0.7 1")
    coco = list_objects(Split("", ROOT, ROOT, None, "yolo"))
    assert {(*item["bbox"][2:], len(item["segmentation"])) for item in coco["annotations"]} == {(16, 16, 0)}
    write_labelled("", range(5), line="0 0.6 0.6 0.25 0.25 0.55 0.6 0.65 0.7")
    assert "kpt_shape" in refusal(capsys)


def test_corners_are_not_taken_for_a_centre_and_a_size(capsys):
    write_labelled(
        "", range(8), line=lambda seed: f"0 {seed / 10} {seed / 10} {seed / 10 + 0.2} {seed / 10 + 0.2}"
    )
    assert "corners" in refusal(capsys)


@given(
    st.lists(st.tuples(*[st.floats(0.05, 0.95)] * 2, *[st.floats(0.02, 0.9)] * 2), min_size=3, max_size=20)
)
def test_true_boxes_and_polygons_are_never_refused(boxes):
    from mmmeta.datasets.formats.yolo_lines import has_keypoints, refuse_corners

    fitted = [(x, y, min(w, 2 * x, 2 - 2 * x), min(h, 2 * y, 2 - 2 * y)) for x, y, w, h in boxes]
    refuse_corners(fitted, OBJECTS)
    diamonds = [(x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2) for x, y, w, h in fitted]
    assert not has_keypoints(diamonds, OBJECTS)


def test_shades_of_grey_are_classes_and_soft_edges_are_refused(capsys):
    write_pairs("images/{}.jpg", "masks/{}.png", (0, 128, 255))
    assert read()["classes"] == ["0", "128", "255"]
    assert min(read("--classes", "air,pet,rim")["splits"]["train"]["counts"].values()) > 0
    for path in ROOT.glob("masks/*"):
        Image.fromarray(cv2.GaussianBlur(mask(0, (0, 255)), (3, 3), 0)).save(path)
    assert "soft edges" in refusal(capsys)
