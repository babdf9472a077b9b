import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import write_ade

from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.datasets.formats.class_lists import class_list_for, names_from
from mmmeta.datasets.formats.map_folders import find as find_label_maps
from mmmeta.datasets.info import DatasetInfo, Request
from mmmeta.datasets.pixel_labels import describe_pixels, list_pairs, read_labels
from mmmeta.tasks import SEMANTIC_SEGMENTATION

COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 90, 0), (255, 255, 255)], np.uint8)


@pytest.fixture
def maps(tmp_path):
    return write_ade(tmp_path / "maps", prefix="scene")


def labels_in(root, *names):
    splits = find_label_maps(root)
    found = describe_pixels(splits, class_list_for([root], names), DatasetInfo())
    return found.classes, [
        read_labels(path, found.codes).tolist() for split in splits for _, path in list_pairs(split)
    ]


def rewrite(root, change):
    for path in root.glob("annotations/*/*.png"):
        change(np.asarray(Image.open(path))).save(path)


def with_palette(values):
    picture = Image.fromarray(values)
    picture.putpalette(COLOURS.tobytes())
    return picture


@pytest.mark.parametrize(
    "change",
    [
        with_palette,
        lambda v: Image.fromarray(v).convert("RGBA"),
        lambda v: Image.fromarray(v.astype(np.uint16)),
    ],
)
def test_every_kind_of_png_reads_alike_and_0_is_a_class(maps, change):
    wanted = [np.asarray(Image.open(path)).tolist() for path in sorted(maps.glob("annotations/*/*.png"))]
    rewrite(maps, change)
    assert labels_in(maps) == (("0", "1", "2", "3"), wanted)


def test_other_folder_names_and_clutter(maps):
    clean = labels_in(maps)
    (maps / "annotations").rename(maps / "masks")
    for folder in ("images", "masks"):
        (maps / folder / "training").rename(maps / folder / "train")
        (maps / folder / "validation").rename(maps / folder / "val")
        (maps / folder / "train/._scene0.png").write_bytes(b"resource fork")
    (maps / "images/val/scene0.jpg").rename(maps / "images/val/scene0.JPEG")
    assert labels_in(maps) == clean


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("\ufeffsky\r\nthe road \r\ncafé\r\ncar\r\n\r\n", Image.fromarray),
        ("0 sky\n10 the road\n20 café\n30 car", lambda v: Image.fromarray(v * 10)),
        (
            "# label:color_rgb\nsky:0,0,0::\nthe road:200,0,0::\ncafé:0,90,0::\ncar:255,255,255::",
            with_palette,
        ),
        ("0 0 0 sky\n200 0 0 the road\n0 90 0 café\n255 255 255\tcar", lambda v: Image.fromarray(COLOURS[v])),
    ],
)
def test_class_lists(maps, text, change):
    _, wanted = labels_in(maps)
    rewrite(maps, change)
    (maps / "classes.txt").write_bytes(text.encode())
    assert labels_in(maps) == (("sky", "the road", "café", "car"), wanted)


@pytest.mark.parametrize(
    "text",
    ["My classes\nid,name\n0,a\n1,b\n2,c\n3,d", "0.0,a\n1.0,b\n2.0,c\n3.0,d", 'x\n"0","a"\n"1","b"\n"2","c"'],
)
def test_a_table_that_cannot_be_read_is_not_taken_for_plain_names(maps, text):
    (maps / "classes.txt").write_text(text)
    with pytest.raises(UserError, match=r"classes\.txt.*table"):
        labels_in(maps)


def test_0_and_255_need_a_stated_meaning(maps):
    rewrite(maps, lambda v: Image.fromarray(v > 1))
    with pytest.raises(UserError, match="only 0 and 255"):
        labels_in(maps)
    assert np.unique(labels_in(maps, *names_from(["ground,road"]))[1]).tolist() == [0, 1]


def test_a_trained_models_classes_are_matched_by_name(maps):
    found = describe_pixels(
        find_label_maps(maps), dict(a=0, b=1, c=2, d=3), DatasetInfo(("e", "d", "c", "b", "a"))
    )
    assert found.codes == (None, 3, 2, 1, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: Image.fromarray(v[:32]), r"scene1.png.*80 x 32"),
        (lambda v: Image.fromarray(v + 1), r"scene1.png.* 4,"),
        (lambda v: Image.fromarray(v.astype(np.uint16) // 3 * 300), r"scene1.png.* 300"),
        (lambda v: Image.fromarray(COLOURS[v]), r"scene1.png.*RGB"),
    ],
)
def test_faults_are_named(maps, change, message):
    path = maps / "annotations/validation/scene1.png"
    change(np.asarray(Image.open(path))).save(path)
    with pytest.raises(UserError, match=message):
        labels_in(maps, "a", "b", "c", "d")


@pytest.mark.parametrize("file", ["images/training/scene2.jpg", "annotations/training/scene2.png"])
def test_half_a_pair_is_refused(maps, file):
    (maps / file).unlink()
    with pytest.raises(UserError, match="scene2"):
        labels_in(maps)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("bccd", "Platelets"), ("camvid", "11 classes"), ("ade/ADEChallengeData2016", "150 classes")],
)
def test_inspect_on_real_data(shared, name, shown, capsys):
    assert main(["inspect", str(shared / "data" / name), "--out", "sheet.jpg"]) == 0
    assert shown in capsys.readouterr().out and Image.open("sheet.jpg").height > 1000


FOLDERS = st.lists(st.sampled_from(["images", "masks", "annotations", "train", "val", "é"]), max_size=2)
FILES = st.sampled_from(["a.png", "b.png", "a.jpg", "result.json", "instances_val.json", "classes.txt"])


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(FOLDERS, FILES, st.sampled_from([None, None, b"", b"{}", b"a\nb", b"\xff"])), max_size=8
    )
)
def test_any_folder_gives_a_sheet_or_a_clear_error(maps, capsys, entries):
    with tempfile.TemporaryDirectory(dir=".") as root:
        for folders, name, content in entries:
            (path := Path(root, *folders, name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(
                maps / "annotations/training/scene0.png", path
            ) if content is None else path.write_bytes(content)
        Path("sheet.jpg").unlink(missing_ok=True)
        status, error = main(["inspect", root, "--out", "sheet.jpg"]), capsys.readouterr().err
        assert (status == 0) == (not error) and "fault in mmmeta" not in error
        # Data that was understood, but has faults, is drawn as far as it can be.
        assert Path("sheet.jpg").exists() == (status == 0) or "cannot be trained on as it is" in error


def test_a_run_that_took_whole_lines_for_names_still_finds_its_classes(maps):
    lines = ("id,name", "a,1", "b,2", "c,3")
    (maps / "classes.txt").write_text("\n".join(lines))
    request = Request(maps, find_label_maps(maps), known=DatasetInfo(lines, codes=(0, 1, 2, 3)))
    assert SEMANTIC_SEGMENTATION.data.describe(request).codes == (0, 1, 2, 3)


@pytest.mark.parametrize("row", ['"{}","{}"', "{},{},", "{}, {}\n,"])
def test_a_table_of_classes_as_a_spreadsheet_saves_it(row):
    rows = [("Pixel Value", "Class"), (0, "sky"), (5, "sea lion")]
    Path("_classes.csv").write_text("\n".join(row.format(*cells) for cells in rows))
    assert class_list_for([Path()], ()) == {"sky": 0, "sea lion": 5}
