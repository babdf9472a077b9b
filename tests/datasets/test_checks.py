"""What `inspect` finds, and what `train` then refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from exports import exported, write
from PIL import Image
from support import edit_coco, mentions, toy_train

from mmmeta.cli import main
from mmmeta.datasets.formats.class_lists import ordered_names


def inspected(place, *flags):
    status = main(["inspect", str(place), "--json", "found.json", *flags])
    return status, " ".join(json.loads(Path("found.json").read_text())["notes"])


def each(change):
    return lambda content: [change(item) for item in content["annotations"]]


def as_corners(item):
    x, y, w, h = item["bbox"]
    item["bbox"] = [x + 15, y, x + 15 + w, y + h]


@pytest.mark.parametrize(
    ("change", "message", "is_refused"),
    [
        (each(as_corners), "instances_train2017.json ... corners", True),
        (each(lambda item: item.update(ignore=1)), "6 ... ignore", True),
        (
            lambda content: content["annotations"].extend(content["annotations"][:]),
            "6 ... duplicates",
            True,
        ),
        (
            lambda content: content["annotations"].append(content["annotations"][1]),
            "1 ... duplicate ... 2.jpg",
            False,
        ),
        (
            each(lambda item: item.update(segmentation=[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]])),
            "6 ... fractions",
            False,
        ),
    ],
)
def test_faults_in_objects_are_counted(coco, change, message, is_refused, capsys):
    edit_coco(coco, "train", change)
    status, notes = inspected(coco)
    assert mentions(notes, message) and status == is_refused and "No problems" not in capsys.readouterr().out
    if is_refused or "fractions" in message:
        assert toy_train("mask_rcnn_poolformer_s12", coco) == 1
        assert mentions(capsys.readouterr().err, message)


def test_validation_copied_from_training(coco, capsys):
    shutil.copy(coco / "train2017/4.jpg", coco / "val2017/1.jpg")
    status, notes = inspected(coco)
    assert status == 0 and mentions(notes, 1, 3, "val", "1.jpg")
    shutil.copy(coco / "train2017/5.jpg", coco / "val2017/2.jpg")
    assert toy_train("retinanet_poolformer_s12", coco) == 1 and "2 of the 3 val" in capsys.readouterr().err
    shutil.copytree(coco / "train2017", coco / "val2017", dirs_exist_ok=True)
    shutil.copy(coco / "annotations/instances_train2017.json", coco / "annotations/instances_val2017.json")
    assert inspected(coco)[0] == 0 and "6 of the 6 val" in capsys.readouterr().out


def test_every_image_is_decoded(coco):
    write(path := coco / "train2017/1.jpg", path.read_bytes()[:-400])
    status, notes = inspected(coco)
    assert status == 1 and mentions(notes, "damaged", path)


def test_a_two_point_polygon_is_named(coco, capsys):
    edit_coco(coco, "train", lambda content: content["annotations"][3].update(segmentation=[[1, 1, 9, 9]]))
    assert toy_train("mask_rcnn_poolformer_s12", coco) == 1 and "object 4 in 4.jpg" in capsys.readouterr().err


def test_objects_that_shrink_away_are_warned_of():
    large = [((1500, 1000), [(0, [10, 10, 15, 11, 12, 15])])]
    root = exported("roboflow", dict(train=large, val=large))
    assert mentions(inspected(root)[1], "1 of 1", "4 pixels", "--tile")
    assert inspected(root, "--size", "1500") == (0, "")


def test_other_kinds_of_image_and_links_are_read_or_counted(tmp_path):
    root = exported("roboflow")
    Image.open(root / "train/images/train.0.jpg").save(root / "train/images/train.0.gif")
    (root / "train/images/train.0.jpg").unlink()
    write(root / "train/images/phone.HEIC", b"")
    (root / "val/images").rename(tmp_path / "elsewhere"), (root / "val/images").mkdir()
    (
        (root / "val/images/linked").symlink_to(tmp_path / "elsewhere"),
        (tmp_path / "elsewhere/loop").symlink_to(root / "val/images"),
    )
    (
        (root / "val/labels").rename(root / "linked"),
        (root / "val/labels").mkdir(),
        shutil.move(root / "linked", root / "val/labels"),
    )
    assert mentions(inspected(root)[1], "phone.HEIC", "JPEG")
    splits = json.loads(Path("found.json").read_text())["splits"]
    assert [(item["images"], sum(item["counts"].values())) for item in splits.values()] == [(3, 3), (2, 2)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("id,name\n0,sky\n1,road", ["sky", "road"]),
        ("road 1\nsky 0", ["sky", "road"]),
        ("road,1\nsky,0", ["sky", "road"]),
        ("10 mm nut\n8 mm bolt", ["10 mm nut", "8 mm bolt"]),
        ("10 mm nut\n12 mm nut", ["10 mm nut", "12 mm nut"]),
        ("Boeing 737\nAirbus 320", ["Boeing 737", "Airbus 320"]),
        ("label\ncap", ["label", "cap"]),
    ],
)
def test_class_lists_for_objects_and_for_label_maps(text, names, ade):
    file = write(ade / "classes.txt", text)
    # Only label maps have values that a list must state. For objects, such lines are names.
    assert ordered_names(file) == (["road 1", "sky 0"] if text == "road 1\nsky 0" else names)
    rewrite(ade, lambda path, values: Image.fromarray(values % 2))
    assert inspected(ade)[0] == 0
    counts = json.loads(Path("found.json").read_text())["splits"]["val"]["counts"]
    assert counts[names[1]] == sum(
        np.asarray(Image.open(path)).sum() for path in ade.glob("annotations/val*/*")
    )
    file.write_text(f"name\n{text}")
    assert main(["inspect", str(ade)]) == 1


def rewrite(root, change):
    for path in root.glob("annotations/*/*.png"):
        change(path, np.asarray(Image.open(path))).save(path)


def with_palette(values, colours):
    (picture := Image.fromarray(values % 2)).putpalette(colours)
    return picture


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda path, v: Image.fromarray((v % 2 * (1 if path.stem == "ADE_3" else 255)).astype(np.uint8)),
            "1 ... ADE_3.png ... 255",
        ),
        (
            lambda path, v: with_palette(v, [0, 0, 0, 9, 0, 0][:: -1 if path.stem == "ADE_3" else 1]),
            "palettes ... ADE_3.png",
        ),
        (lambda path, v: Image.fromarray(v | 255), "annotations/training ... 255"),
    ],
)
def test_faults_in_label_maps_are_refused(ade, change, message, capsys):
    rewrite(ade, change)
    assert main(["inspect", str(ade), "--classes", "ground,road"]) == 1
    assert mentions(capsys.readouterr().err, message)


def counts_in(root, *flags):
    assert inspected(root, *flags)[0] == 0
    return [split["counts"] for split in json.loads(Path("found.json").read_text())["splits"].values()]


def test_a_mask_in_the_alpha_channel(ade):
    rewrite(ade, lambda path, v: Image.fromarray(v > 1))
    wanted = counts_in(ade, "--classes", "ground,road")
    rewrite(
        ade, lambda path, v: Image.fromarray(np.dstack([np.zeros((*v.shape, 3)), v * 255]).astype(np.uint8))
    )
    assert counts_in(ade, "--classes", "ground,road") == wanted


@pytest.mark.parametrize("tool", ["segnet", "roboflow", "voc"])
def test_further_layouts_of_label_maps(ade, tool):
    wanted, root = counts_in(ade, "--classes", "a,b,c,d"), Path("set")
    for split, folder in (("train", "training"), ("val", "validation")):
        stems = [f"{split}{index}" for index in range(len(wanted) + 2 - (split == "val"))]
        for index, stem in enumerate(stems):
            image, labels = {
                "segnet": (f"{split}/{stem}.jpg", f"{split}annot/{stem}.png"),
                "roboflow": (f"{split}/{stem}.jpg", f"{split}/{stem}_mask.png"),
                "voc": (f"JPEGImages/{stem}.jpg", f"SegmentationClass/{stem}.png"),
            }[tool]
            write(root / image, (ade / f"images/{folder}/ADE_{index}.jpg").read_bytes())
            write(root / labels, (ade / f"annotations/{folder}/ADE_{index}.png").read_bytes())
        if tool == "roboflow":
            write(root / split / "_classes.csv", "Pixel Value, Class\n0, a\n1, b\n2, c\n3, d")
        if tool == "voc":
            (
                write(root / f"ImageSets/Segmentation/{split}.txt", "\n".join(stems)),
                write(root / "labelmap.txt", "a\nb\nc\nd"),
            )
            write(root / "JPEGImages/boxes_only.jpg", b"")
    if tool == "segnet":
        wanted = [{str(value): counts[name] for value, name in enumerate("abc")} for counts in wanted]
    assert counts_in(root) == wanted


def test_class_folders_are_inspected(coco):
    for index, path in enumerate(sorted(coco.glob("*/*.jpg"))):
        write(Path("pets", path.parent.name, ["cat", "dog"][index % 2], path.name), path.read_bytes())
    assert counts_in("pets") == [dict(cat=3, dog=3), dict(cat=2, dog=1)]
