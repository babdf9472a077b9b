"""The report of real runs."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import edit_coco, metrics_in

import mmmeta
from mmmeta.cli import main
from mmmeta.config.files.reading import read_config
from mmmeta.evaluation.analysis.objects import ObjectAnalysis
from mmmeta.report import advice, page, plots
from mmmeta.report.setting import setting_of
from mmmeta.tasks import TASKS

ALONE = {"test_dataloader.num_workers": 0}
ODD_NAME = "<img src=x onerror=document.title=1>"


def rows_in(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.whole_output
def test_faults_in_the_labels_are_found_and_names_stay_text(best, opened):
    shutil.copytree(best.parent / "squares", "data")
    Path("data/images/val/0.png").rename(f"data/images/val/{ODD_NAME}.png")  # which loses its labels
    Path("data/labels/val/0.txt").unlink()
    first, second = Path("data/labels/val/1.txt").read_text().splitlines()
    Path("data/labels/val/1.txt").write_text(f"{first}\n{1 - int(second[0])}{second[1:]}\n")
    done = mmmeta.evaluate(best, data="data", work_dir="out", cfg_options=ALONE)

    rows = rows_in("out/suspects.csv")
    (swapped,) = [row for row in rows if row["label"]]
    assert {swapped["label"], swapped["prediction"]} == {"'=red", "<b>green</b>"}
    assert (swapped["file"], swapped["annotation_id"]) == (str(Path("data/images/val/1.png").absolute()), "2")
    x, y, side, _ = (64 * float(value) for value in second.split()[1:])
    assert json.loads(swapped["box"]) == pytest.approx([x - side / 2, y - side / 2, side, side], abs=0.1)
    assert {Path(row["file"]).stem for row in rows if not row["label"]} == {ODD_NAME}

    tab = opened(done.report)
    assert tab.inner_text("h1").startswith(f"{done.metrics['coco/bbox_mAP']:.3f} box AP")
    assert float(tab.inner_text("#threshold")) == done.score_threshold
    assert tab.locator("#suspects .card b").all_inner_texts() == [Path(row["file"]).name for row in rows]
    assert tab.locator("#gallery .card b").first.inner_text() == f"{ODD_NAME}.png"
    assert sorted(tab.locator("#classes tbody th").all_inner_texts()) == ["<b>green</b>", "=red"]


@pytest.mark.parametrize("task", [task.name for task in TASKS])
def test_each_tasks_run_has_a_page_whose_images_open(task, no_config_run, opened):
    run = no_config_run(task)
    tab = opened(run / "report.html")
    facts = tab.inner_text("#facts")
    assert "MetaFormer" in facts and ".pth" in facts and "labelled in " in facts
    assert run.parent.parent.name not in (run / "report.html").read_text()
    assert "own metric" not in tab.inner_text("#scores") and tab.inner_text("#certainty")
    assert [row["class"].lstrip("'") for row in rows_in(run / "classes.csv")] == list(
        mmmeta.load(run).classes
    )
    assert (run / "suspects.csv").read_text().startswith("file,box,annotation_id,label,prediction,score,")
    tab.locator("#gallery .card").first.click()
    assert (
        any(folder.joinpath(tab.inner_text("#path")).is_file() for folder in run.parent.iterdir())
        and tab.locator("#panes svg").first.bounding_box()["width"] > 400
    )
    masks = [tab.locator(f"#panes .{layer} .mask").count() for layer in ("label", "prediction")]
    assert all(masks) if task == "instance_segmentation" else not any(masks)


@pytest.mark.parametrize("task", ["instance_segmentation", "semantic_segmentation"])
def test_the_advised_commands_train(task, no_config_run):
    shutil.copytree(no_config_run(task), "it's a run")
    checkpoint = str(next(Path("it's a run").absolute().glob("iter_*.pth")))
    setting = setting_of(read_config(Path("it's a run/config.py")), "test", checkpoint, Path("elsewhere"))
    program, *arguments = shlex.split(advice.larger(setting).command)
    assert program == "mmmeta" and main([*arguments, "--iters", "1"]) == 0
    folder = Path(arguments[-1])
    again = setting_of(read_config(folder / "config.py"), "val", str(folder / "iter_1.pth"), folder)
    assert again.size == int(arguments[3]) > setting.size
    assert main(shlex.split(advice.longer(again).command)[1:]) == 0
    assert Path(f"{folder}_longer/iter_2.pth").exists()

    assert main(["train", str(folder), "--resume", "--iters", "2"]) == 0
    resumed = setting_of(read_config(folder / "config.py"), "val", str(folder / "iter_2.pth"), folder)
    assert main(shlex.split(advice.longer(resumed).command)[1:]) == 0
    assert Path(f"{folder}_longer2/iter_4.pth").exists()


def test_a_suspect_has_the_id_that_its_file_gives_it(coco):
    from mmmeta.evaluation.coco_metric import CocoMetric

    path = edit_coco(coco, "val", lambda content: content["annotations"][0].update(id=900))
    assert [item["id_in_file"] for item in CocoMetric(str(path)).truth["annotations"]] == [900, 2, 3]


def test_one_point_is_no_curve():
    losses = [{"step": 1, "loss": 2.0}, {"step": 2, "loss": 1.0}]
    alone = plots.run_plot(losses, "mAP", by_epoch=False)
    assert alone[1] and alone == plots.run_plot([*losses, {"step": 2, "mAP": 0.5}], "mAP", by_epoch=False)
    assert not plots.run_plot([losses[0], {"step": 2, "mAP": 0.5}], "mAP", by_epoch=False)[1]


def test_the_kept_predictions_give_the_score_in_pycocotools(trained):
    run = trained("mask_rcnn")
    done = mmmeta.evaluate(run, work_dir="out", cfg_options=ALONE)
    truth = COCO(run.parent / "coco/annotations/instances_val2017.json")
    truth.dataset["info"] = {}
    for kind in ("bbox", "segm"):
        scoring = COCOeval(truth, truth.loadRes("out/test_predictions.json"), kind)
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        assert 0.1 < scoring.stats[0] == pytest.approx(done.metrics[f"coco/{kind}_mAP"], abs=1e-3)


@pytest.mark.parametrize(
    "owner, part", [(page, "render"), (ObjectAnalysis, "observe"), (ObjectAnalysis, "findings")]
)
@pytest.mark.whole_output
def test_a_failing_report_costs_no_result(best, monkeypatch, capsys, owner, part):
    monkeypatch.setattr(owner, part, lambda *_: 1 / 0)
    shutil.copytree(best, "run")
    done = mmmeta.evaluate("run", cfg_options=ALONE)
    assert done.metrics == metrics_in("run") == metrics_in(best) and (done.report is None) == (
        part == "render"
    )
    assert capsys.readouterr().out.count("ZeroDivisionError") == 1


def test_the_runs_threshold_is_the_default_and_other_data_does_not_move_it(best, trained):
    shutil.copytree(best, "run")
    (entry,) = json.loads(Path("run/evaluations.json").read_text())
    later = {**entry, "command": "test", "labels": "other", "score_threshold": 0.99}
    Path("run/evaluations.json").write_text(json.dumps([entry, later]))
    assert mmmeta.load("run").score_threshold == entry["score_threshold"] != 0.3
    paper = trained("retinanet")
    assert (
        mmmeta.load(paper).score_threshold
        == 0.3
        != mmmeta.load(paper, score_threshold="best").score_threshold
    )
    Path("run/evaluations.json").unlink()
    with pytest.raises(mmmeta.UserError, match="mmmeta test"):
        mmmeta.load("run", score_threshold="best")
