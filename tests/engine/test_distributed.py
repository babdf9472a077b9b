"""Two real processes on loopback."""

import json
import os
import subprocess
import sys
import time

import pytest
import torch
from children import free_port, two_ranks
from support import ROOT, metrics_in, toy_arguments, weights_in

from mmmeta.cli import main
from mmmeta.utils.errors import LOST_PEER

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two processes need two GPUs, or none")

# Trains each list of arguments in turn, since starting a process takes longer than a run.
DRIVER = """
import atexit, json, os, pathlib, sys, torch
threads = lambda: [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
atexit.register(lambda: print(f"gloo threads at exit: {sum('gloo' in name for name in threads())}"))
from mmmeta.cli import main
from mmmeta.report.display import RunDisplay
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

RunDisplay.after_train = lambda self, runner: torch.save(
    runner.model.module.state_dict(), f"{runner.work_dir}-rank{runner.rank}.pt"
)


def exchange(_, bucket):
    os.write(1, b"gradients exchanged\\n" * bucket.is_last())
    return allreduce_hook(None, bucket)


RunDisplay.before_run = lambda self, runner: runner.model.register_comm_hook(None, exchange)
written, writing = [], os.O_WRONLY | os.O_RDWR
sys.addaudithook(lambda event, args: event == "open" and args[2] & writing and written.append(str(args[0])))
for arguments in json.loads(sys.argv[1]):
    assert main(["train", *arguments]) == 0
mine = [path for path in written if not path.isdigit() and os.path.abspath(path).startswith(os.getcwd())]
assert bool(mine) == (os.environ["RANK"] == "0"), mine
"""


def test_every_head_trains_and_scores_as_in_one_process(trained):
    runs = {}
    for head, backbone in dict(
        retinanet="poolformer_s12", mask_rcnn="shiftvit_tiny", fpn="poolformer_s12"
    ).items():
        start = trained(head)
        flags = (
            "--batch-size",
            2,
            "--work-dir",
            head,
            "--weights",
            start / "iter_80.pth",
            "--accumulate",
            1 + (head == "mask_rcnn"),
        )
        data, frozen = (
            start.parent / ("maps" if head == "fpn" else "coco"),
            ["model.backbone.frozen_stages=2"],
        )
        runs[head] = toy_arguments(f"{head}_{backbone}", data, *flags, options=frozen)
    with two_ranks(DRIVER, json.dumps(list(runs.values()))) as ranks:
        assert [rank.wait() for rank in ranks] == [0, 0], ranks[0].output + ranks[1].output
    output = ranks[0].output + ranks[1].output
    assert output.count("x 2 processes") == 3
    # Runs x steps x processes, however many passes a step has.
    assert output.count("gradients exchanged") == 3 * 2 * 2
    assert output.count("gloo threads at exit: 0") == 2
    for head in runs:
        saved = weights_in(f"{head}/iter_2.pth")
        for rank in (0, 1):
            torch.testing.assert_close(
                dict(torch.load(f"{head}-rank{rank}.pt", "cpu")), dict(saved), rtol=0, atol=0
            )
        assert main(["test", head, "--work-dir", "alone"]) == 0
        assert (
            metrics_in("alone") == pytest.approx(metrics_in(head), abs=0.011)
            and max(metrics_in(head).values()) > 0.3
        )


@pytest.mark.slow
def test_the_customary_scripts(trained):
    env = {**os.environ, "PYTHON": sys.executable, "PORT": free_port()}
    config, *flags = toy_arguments(
        "retinanet_poolformer_s12", trained("retinanet").parent / "coco", "--weights", trained("retinanet")
    )
    subprocess.run([ROOT / "tools/dist_train.sh", config, "2", *flags], env=env, check=True)
    scoring = ["run/config.py", "run/iter_2.pth", "2", "--work-dir", "again"]
    subprocess.run([ROOT / "tools/dist_test.sh", *scoring], env={**env, "PORT": free_port()}, check=True)
    assert metrics_in("again") == metrics_in("run") and metrics_in("run")["coco/bbox_mAP"] > 0.2


def test_under_slurm_a_dead_rank_ends_the_job(coco):
    arguments = toy_arguments("retinanet_poolformer_s12", coco, "--iters", 100_000, "--launcher", "slurm")
    code = "import sys, mmmeta.cli; sys.exit(mmmeta.cli.main(['train', *sys.argv[1:]]))"
    with two_ranks(code, *arguments, under_slurm=True) as ranks:
        while "train [" not in ranks[0].output:
            assert ranks[0].process.is_alive(), ranks[0].output
            time.sleep(0.1)
        ranks[1].kill()
        assert ranks[0].wait() == 1
    assert LOST_PEER in ranks[0].output


# Its process lingers after the error, as one does whose NCCL is stuck, so no connection closes.
FAILING = """
import os, sys, time
from mmmeta import UserError
from mmmeta.cli import main
from mmmeta.report.display import RunDisplay


def fail(self, runner, **_):
    if runner.rank == 1 and runner.iter == 2:
        raise UserError("a bad image")


RunDisplay.before_train_iter = fail
main(["train", *sys.argv[1:]])
time.sleep(600)
"""


def test_an_error_on_one_process_ends_the_others(coco):
    with two_ranks(FAILING, *toy_arguments("retinanet_poolformer_s12", coco, "--iters", 9)) as ranks:
        assert ranks[0].wait() == 1
    assert LOST_PEER in ranks[0].output
    assert "a bad image" in ranks[1].output
