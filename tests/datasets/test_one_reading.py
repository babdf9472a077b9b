"""Each fact about a data set is decided once, over all of it. Where two readings fit, mmmeta asks."""

import json
import shutil
from pathlib import Path

import exports
import numpy as np
import pytest
from exports import write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scenes import save, scene, write_classes
from support import write_ade, write_coco, write_squares

from mmmeta.cli import main
from mmmeta.datasets.images.identity import digest

BOX = "0 0.5 0.5 0.25 0.25"


@pytest.fixture
def read(tmp_path_factory):
    def inspect(place="set", *flags):
        out = tmp_path_factory.mktemp("inspected") / "out.json"
        assert main(["inspect", str(place), "--json", str(out), *flags]) == 0
        result = json.loads(out.read_text())
        return result | {"sizes": {name: split["images"] for name, split in result["splits"].items()}}

    return inspect


@pytest.fixture
def refusal(capsys):
    def inspect(place="set"):
        assert main(["inspect", str(place)]) == 1
        return " ".join(capsys.readouterr().err.split())

    return inspect


def write_yolo(root, split, seeds, line=BOX):
    for seed in seeds:
        save(Path(root, "images", split, f"{seed}.jpg"), scene(seed))
        write(Path(root, "labels", split, f"{seed}.txt"), line)


def test_a_path_that_exists_as_written_is_used(read):
    write_yolo("set", "train", range(4))
    write_yolo("set", "val", range(4, 6))
    write_yolo("extra", "train", range(10, 16))
    write_yolo("elsewhere", "val", range(20, 23))
    val = Path("elsewhere/images/val").absolute()
    write("set/data.yaml", f"train: [images/train, ../extra/images/train]\nval: {val}\nnames: [cat]")
    assert read()["sizes"] == {"train": 10, "val": 3}
    shutil.rmtree("elsewhere")  # as in a folder that was copied from another machine
    assert read()["sizes"] == {"train": 10, "val": 2}


def test_a_file_name_does_not_make_ade20k(read):
    root = write_ade(Path("set"), prefix="ADE_")
    (root / "objectInfo150.txt").unlink()
    assert len(read()["classes"]) == 4


def test_a_heading_above_class_names_is_no_class(read):
    write_ade(Path("set"), prefix="scene")
    write("set/classes.txt", "Class Name\nsky\nroad\ntree\ncar\n")
    assert read()["classes"] == ["sky", "road", "tree", "car"]


def test_voc_has_one_origin_for_all_splits():
    box = [9, 9, 16, 9, 16, 16]
    data = {"train": [((40, 40), [(0, box), (0, [0, 0, 9, 0, 9, 9])])], "val": [((40, 40), [(0, box)])]}
    found = exports.objects_in(exports.exported("roboflow voc", data))
    assert found["val"][1][0][2:] == found["train"][1][1][2:] == (9, 9, 7, 7)


def test_our_own_output_is_never_a_class(read, monkeypatch):
    monkeypatch.chdir(write_classes(Path("pets"), dict(cat=5, dog=5)))
    assert main(["inspect", "."]) == 0
    assert main(["inspect", ".", "--out", "sheets/first.png"]) == 0
    assert read(".")["classes"] == ["cat", "dog"]


def test_a_reading_that_loses_half_of_the_images_asks(read, refusal):
    write_classes(Path("set/valid"), dict(monday=5, tuesday=5))
    write_classes(Path("set/invalid"), dict(monday=5, tuesday=5), first=100)
    assert "invalid" in refusal()


def test_yolo_asks_where_most_images_have_no_label_file(read, refusal):
    write_yolo("set", "train", range(10))
    write_yolo("set", "val", range(10, 13))
    for seed in range(7):
        Path(f"set/labels/train/{seed}.txt").unlink()
    assert "7 of 10" in refusal()
    for seed in range(7):
        write(f"set/labels/train/{seed}.txt", "")
    assert read()["sizes"]["train"] == 10


def test_two_coco_files_for_the_same_images_ask(read, refusal):
    root = write_coco(Path("coco"))
    shutil.copytree(root / "train2017", "set")
    for name in ("annotations.json", "annotations_corrected.json"):
        shutil.copy(root / "annotations/instances_train2017.json", Path("set", name))
    message = refusal()
    assert "annotations.json" in message and "annotations_corrected.json" in message
    assert sum(read("set/annotations_corrected.json")["sizes"].values()) == 6


