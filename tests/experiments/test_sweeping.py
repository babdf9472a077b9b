"""Sweeps and tables. The runs of most tests are made in this process, since starting one takes seconds."""

import csv
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from statistics import mean, stdev

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import metrics_in, stop_at, toy_arguments, write_ade

from mmmeta.cli import main
from mmmeta.config.files.reading import read_config
from mmmeta.experiments import jobs, tables
from mmmeta.experiments.counting import Cost
from mmmeta.experiments.jobs import Job, Slot, run_jobs, slots_for
from mmmeta.experiments.sweeping import Run

MIXERS = "model.backbone.mixers"


@pytest.fixture
def commands(monkeypatch):
    """It has each command of a sweep, which is run in this process."""
    started = []

    def run_here(jobs, slots):
        for job in jobs:
            started.append(job.command)
            job.log.parent.mkdir(parents=True, exist_ok=True)
            job.log.touch()
            yield job, slots[0], main(job.command[3:])

    monkeypatch.setattr(jobs, "run_jobs", run_here)
    return started


def sweep(data, *flags):
    arguments = toy_arguments("fpn_poolformer_s12", data, *flags)
    del arguments[arguments.index("--seed") : arguments.index("--seed") + 2]
    return main(["sweep", *arguments])


def rows_in(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_sweep_survives_a_failure_continues_and_tabulates(ade, commands, monkeypatch, capsys):
    varied = ["--vary", f"{MIXERS}=pooling,nonsense,depthwise_conv", "--seeds", 0, 1]
    with monkeypatch.context() as patch:
        stop_at(patch, 1)
        assert sweep(ade, "--vary", f"{MIXERS}=pooling") == 1
    assert sweep(ade, *varied) == 1
    printed = capsys.readouterr()
    assert "2 of 6 runs failed" in printed.err and printed.out.count("resumed at 1") == 1
    commands.clear()
    assert sweep(ade, *varied) == 1 and len(commands) == 2

    pooling, nonsense, depthwise = rows_in("run/results.csv")
    scores = [metrics_in(f"run/mixers=pooling/seed_{seed}")["aAcc"] for seed in (0, 1)]
    assert scores[0] != scores[1]
    assert [float(pooling[f"aAcc {key}"]) for key in ("mean", "std")] == pytest.approx(
        [mean(scores), stdev(scores)], abs=1e-5
    )
    assert (nonsense["runs"], nonsense["unfinished"], nonsense["mIoU mean"]) == ("0", "2", "")
    assert int(depthwise["params"]) - int(pooling["params"]) == 10 * (24 + 32 + 40 + 48)
    assert r"depthwise\_conv & 2 &" in Path("run/results.tex").read_text()

    assert main(["compare", "run", "--csv", "whole.csv"]) == 0
    compared = rows_in("whole.csv")
    for row in (pooling, depthwise, compared[0], compared[2]):  # each table measures its times anew
        assert float(row["inference ms"]) > 0
        row["inference ms"] = ""
    assert compared == [pooling, nonsense, depthwise]
    runs = sorted(str(path.parent) for path in Path("run").glob("*/*/metrics.json"))
    assert main(["compare", *runs, f"./{runs[0]}", "--csv", "runs.csv", "--latex", "runs.tex"]) == 0
    assert rows_in("runs.csv") == [depthwise, pooling]

    capsys.readouterr()
    assert (
        sweep(ade, *varied, "--iters", 3) == 1 and "differ from these in --iters" in capsys.readouterr().err
    )
    assert sweep(ade, "--vary", "model.backbone.act=ReLU") == 1 and len(commands) == 2


def test_a_table_has_its_caveats_and_never_mixes_data(ade, commands, capsys):
    for kind, suffix in (("images", "jpg"), ("annotations", "png")):
        shutil.copy(ade / kind / f"training/ADE_0.{suffix}", ade / kind / f"validation/copy.{suffix}")
    (ade / "objectInfo150.txt").unlink()
    assert sweep(ade, "--vary", f"{MIXERS}=pooling") == 0
    assert "copy.jpg" in capsys.readouterr().out.rpartition("GMACs")[2]
    (ade / "images/validation/copy.jpg").unlink()
    (ade / "annotations/validation/copy.png").unlink()
    assert sweep(ade, "--vary", f"{MIXERS}=pooling,identity") == 1
    assert str(ade) in capsys.readouterr().err and len(commands) == 1


def test_each_run_of_a_sweep_gets_every_source(commands):
    sources = [write_ade(Path(name), "scene").absolute() for name in ("a", "b")]
    assert sweep(None, "--data", sources[0], "--data", sources[1], "--vary", f"{MIXERS}=pooling") == 0
    cfg = read_config(Path("run/mixers=pooling/seed_0/config.py"))
    assert [Path(item.source) for item in cfg.train_dataloader.dataset.sources] == sources


def test_flags_and_lists_can_vary(ade, commands):
    arguments = ["--vary", "batch-size=2,3", "model.backbone.mixers=[shift,shift,pooling,pooling]"]
    assert sweep(ade, *arguments) == 0
    assert [row["batch_size"] for row in rows_in("run/results.csv")] == ["2", "3"]
    settings = [
        torch.load(path)["meta"]["mmmeta"]["settings"] for path in sorted(Path("run").glob("*/*/iter_2.pth"))
    ]
    assert [item["train_dataloader.batch_size"] for item in settings] == ["2", "3"]
    assert settings[0][MIXERS] == str(["shift", "shift", "pooling", "pooling"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "mixers=a,b"], "neither a flag"),
        (["--vary", "seed=1,2"], "--seeds"),
        (["--vary", "iters=1,2"], "given twice"),
        (["--vary", "accumulate=1,x"], "whole number"),
        (["--vary", "a.b=1,2", "--seeds", *range(501)], "more than 1,000"),
    ],
)
def test_a_mistake_is_refused_before_any_run(ade, commands, arguments, message, capsys):
    assert sweep(ade, *arguments) == 1 and message in capsys.readouterr().err and not commands


