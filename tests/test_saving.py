"""No file of the user's is lost, and every file is written through `mmmeta.utils.saving`."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import NO_WORKERS, ROOT, SLIM, metrics_in, toy, toy_arguments, toy_train, write_coco

import mmmeta
from mmmeta.cli import main
from mmmeta.utils.saving import RECORD, Folder, NamedFile

RETINANET = "retinanet_poolformer_s12"


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run(*arguments):
    return main(list(map(str, arguments)))


def assert_refused(capsys, name, *arguments):
    before = contents()
    capsys.readouterr()
    assert run(*arguments) == 1
    assert name in capsys.readouterr().err and contents() == before


def photo(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (64, 80, 3), np.uint8)).save(path)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(["user", "write", "remove", "move"]), st.sampled_from(["a", "é/b\n"])))
)
def test_whatever_happens_the_users_files_stay_and_ours_are_replaced(steps):
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        folder, users, wanted = Path(scratch, "out"), set(), {}
        (folder / "é").mkdir(parents=True)
        for number, (step, name) in enumerate(steps):
            if step == "user":
                wanted[name] = f"theirs {number}"
                (folder / name).write_text(wanted[name])
                users.add(name)
            elif step == "move":
                folder = shutil.copytree(folder, Path(scratch, str(number)), copy_function=shutil.copy)
            elif step == "remove":
                Folder(folder).remove(name)
                wanted = {key: text for key, text in wanted.items() if key != name or key in users}
            elif name in users:
                with pytest.raises(mmmeta.UserError, match="--overwrite"):
                    Folder(folder).write(name, "ours")
            else:
                wanted[name] = f"ours {number}"
                Folder(folder).write(name, wanted[name])
            found = {p.relative_to(folder).as_posix(): v.decode() for p, v in contents(folder).items()}
            assert {name: text for name, text in found.items() if name != RECORD} == wanted


def test_a_kill_between_the_record_and_the_rename_leaves_the_old_file_ours(monkeypatch):
    Folder(Path("out")).write("a", "old")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: sys.exit())
        Folder(Path("out")).write("a", "new")
    with open(f"out/{RECORD}", "a") as record:
        record.write('\n["cut of')
    assert Path("out/a").read_text() == "old"
    for text in ("newer", "newest"):
        Folder(Path("out")).write("a", text)
    assert Path("out/a").read_text() == "newest" and len(contents("out")) == 2


def test_overwrite_spares_an_input_under_any_name_and_a_folder():
    photo("a.jpg")
    Path("link.jpg").symlink_to("a.jpg")
    Path("folder.jpg").mkdir()
    with pytest.raises(mmmeta.UserError, match="is an input"):
        NamedFile(Path("a.jpg"), [Path("link.jpg")], overwrite=True)
    with pytest.raises(mmmeta.UserError, match="not a file"):
        NamedFile(Path("folder.jpg"), overwrite=True)


def test_a_photo_inside_the_output_folder_is_an_input(trained, capsys):
    photo("ph/a.jpg"), photo("ph/day2/a.jpg", 1)
    for flags in ([], ["--overwrite"]):
        assert_refused(capsys, "input", "predict", trained("retinanet"), "ph", "--out", "ph/day2", *flags)
    for _ in range(2):  # its own output is none
        assert run("predict", trained("retinanet"), "ph", "--out", "ph/out") == 0
    assert sorted(str(path) for path in Path("ph/out").rglob("*.jpg")) == [
        "ph/out/a.jpg",
        "ph/out/day2/a.jpg",
    ]


@pytest.mark.parametrize(
    ("head", "name"),
    [("fpn", "a.png"), ("fpn", "classes.txt"), ("retinanet", "a.jpg"), ("retinanet", "predictions.json")],
)
def test_predict_replaces_only_its_own_output(head, name, trained, capsys):
    photo("in/a.jpg")
    command = ("predict", trained(head), "in", "--out", "out")
    Path("out").mkdir()
    for turn in (1, 2):  # a file of the user's, and then one of ours that the user changed
        photo(f"out/{name}", turn) if name[0] == "a" else Path("out", name).write_text(f"[{turn}]")
        assert_refused(capsys, name, *command)
        assert run(*command, "--overwrite") == run(*command) == 0


def test_predictions_with_no_record_need_overwrite(trained, capsys):
    photo("in/a.jpg")
    command = ("predict", trained("retinanet"), "in", "--out", "out")
    assert run(*command) == 0
    Path("out", RECORD).unlink()
    assert_refused(capsys, "--overwrite", *command)
    assert run(*command, "--overwrite") == run(*command) == 0


def test_a_named_file_replaces_only_what_mmmeta_wrote(coco, trained, capsys):
    torch.save(mmmeta.PoolFormer(depths=[1] * 4, widths=[8] * 4).state_dict(), "weights.pth")
    for *command, name in (
        ("inspect", coco, "--out", "a.jpg"),
        ("convert", "weights.pth", "--out", "a.safetensors"),
        ("export", trained("retinanet"), "--out", "a.onnx"),
        ("benchmark", RETINANET, "--counts", "--size", 64, "--json", "a.json"),
    ):
        photo(name) if name == "a.jpg" else Path(name).write_text('{"images": []}')
        assert_refused(capsys, name, *command, name)
        assert run(*command, name, "--overwrite") == run(*command, name) == 0
    assert_refused(capsys, "is an input", "inspect", coco, "--out", coco / "val2017/1.jpg", "--overwrite")
    assert_refused(
        capsys, "is an input", "convert", "a.safetensors", "--out", "./a.safetensors", "--overwrite"
    )


def test_a_metrics_dump_spares_the_label_maps(trained, capsys):
    shutil.copytree(trained("fpn").parent / "maps", "maps")
    before, dump = contents("maps"), "test_evaluator.output_dir=maps/annotations/validation"
    assert run("test", trained("fpn"), "--data", "maps", "--work-dir", "again", "--cfg-options", dump) == 1
    assert "is an input" in capsys.readouterr().err and contents("maps") == before


def test_a_config_of_the_users_named_config_py_runs_in_its_work_dir(coco, capsys):
    Path("proj").mkdir()
    Path("proj/config.py").write_text(text := f"_base_ = ['mmmeta::{RETINANET}.py']\nwork_dir = 'there'\n")
    Path("proj/child.py").write_text("_base_ = ['config.py']\n")
    flags = ["--data", coco, "--weights", "none", "--size", 64, "--iters", 1, "--cfg-options"]
    flags += [*toy(RETINANET), *SLIM["retinanet"], *NO_WORKERS]
    assert run("train", "proj/config.py", *flags) == 0
    assert Path("there/iter_1.pth").exists() and Path("proj/config.py").read_text() == text
    for config in ("proj/config.py", "proj/child.py"):
        assert_refused(capsys, "is an input", "train", config, *flags, "--work-dir", "proj", "--overwrite")

    copy = Path("there/config.py").read_text().replace("work_dir = 'there'", "work_dir = 'next'")
    Path("proj/config.py").write_text(copy)
    assert run("train", "proj/config.py") == 0
    assert Path("next/iter_1.pth").exists() and Path("proj/config.py").read_text() == copy


@pytest.mark.parametrize("name", ["config.py", "classes.csv", "metrics.json"])
def test_a_work_dir_with_the_users_files_is_refused(name, coco, trained, capsys):
    Path(name).write_text("mine")
    command = ("train", *toy_arguments(RETINANET, coco, "--work-dir", "."))
    assert_refused(capsys, name, *command)
    if name != "config.py":
        assert_refused(capsys, name, "test", trained("retinanet"), "--work-dir", ".")
    assert run(*command, "--overwrite") == 0 and Path(name).read_text() != "mine"


def test_resuming_keeps_an_edited_config_and_the_users_checkpoints(coco, capsys):
    keep_one = ["default_hooks.checkpoint.max_keep_ckpts=1"]
    assert toy_train(RETINANET, coco, options=keep_one) == 0
    Path("run/config.py").write_text(edited := Path("run/config.py").read_text() + "# my remark\n")
    Path("run/last_checkpoint").write_text("iter_2.pth")
    for name in ("iter_1.pth", "iter_3.pth"):
        Path("run", name).write_text("mine")
    assert_refused(capsys, "iter_3.pth", "train", "run/config.py", "--resume", "--iters", 3)
    Path("run/iter_3.pth").unlink()
    assert run("train", "run/config.py", "--resume", "--iters", 3) == 0
    assert [path.read_text() for path in Path("run").glob("*/earlier_config.py")] == [edited]
    assert sorted(path.name for path in Path("run").glob("iter_*")) == ["iter_1.pth", "iter_3.pth"]


def test_a_test_on_other_data_keeps_the_runs_scores_and_says_what_was_scored(trained, tmp_path):
    shutil.copytree(trained("retinanet"), "run")
    before, table = metrics_in("run"), Path("run/classes.csv").read_text()
    other = write_coco(tmp_path / "other", counts=(1, 2), classes=("dog", "cat"))
    assert run("test", "run", "--data", other) == 0
    first, last = json.loads(Path("run/evaluations.json").read_text())
    assert (first["command"], first["images"], first["metrics"]) == ("train", 3, before)
    assert Path("run", first["folder"], "classes.csv").read_text() == table
    assert (last["command"], last["images"], last["checkpoint"]) == (
        "test",
        2,
        first["checkpoint"].replace(str(trained("retinanet")), str(tmp_path / "run")),
    )
    assert last["labels"] == str(other / "annotations/instances_val2017.json")
    assert last["metrics"] == metrics_in("run") == metrics_in(Path("run", last["folder"])) != before


def test_a_stored_run_with_no_record_keeps_a_copy_of_all_that_a_test_replaces():
    shutil.copytree(ROOT / "tests/fixtures/format_1", ".", dirs_exist_ok=True)
    before = metrics_in("run")
    Path("run/classes.csv").write_text("mine")
    assert run("test", "run") == run("test", "run") == 0
    earlier, *later = json.loads(Path("run/evaluations.json").read_text())
    assert earlier["metrics"] == metrics_in(Path("run", earlier["folder"])) == before and len(later) == 2
    assert Path("run", earlier["folder"], "classes.csv").read_text() == "mine"


_watchers = []
sys.addaudithook(lambda event, arguments: _watchers and _watchers[0](event, arguments))


@pytest.mark.whole_output
def test_every_file_is_written_aside_and_renamed(coco, ade, tmp_path):
    """Python's audit events show each file that is opened for writing, renamed or removed."""
    before, renamed, around = contents(tmp_path), set(), set()
    is_exempt = re.compile(
        r"\.mmmeta[-.]|.*/\d{8}_\d{6}/(vis_data/|[\d_]+\.(log|json))"
    )  # and MMEngine's logs

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (writes or event in ("os.rename", "os.remove", "os.truncate")) or isinstance(
            arguments[0], int
        ):
            return
        path = Path(os.fsdecode(arguments[event == "os.rename"])).absolute()
        if event == "os.remove" and arguments[1] not in (None, -1):  # relative to a temporary folder
            return
        if path.is_relative_to(tmp_path) and not (is_exempt.match(path.name) or is_exempt.match(str(path))):
            is_saving = sys._getframe(3).f_globals["__name__"] == "mmmeta.utils.saving"  # through pathlib
            (renamed if is_saving and not writes else around).add(path)

    _watchers.append(watch)
    try:
        options = ["default_hooks.checkpoint.max_keep_ckpts=1", "val_evaluator.outfile_prefix=dump/found"]
        assert toy_train(RETINANET, coco, "--save-every", 1, options=options) == 0
        assert (
            toy_train(
                "fpn_poolformer_s12", ade, "--work-dir", "seg", options=["val_evaluator.output_dir=maps"]
            )
            == 0
        )
        for command in (
            "train run/config.py --resume --iters 3",
            "test run",
            "predict run coco/val2017 --out out",
            "predict seg coco/val2017 --out out",
            "export run --backbone-only --out model.onnx",
            "convert run/iter_3.pth --out model.safetensors",
            "inspect coco",
            f"benchmark {RETINANET} --counts --size 64 --json report.json",
        ):
            assert main(command.split()) == 0
    finally:
        _watchers.clear()
    after = contents(tmp_path)
    new = {
        path
        for path in after.keys() - before.keys()
        if not is_exempt.match(path.name) and not is_exempt.match(str(path))
    }
    assert not around and len(new) > 30 and new <= renamed  # the last also finds what compiled code wrote
    assert {path: after[path] for path in before} == before