@pytest.mark.parametrize(
    "tool, file, content",
    [
        (
            "CVAT",
            "annotations.xml",
            "<annotations><version>1.1</version><image name='day/0.png'/></annotations>",
        ),
        (
            "VIA",
            "via_region_data.json",
            '{"0.png1": {"filename": "0.png", "size": 1, "regions": [{"shape_attributes": {}}]}}',
        ),
        ("Supervisely", "meta.json", '{"classes": [{"title": "cat", "shape": "rectangle"}], "tags": []}'),
    ],
)
def test_labels_that_are_not_read_are_refused_by_their_tool(tool, file, content, refusal):
    write_classes(Path("set/images"), dict(day=4, night=4))
    write(Path("set", file), content)
    assert tool in refusal()


def test_a_yaml_of_only_the_task_settles_tilted_rectangles(read, refusal):
    for split, seeds in (("train", range(6)), ("val", range(6, 9))):
        write_yolo("set", split, seeds, "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5")
    assert "task: segment" in refusal()
    write("set/data.yaml", "task: segment")
    assert read()["splits"]["train"]["counts"] == {"0": 6}


def test_the_whole_of_a_file_tells_it_from_others():
    digests = set()
    for number in range(30):
        pixels = np.zeros((300, 300), np.uint8)
        pixels[40 + number, 40:60] = 255
        Image.fromarray(pixels).save(f"{number}.tif")
        digests.add(digest(Path(f"{number}.tif").absolute()))
    assert len(digests) == 30


# Properties


def labels_by_content(root):
    """Each image's classes and boxes, whatever it is called and whichever split has it."""
    digests = {path.name: digest(path) for path in root.rglob("*.jpg") if "Visualization" not in str(path)}
    found = exports.objects_in(root).values()
    images = sorted(digests[name] for names, _ in found for name in names)
    return images, sorted((digests[name], *rest) for _, objects in found for name, *rest in objects)


corner = st.integers(0, 12)
triangles = st.tuples(st.integers(0, 2), corner, corner).map(
    lambda item: (item[0], [item[1], item[2], item[1] + 20, item[2] + 3, item[1] + 4, item[2] + 18])
)
images = st.lists(
    st.tuples(st.just((40, 36)), st.lists(triangles, min_size=1, max_size=2)), min_size=2, max_size=3
)
BESIDE_THE_IMAGE = ("labelme", "darknet", "roboflow voc")


@settings(max_examples=25)
@given(st.sampled_from(BESIDE_THE_IMAGE), images, images, st.sampled_from(["ADE_0", "mask", "val", "é 1"]))
def test_renaming_or_moving_an_image_changes_no_label(tmp_path_factory, tool, train, val, name):
    root = exports.exported(tool, {"train": train, "val": val}, tmp_path_factory.mktemp("set"))
    before = labels_by_content(root)
    for path in list(root.glob("train/train.0.*")):
        path.rename(root / "val" / f"{name}{path.suffix}")
    assert labels_by_content(root) == before


@pytest.mark.parametrize("tool", exports.WRITERS)
def test_our_output_in_the_folder_changes_no_label(tool, read):
    root = exports.exported(tool)
    before = read(root)
    for folder in (root, *[path for path in root.iterdir() if path.is_dir()][:2]):
        assert main(["inspect", str(root), "--out", str(folder / "pictures")]) == 0
    assert read(root) == before


@settings(max_examples=12)
@given(st.sampled_from(["extra", "images/more", "old/day 1"]), st.integers(1, 20))
def test_every_image_is_in_a_split_or_accounted_for(tmp_path_factory, folder, strays):
    base = tmp_path_factory.mktemp("strays")
    root = write_squares(base / "set", (8, 2))
    for seed in range(strays):
        save(root / folder / f"{seed}.png", scene(seed))
    status = main(["inspect", str(root), "--json", str(base / "out.json"), "--out", str(base)])
    result = json.loads((base / "out.json").read_text())
    assert sum(split["images"] for split in result["splits"].values()) == 10
    assert any(f"{strays} in {folder}/" in note for note in result["notes"])
    assert status == (strays > 5)
