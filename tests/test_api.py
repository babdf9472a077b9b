"""The public functions: their parameters, their documentation, and two rounds of labelling through them."""

import inspect
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import ALONE, NO_WORKERS, ROOT, mentions, metrics_in, run_the_onnx_example, write_squares

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files.reading import read_config
from mmmeta.flags import flags_of

COMMANDS = dict(inspect="inspect", train="train", evaluate="test", predict="predict", export="export")
AP = "coco/bbox_mAP"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_is_a_parameter_with_its_help(name):
    function = getattr(mmmeta, name)
    parameters = inspect.signature(function).parameters
    assert flags_of(COMMANDS[name]).keys() <= parameters.keys() and "flags" not in parameters
    keywords = [name for name, item in parameters.items() if item.kind == item.KEYWORD_ONLY]
    assert all(f"    {keyword}: " in function.__doc__ for keyword in keywords)


def test_every_public_function_has_an_example():
    functions = [item for item in map(mmmeta.__getattr__, mmmeta._HOMES) if inspect.isfunction(item)]
    assert len(functions) == 8 and all(">>> " in function.__doc__ for function in functions)


def test_the_stub_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_stub.py"))
    assert script["STUB"].read_text() == script["stub_text"](), "run scripts/write_stub.py"


def test_a_type_checker_finds_a_wrong_argument():
    calls = ['data=["a", "b"], minutes=2', "minuts=2", 'recipe="fastest"', 'iters="many"']
    Path("mine.py").write_text("\n".join(["import mmmeta", *(f"mmmeta.train({call})" for call in calls)]))
    # Only the stub and the package's first file are read, which saves a minute.
    Path("mmmeta").mkdir()
    for name in ("__init__.py", "api.pyi"):
        shutil.copy(ROOT / "mmmeta" / name, "mmmeta")
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports", "mine.py"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert {line.split(":")[1] for line in lines if line.startswith("mine.py") and "error" in line} == {
        "3",
        "4",
        "5",
    }


def test_a_folder_is_predicted_by_the_function_and_the_model_says_so(best):
    photos = best.parent / "squares/images/val"
    with pytest.raises(mmmeta.UserError, match=r"mmmeta\.predict"):
        mmmeta.load(best).predict(photos)
    done = mmmeta.predict(best, photos, "found", no_draw=True)
    records = json.loads(Path("found/predictions.json").read_text())
    assert len(done.done) == 8 and not done.skipped and sum(done.counts.values()) == len(records) > 0


def new_photos():
    """Twelve other scenes, under names that the first round's data has too. Return their true labels."""
    more = write_squares(Path("more"), (52, 0))
    for number in range(12):
        Path("photos").mkdir(exist_ok=True)
        Image.open(more / f"images/train/{40 + number}.png").save(f"photos/{number}.png")
    return [(more / f"labels/train/{40 + number}.txt").read_text() for number in range(12)]


def correct_some(truth):
    for number in range(4):
        Path(f"batch/train/labels/{number}.txt").write_text(truth[number])


def check_the_second_round(first):
    cfg = read_config(Path("second/config.py"))
    assert [Path(item.source).name for item in cfg.train_dataloader.dataset.sources] == ["squares", "batch"]
    assert [Path(item.source).name for item in cfg.val_dataloader.dataset.sources] == ["squares"]
    (entry,) = json.loads(Path("second/evaluations.json").read_text())[:1]
    assert entry["earlier_metrics"][AP] == metrics_in(first)[AP] and entry["metrics"][AP] > 0.4
    shutil.copy("photos/0.png", "photo.jpg")
    found = [line.split()[0] for line in run_the_onnx_example("detection")]
    assert found and set(found) >= set(mmmeta.load("second").predict("photo.jpg").names)


def test_two_rounds_by_commands(best, capsys):
    truth = new_photos()
    assert main(["predict", str(best), "photos", "--out", "batch", "--format", "yolo"]) == 0
    correct_some(truth)
    data = ["--data", str(best.parent / "squares"), "--data", "batch"]
    assert main(["inspect", *data]) == 0
    flags = ["--weights", str(best), "--iters", "20", "--seed", "0", "--work-dir", "second"]
    assert main(["train", *data, *flags, "--cfg-options", *NO_WORKERS]) == 0
    shown = capsys.readouterr().out
    assert mentions(shown, "squares", 32, 8, "batch", 12) and mentions(
        shown, AP, f"{metrics_in(best)[AP]:.3f}"
    )
    assert main(["compare", str(best), "second"]) == 0
    assert main(["export", "second", "--out", "model.onnx"]) == 0
    check_the_second_round(best)


@pytest.mark.whole_output
def test_two_rounds_from_python(best):
    truth = new_photos()
    assert len(mmmeta.predict(best, "photos", out="batch", format="yolo").done) == 12
    correct_some(truth)
    data = [best.parent / "squares", "batch"]
    found = mmmeta.inspect(data)
    assert (found.splits["train"].images, found.splits["val"].images, found.faults) == (44, 8, [])
    second = mmmeta.train(data=data, weights=best, iters=20, seed=0, work_dir="second", cfg_options=ALONE)
    assert second.earlier_metrics[AP] == metrics_in(best)[AP]
    assert mentions(second.report.read_text(), "earlier model", f"{metrics_in(best)[AP]:.3f}")
    assert mmmeta.export("second", "model.onnx").outputs == ["boxes", "scores", "labels"]
    check_the_second_round(best)
    assert mmmeta.evaluate("second").metrics == second.metrics
