import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from exports import splits_in
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import edit_coco, mentions, write_coco

from mmmeta import UserError
from mmmeta.datasets.formats.coco import MAX_BYTES
from mmmeta.datasets.formats.coco import find as find_coco
from mmmeta.datasets.images import decoding, image_files
from mmmeta.datasets.info import Request, Split
from mmmeta.datasets.object_labels import describe_objects, list_objects, renumbered
from mmmeta.tasks import DETECTION
from mmmeta.tasks.dataset_reading import read_dataset


def objects_in(root):
    """What a model would learn and be scored on, free of ids and paths."""
    splits = splits_in(root)
    found = describe_objects(splits, needs_masks=("train", "val"))
    result = []
    for split in splits:
        coco = renumbered(list_objects(split), found.classes)
        pixels = {item["id"]: (split.images / item["file_name"]).read_bytes() for item in coco["images"]}
        assert min(item["id"] for item in coco["annotations"]) > 0
        keys = ("bbox", "area", "iscrowd", "segmentation")
        rows = [
            (pixels[item["image_id"]], found.classes[item["category_id"] - 1], *(item[key] for key in keys))
            for item in coco["annotations"]
        ]
        result.append(sorted(rows))
    return sorted(found.classes), result


def each(section, change):
    return lambda content: [change(record) for record in content[section]]


def swap_ids(content):
    for record, key in [(c, "id") for c in content["categories"]] + [
        (a, "category_id") for a in content["annotations"]
    ]:
        record[key] = 3 - record[key]


def backwards(annotation):
    x, y, w, h = annotation["bbox"]
    annotation["bbox"] = [x + w, y + h, -w, -h]


FORMS = {
    "ids from 0": each("annotations", lambda a: a.update(id=a["id"] - 1)),
    "no ids": each("annotations", lambda a: a.pop("id")),
    "ids as text": each(
        "annotations", lambda a: a.update(image_id=str(a["image_id"]), category_id=str(a["category_id"]))
    ),
    "other category ids": swap_ids,
    "a repeated name": lambda c: c["categories"].insert(0, dict(id=0, name="dog")),
    "a background": lambda c: c["categories"].insert(0, dict(id=0, name="_background_")),
    "a parent": lambda c: c.update(
        categories=[dict(id=0, name="pets"), *(dict(k, supercategory="pets") for k in c["categories"])]
    ),
    "spaces around names": each("categories", lambda c: c.update(name=f" {c['name']} ")),
    "no area or iscrowd": each("annotations", lambda a: (a.pop("area"), a.pop("iscrowd"))),
    "no box": each("annotations", lambda a: a.update(bbox=[])),
    "boxes as text": each("annotations", lambda a: a.update(bbox=list(map(str, a["bbox"])))),
    "boxes dragged backwards": each("annotations", backwards),
    "a flat polygon": each("annotations", lambda a: a.update(segmentation=a["segmentation"][0])),
    "a stray line": each("annotations", lambda a: a["segmentation"].append([1, 1, 5, 5])),
    "no sizes": each("images", lambda i: i.update(width=None, height=None)),
    "sizes as floats": each("images", lambda i: i.update(width=80.0)),
    "Windows paths": each("images", lambda i: i.update(file_name="C:\\Users\\me\\data\\" + i["file_name"])),
    "paths into a tool's storage": each(
        "images", lambda i: i.update(file_name="../../media/upload/3/" + i["file_name"])
    ),
}


@pytest.mark.parametrize("splits", [["val"], ["train", "val"]])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_tools_save_it_reads_like_a_clean_one(coco, form, splits):
    clean = objects_in(coco)
    for split in splits:
        edit_coco(coco, split, FORMS[form])
    assert objects_in(coco) == clean


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_accents(coco, encoding):
    clean, name = objects_in(coco), "café au lait.jpg"
    (coco / "val2017/1.jpg").rename(coco / "val2017" / unicodedata.normalize("NFD", name))
    path = edit_coco(coco, "val", lambda content: content["images"][0].update(file_name=name))
    path.write_text(json.dumps(json.loads(path.read_text()), ensure_ascii=False), encoding=encoding)
    assert objects_in(coco) == clean


def export(coco, root, split, file, folder, prefix=""):
    shutil.copytree(coco / f"{split}2017", root / folder, dirs_exist_ok=True)
    content = json.loads((coco / f"annotations/instances_{split}2017.json").read_text())
    each("images", lambda image: image.update(file_name=prefix + image["file_name"]))(content)
    (root / file).parent.mkdir(exist_ok=True)
    (root / file).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("file", "folder", "names"),
    [
        ("{}/_annotations.coco.json", "{}", ("train", "valid")),
        ("annotations/instances_{}.json", "images/{}", ("Train", "Validation")),
        ("{}.json", "{}", ("train", "val")),
        ("{}/annotations.json", "{}/JPEGImages", ("training", "validation")),
    ],
)
def test_layouts_of_two_splits(coco, tmp_path, file, folder, names):
    for split, name in zip(("train", "val"), names, strict=True):
        export(coco, tmp_path / "export", split, file.format(name), folder.format(name))
    (tmp_path / "export/notes.json").write_text("{}")
    assert objects_in(tmp_path / "export") == objects_in(coco)