@given(st.text(), st.text())
def test_each_setting_has_a_plain_folder_of_its_own(first, second):
    folders = [Run({"a.b": value}, 0, {}).folder for value in (first, second)]
    assert (folders[0].lower() == folders[1].lower()) == (first == second)
    assert len(Path(folders[0]).parts) == 2 and len(folders[0]) < 100 and folders[0].isascii()


def test_the_order_of_the_varied_keys_makes_no_second_run():
    assert Run(dict(a="X", b="y"), 0, {}).folder == Run(dict(b="y", a="X"), 0, {}).folder


def test_names_stay_text_and_a_missing_score_gives_no_mean():
    scores = [{"coco/bbox_mAP": 0.3, "mIoU": None}, {"coco/bbox_mAP": 0.4, "mIoU": 50.0}]
    rows = [tables.Row({"name": r"=1+1 & \input{x}_%"}, scores, Cost(2_000_000, 3_000_000_000))]
    assert tables.as_csv(rows).splitlines()[1].startswith("'=1+1")
    line = r"=1+1 \& \textbackslash{}input\{x\}\_\% & 2 & 2.00 & 3.00 & 35.0 $\pm$ 7.1 & - \\"
    assert line in tables.as_latex(rows).splitlines()


def test_each_gpu_gets_a_run_and_a_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 4, 5}, raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    assert slots_for(9) == [Slot((2, 3), "5"), Slot((4, 5), "7")]
    assert [slot.gpu for slot in slots_for(9, jobs=4)] == ["5", "7", "5", "7"]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert slots_for(1) == [Slot((2, 3, 4, 5))]
    assert slots_for(9, jobs=4) == [Slot((core,)) for core in (2, 3, 4, 5)]


def job(name, code):
    return Job(
        name, [sys.executable, "-c", f"import json, os, signal, sys, time\n{code}"], Path(f"{name}.log")
    )


def test_jobs_run_on_their_slots_and_one_may_fail():
    core = min(os.sched_getaffinity(0))
    tell = "print(json.dumps([*os.sched_getaffinity(0), os.environ['CUDA_VISIBLE_DEVICES']]))"
    events = run_jobs([job("bad", "sys.exit(3)"), job("good", tell)], [Slot((core,), "1")])
    assert [(job.name, status) for job, _, status in events] == [
        ("bad", None),
        ("bad", 3),
        ("good", None),
        ("good", 0),
    ]
    assert json.loads(Path("good.log").read_text()) == [core, "1"]


def test_a_terminated_sweep_lets_its_runs_save():
    saves = "signal.signal(signal.SIGTERM, lambda *_: sys.exit('saved'))"
    jobs = [
        job("first", f"{saves}\nos.kill({os.getpid()}, signal.SIGTERM)\ntime.sleep(60)"),
        job("second", ""),
    ]
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        list(run_jobs(jobs, slots_for(1)))
    assert Path("first.log").read_text() == "saved\n" and not Path("second.log").exists()
    assert signal.getsignal(signal.SIGTERM) is handler
