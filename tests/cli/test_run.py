"""The frameworks' own scripts, through `mmmeta run`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from mmengine.config import Config
from support import NO_WORKERS, ROOT, SLIM, metrics_in, run_python, torchrun, toy

from mmmeta.cli import build_parser, main
from mmmeta.config.files.reading import find_config
from mmmeta.config.files.stored import default_checkpoint


def run(*arguments):
    with patch.dict(os.environ):  # the scripts set LOCAL_RANK
        assert main(["run", *map(str, arguments)]) == 0


def scores_in(folder):
    return json.loads(next(Path(folder).glob("*/*.json")).read_text())


def by_hand(name, data):
    """A config with the frameworks' own types throughout, but for the backbone."""
    cfg = Config.fromfile(find_config(f"{name}_poolformer_s12"))
    options = dict(item.split("=") for item in [*toy(name), *SLIM[name], *NO_WORKERS])
    cfg.merge_from_dict({key: json.loads(value) for key, value in options.items()})
    cfg.model.backbone.init_cfg, cfg.test_dataloader = None, cfg.val_dataloader
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.update(persistent_workers=False, dataset={**loader.dataset, "data_root": str(data)})
        next(step for step in loader.dataset.pipeline if "scale" in step).scale = (64, 64)
        loader.dataset.update({} if name == "fpn" else dict(metainfo=dict(classes=("cat", "dog"))))
    if name == "fpn":
        cfg.train_cfg.max_iters, cfg.model.data_preprocessor.size = 2, (128, 128)
    else:
        cfg.train_cfg.max_epochs, cfg.model.bbox_head.num_classes = 1, 2
        cfg.val_evaluator.ann_file = cfg.test_evaluator.ann_file = (
            f"{data}/annotations/instances_val2017.json"
        )
    cfg.dump("mine.py")


@pytest.mark.parametrize(("host", "head"), [("mmdet", "retinanet"), ("mmseg", "fpn")])
def test_a_saved_run_tests_to_its_own_score_and_trains_again(host, head, trained):
    shutil.copytree(trained(head), "run")
    run(f"{host}::tools/test.py", "run/config.py", default_checkpoint(Path("run")), "--work-dir", "tested")
    assert metrics_in("run").items() <= scores_in("tested").items()
    run(
        f"{host}::tools/train.py",
        "run/config.py",
        "--work-dir",
        "again",
        "--cfg-options",
        "train_cfg.max_iters=2",
    )
    assert Path("again/iter_2.pth").is_file() and Config.fromfile("run/config.py").custom_imports.imports == [
        "mmmeta"
    ]


def test_mmsegs_scripts_take_a_config_written_by_hand(ade):
    by_hand("fpn", ade)
    run("mmseg::tools/train.py", "mine.py", "--work-dir", "mine")
    run("mmseg::tools/test.py", "mine.py", "mine/iter_2.pth", "--work-dir", "dumped", "--out", "theirs")
    dump = "test_evaluator.output_dir=ours"
    assert main(["test", "mine.py", "mine/iter_2.pth", "--work-dir", "again", "--cfg-options", dump]) == 0
    # So short a run scores near 0, so the label maps themselves are compared.
    maps = [[path.read_bytes() for path in sorted(Path(name).glob("*.png"))] for name in ("theirs", "ours")]
    assert maps[0] == maps[1] and len(set(maps[0])) == 3


@pytest.mark.parametrize("saved", [False, True])
def test_mmdets_scripts_lead_to_a_confusion_matrix(saved, coco, trained):
    if saved:
        config, checkpoint = trained("retinanet") / "config.py", trained("retinanet") / "iter_80.pth"
    else:
        by_hand("retinanet", coco)
        config, checkpoint = "mine.py", "mine/epoch_1.pth"
        script = ["-m", "mmmeta", "run", "mmdet::tools/train.py"]
        run_python(*torchrun(*script, config, "--work-dir", "mine", "--launcher", "pytorch"))
    run("mmdet::tools/test.py", config, checkpoint, "--out", "found.pkl", "--work-dir", "tested")
    run("mmdet::tools/analysis_tools/confusion_matrix.py", config, "found.pkl", "matrix")
    assert Path("matrix/confusion_matrix.png").stat().st_size > 1000


def test_a_script_gets_its_arguments_neighbours_workers_and_status():
    Path("kit").mkdir()
    Path("kit/beside.py").write_text("STATUS = 7")
    Path("kit/script.py").write_text(
        """
import multiprocessing, sys, beside
print(__name__, "mmmeta" in sys.modules, *sys.argv[1:], flush=True)
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process()
    worker.start(), worker.join()
    sys.exit(beside.STATUS)
"""
    )
    command = [sys.executable, "-m", "mmmeta", "run", "kit/script.py", "--debug", "-h", "a b"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{name} True --debug -h a b" for name in ("__main__", "__mp_main__")]
    assert done.returncode == 7


def test_a_scripts_fault_is_not_called_ours(capsys):
    Path("broken.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        main(["run", "broken.py"])
    assert main(["run", "absent.py"]) == 1 and "absent.py is not a file" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["train", "test"])
def test_the_slurm_scripts_give_srun_a_whole_command(command):
    Path("srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    Path("srun").chmod(0o755)
    environment = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "GPUS": "4", "SRUN_ARGS": "--time 60"}
    script = [ROOT / f"tools/slurm_{command}.sh", "gpu", "my job", "my config.py", "a $(place)", "--amp"]
    words = subprocess.check_output(script, env=environment, text=True).splitlines()
    assert {"--partition=gpu", "--job-name=my job", "--gres=gpu:4", "--ntasks=4", "--time", "60"} <= set(
        words
    )
    first = words.index(str(ROOT / f"tools/{command}.py")) + 1
    parsed = vars(build_parser().parse_args([command, *words[first:]]))
    assert parsed["launcher"] == "slurm" and parsed["amp"]
    assert {"my config.py", "a $(place)"} <= set(map(str, parsed.values()))


@pytest.mark.parametrize(
    ("head", "script"), [("mask_rcnn", "mmdet::tools/analysis_tools"), ("fpn", "mmseg::tools/analysis_tools")]
)
def test_the_frameworks_draw_a_runs_training_samples(trained, head, script):
    config = trained(head) / "config.py"
    run_python(
        "-m", "mmmeta", "run", f"{script}/browse_dataset.py", config, "--output-dir", "drawn", "--not-show"
    )
    assert len(list(Path("drawn").iterdir())) == (4 if head == "fpn" else 6)