def test_layouts_of_one_split_hold_out_the_same_fifth(tmp_path):
    coco, results = write_coco(tmp_path / "coco", counts=(20, 1)), []
    for tool, layout in {
        "cvat": ("annotations/instances_default.json", "images"),
        "newer cvat": ("annotations/instances_default.json", "images/default"),
        "label studio": ("result.json", "images", "images\\"),
        "labelme": ("annotations.json", "JPEGImages", "JPEGImages/"),
        "roboflow": ("train/_annotations.coco.json", "train"),
    }.items():
        export(coco, tmp_path / tool, "train", *layout)
        results.append(objects_in(tmp_path / tool))
    train, val = results[0][1]
    assert results == results[:1] * 5 and (len(train), len(val)) == (16, 4)
    assert sorted(train + val) == objects_in(coco)[1][0]
    assert mentions(describe_objects(splits_in(tmp_path / "cvat")).all_notes()[0], "val", 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("images"), "no list of images"),
        (lambda c: c["images"][1].update(width="wide"), "no valid width"),
        (lambda c: c["images"][1].update(width=40), r"40 x 64.*2.jpg.*80 x 64"),
        (lambda c: c["images"][1].update(id=1), "share the id 1"),
        (lambda c: c["images"][1].update(file_name="gone.jpg"), "lacks images.*gone.jpg"),
        (lambda c: c["images"][1].update(file_name="other/1.jpg"), "has only 1.jpg"),
        (lambda c: c["categories"][0].update(name="Cat"), "class 'Cat'.*Did you mean cat"),
        (lambda c: c["annotations"][0].update(category_id=9), "category_id 9"),
        (lambda c: c["annotations"][0].update(bbox=[1, 2, 3]), r"bbox \[1, 2, 3\]"),
        (lambda c: c["annotations"][0].pop("segmentation"), "masks.*1.*3.*1.jpg"),
        (
            lambda c: c["annotations"][0].update(segmentation=dict(size=[8, 8], counts=[64])),
            "RLE of the size",
        ),
        (each("annotations", lambda a: a.update(bbox=[0.1, 0.1, 0.5, 0.5])), "fractions"),
        (each("annotations", lambda a: a.update(iscrowd=1)), "every object as iscrowd"),
    ],
)
def test_faults_are_named(coco, change, message):
    edit_coco(coco, "val", change)
    with pytest.raises(UserError, match=message):
        objects_in(coco)


def test_dropped_annotations_are_counted(coco):
    edit_coco(coco, "train", lambda c: c["annotations"][0].update(bbox=[5, 5, 0, 9], segmentation=[]))
    edit_coco(coco, "train", lambda c: c["annotations"][1].update(bbox=[90, 5, 9, 9]))
    notes = "\n".join(describe_objects(find_coco(coco), ("dog",)).all_notes())
    assert mentions(notes, 1, "size", "1.jpg", 1, "outside", "2.jpg", 3, "cat")


@pytest.mark.parametrize("labelled_upright", [True, False])
def test_a_photo_is_read_the_way_up_that_it_was_labelled(coco, labelled_upright):
    path, exif = coco / "val2017/1.jpg", Image.Exif()
    exif[0x0112] = 6
    wanted = decoding.read_image(path)
    picture = Image.open(path)
    (picture.rotate(90, expand=True) if labelled_upright else picture).save(path, "PNG", exif=exif)
    found = read_dataset(DETECTION.data, Request(coco, find_coco(coco)))
    assert found.as_stored != labelled_upright
    assert (decoding.read_labelled(path, (80, 64), as_stored=False) == wanted).all()


def test_limits(coco, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 80 * 64 - 1)
    with pytest.raises(UserError, match=r"1.jpg.*5,119"):
        objects_in(coco)
    with (coco / "annotations/instances_train2017.json").open("r+") as file:
        file.truncate(MAX_BYTES + 1)  # sparse, so it takes no room
    with pytest.raises(UserError, match="past the limit"):
        objects_in(coco)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text(max_size=3) | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts", "id"]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=400)
@given(data=st.data(), value=json_values)
def test_any_value_anywhere_gives_classes_or_a_clear_error(coco, data, value):
    content = json.loads((coco / "annotations/instances_val2017.json").read_text())
    record = data.draw(st.sampled_from([content, *(content[section][0] for section in content)]))
    record[data.draw(st.sampled_from(list(record)))] = value
    (path := coco / "changed.json").write_text(json.dumps(content))
    try:
        classes = describe_objects([Split("val", coco / "val2017", path)], needs_masks=["val"]).classes
    except UserError as error:
        assert "changed.json" in str(error)
    else:
        assert classes and all(isinstance(name, str) for name in classes)


def test_two_files_for_one_split_are_refused(coco):
    shutil.copy(coco / "annotations/instances_val2017.json", Path(coco, "annotations/instances_val2014.json"))
    with pytest.raises(UserError, match="several JSON files"):
        find_coco(coco)
