"""YOLO, Pascal VOC and labelme, against COCO JSON of the same objects and against real exports."""

import base64
import io
import json
import shutil
import tempfile
from pathlib import Path

import exports
import numpy as np
import pytest
from exports import NAMES, SMALL, WITH_MASKS, WRITERS, described, exported, objects_in, photo, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle
from support import mentions

from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.datasets import formats
from mmmeta.datasets.images.decoding import read_image
from mmmeta.datasets.info import OBJECTS
from mmmeta.datasets.object_labels import list_objects, renumbered
from mmmeta.datasets.outlines import list_outlines, patch_of
from mmmeta.evaluation import coco_scores

TRIANGLES = st.tuples(*[st.integers(1, 15)] * 2, *[st.integers(3, 16)] * 2).map(
    lambda t: [t[0], t[1], t[0] + t[2], t[1] + 1, t[0] + 1, t[1] + t[3]]
)
IMAGES = st.tuples(
    st.tuples(*[st.integers(32, 90)] * 2),
    st.lists(st.tuples(st.integers(0, 2), TRIANGLES), min_size=1, max_size=3),
)
SETS = st.fixed_dictionaries({split: st.lists(IMAGES, min_size=1, max_size=2) for split in ("train", "val")})


def score_of(root, data):
    """Of boxes that are a little off, so that the score is neither 0 nor 1."""
    truth = renumbered(list_objects(formats.find(root, OBJECTS)[1][1]), NAMES)
    predictions = [
        dict(
            img_id=image["id"],
            bboxes=np.array([exports.corners(polygon) for _, polygon in objects]) + 0.37,
            labels=np.array([label for label, _ in objects]),
            scores=np.linspace(0.9, 0.5, len(objects)),
        )
        for image, (_, objects) in zip(truth["images"], data["val"], strict=True)
    ]
    return coco_scores.score(truth, predictions, "bbox", np.linspace(0.5, 0.95, 10), [1, 10, 100]).overall[
        "mAP"
    ]


@settings(max_examples=12)
@given(SETS)
def test_every_format_gives_the_same_objects_and_score(data):
    with tempfile.TemporaryDirectory() as folder:
        roots = {tool: exported(tool, data, Path(folder, tool)) for tool in WRITERS}
        wanted, score = objects_in(roots["coco"]), score_of(roots["coco"], data)
        assert sum(len(objects) for _, objects in data["val"]) == len(wanted["val"][1]) and score > 0
        for tool, root in roots.items():
            assert objects_in(root) == wanted and score_of(root, data) == pytest.approx(score), tool


@pytest.mark.parametrize("tool", WITH_MASKS)
def test_polygons_make_pycocotools_label_map(tool):
    split = formats.find(exported(tool), OBJECTS)[1][0]
    for (_, outlines), ((width, height), objects) in zip(list_outlines(split), SMALL["train"], strict=True):
        wanted = np.zeros((height, width), np.uint8)
        for label, polygon in objects:
            wanted[rle.decode(rle.frPyObjects([polygon], height, width))[..., 0] > 0] = label + 1
        assert (outlines.draw(["background", *NAMES]) != wanted).mean() < 0.002


@given(st.lists(st.integers(-40, 200).map(lambda value: value / 4), min_size=8, max_size=8))
def test_a_patch_holds_the_whole_mask(polygon):
    window, pixels = patch_of([polygon], (40, 30))
    (found := np.zeros((30, 40), bool))[window] = pixels
    assert (found != rle.decode(rle.frPyObjects([polygon], 30, 40))[..., 0]).sum() <= 2


@pytest.mark.parametrize(
    ("name", "form", "counts"),
    [
        ("colony", "yolo", dict(train=(478, 8654), val=(137, 2710))),
        ("exports/roboflow_yolo/data.yaml", "yolo", dict(train=(12, 42), val=(1, 3), test=(1, 1))),
        ("exports/roboflow_voc", "voc", dict(train=(9, 16), val=(3, 5))),
        ("exports/voc", "voc", dict(train=(8, 135), val=(4, 88))),
    ],
)
def test_real_exports_have_their_true_counts(shared, name, form, counts):
    assert main(["inspect", str(shared / "data" / name), "--json", "found.json"]) == 0
    found = json.loads(Path("found.json").read_text())
    assert found["format"] == form
    assert {
        key: (split["images"], sum(split["counts"].values())) for key, split in found["splits"].items()
    } == counts


def test_real_voc_equals_its_conversion_to_coco(shared):
    ours, theirs = (
        {row for _, rows in objects_in(shared / "data" / name).values() for row in rows}
        for name in ("exports/voc", "bccd")
    )
    assert len(ours) > 200 and ours <= theirs


def test_clutter_and_a_second_copy_change_nothing():
    clean = objects_in(root := exported("roboflow"))
    shutil.copytree(root, "copy"), shutil.move("copy", root / "set")
    (root / "val").rename(root / "valid")
    (root / "train/labels/train.1.txt").unlink()
    for name in (
        "train/labels.cache",
        "train/images/.DS_Store",
        "README.roboflow.txt",
        "train/labels/._train.0.txt",
    ):
        write(root / name, b"\x00\xff")
    assert objects_in(root) == objects_in(root / "data.yaml") == clean
    assert mentions(described(root).all_notes()[0], 1, "no label file")


def test_validation_that_points_at_training_is_not_followed():
    root = exported("ultralytics", dict(train=SMALL["train"] * 2))
    write(root / "data.yaml", f"train: images/train\nval: images/train\nnames: {NAMES}")
    found = described(root)
    assert [len(item.files) for item in found.summaries] == [4, 2] and "points val at" in found.all_notes()[0]


def test_a_box_is_cut_at_the_edge_and_mixes_with_polygons():
    write(
        (root := exported("roboflow")) / "val/labels/val.0.txt",
        "0 0.9 0.5 0.4 0.5\n1.0 0 0 0.5 0 0.5 0.5 0 0.25\n\n",
    )
    assert objects_in(root)["val"][1][:2] == [
        ("val.0.jpg", "cat", 56, 16, 24, 32),
        ("val.0.jpg", "no", 0, 0, 40, 32),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0.5 0.5 0.2", "val.0.txt, line 1.*4 fields"),
        ("\n3 0.5 0.5 0.2 0.2", "val.0.txt, line 2.*class 3"),
        ("0 40 30 20 20", "not fractions"),
        ("0 0,5 0,5 0,2 0,2", "decimal points"),
        ("0 0.5 nan 0.2 0.2", "line 1"),
        ("10 10 30 12 28 30 8 28 plane 0", "val.0.txt.*DOTA"),
    ],
)
def test_faults_in_a_yolo_line_are_named(text, message):
    write((root := exported("roboflow")) / "val/labels/val.0.txt", text)
    with pytest.raises(UserError, match=message):
        described(root)


def test_rotated_formats_are_refused_by_name():
    square = [((64, 64), [(0, [20, 10, 50, 20, 44, 38, 14, 28])])]
    root = exported("roboflow", dict(train=square, val=square))
    for file in root.glob("*/labels/*"):
        file.write_text(" ".join(file.read_text().split()[:9]))
    with pytest.raises(UserError, match="YOLO OBB"):
        described(root)
    write(root / "data.yaml", (root / "data.yaml").read_text() + "\ntask: segment")
    assert described(root).summaries[0].counts == dict(cat=1)
    for folder in root.glob("*/labels"):
        write(
            folder.rename(folder.with_name("labelTxt")) / f"{folder.parent.name}.0.txt",
            "20 10 50 20 44 38 14 28 cat 0",
        )
    with pytest.raises(UserError, match="DOTA"):
        described(root)


def test_a_class_may_occur_in_validation_alone_where_there_is_no_list():
    found = described(exported("voc", dict(train=SMALL["train"][2:], val=SMALL["val"])))
    assert found.classes == ("no", "cat", "sea lion") and mentions(found.remarks.notes[-1], 2, "cat")


def test_labelmes_shapes():
    Image.fromarray(np.eye(4, dtype=bool)).save(png := io.BytesIO(), "PNG")
    shapes = [
        ("cat", "rectangle", [[30, 20], [10, 5]], 0),
        ("cat", "polygon", [[40, 40], [50, 40], [50, 50]], 0),
        ("no", "circle", [[20, 30], [20, 36]], 0),
        ("sea lion", "mask", [[60, 7], [63, 10]], None),
        ("cat", "line", [[1, 1], [9, 9]], None),
        ("__ignore__", "polygon", [[1, 1], [9, 9], [1, 9]], None),
    ]
    file = (root := exported("labelme")) / "val/val.0.json"
    content, pixels = json.loads(file.read_text()), read_image(image := file.with_suffix(".jpg"))
    content["shapes"] = [
        dict(zip(("label", "shape_type", "points", "group_id"), shape, strict=True)) for shape in shapes
    ]
    content["shapes"][3]["mask"] = base64.b64encode(png.getvalue()).decode()
    file.write_text(json.dumps(content | dict(imageData=base64.b64encode(image.read_bytes()).decode())))
    image.unlink()
    assert [row[1:] for row in objects_in(root)["val"][1][:3]] == [
        ("cat", 10, 5, 40, 45),
        ("no", 14, 24, 12, 12),
        ("sea lion", 60, 7, 4, 4),
    ]
    found = described(root)
    assert found.classes == tuple(NAMES) and mentions(found.remarks.notes[0], 1, "line")
    assert (read_image(found.summaries[1].files[0]) == pixels).all()


def test_further_forms_of_coco():
    clean = objects_in(root := exported("coco"))
    (root / "train/images").mkdir(), (root / "train/train.0.jpg").rename(root / "train/images/train.0.jpg")
    content = json.loads((file := root / "val/_annotations.coco.json").read_text())
    content["annotations"][0]["bbox"][2] = 0
    file.write_text(json.dumps(content))
    assert objects_in(root) == clean
    content["annotations"][0].update(bbox=[20, 20, 30, 10], segmentation=[], attributes=dict(rotation=90.0))
    file.write_text(json.dumps(content))
    assert objects_in(root)["val"][1][0][2:] == (30, 10, 10, 30)
    assert sorted(name for names, _ in objects_in(file).values() for name in names) == clean["val"][0]


def test_no_format_or_two_is_said(capsys):
    photo("loose/images/1.jpg", (9, 9), 0), photo("loose/other/1.jpg", (9, 9), 0)
    assert main(["inspect", "loose"]) == 1 and mentions(capsys.readouterr().err, "loose", "COCO", "YOLO")
    exported("darknet"), exported("coco")
    assert main(["inspect", "set"]) == 1 and mentions(capsys.readouterr().err, "COCO", "YOLO", "--format")


@pytest.mark.parametrize(("tool", "file"), [("roboflow voc", "val/val.0.xml"), ("labelme", "val/val.0.json")])
def test_an_emptied_label_file_is_named(tool, file):
    write((root := exported(tool)) / file, "")
    with pytest.raises(UserError, match=f"cannot read .*{file}"):
        described(root)
