import os
import runpy
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import interpreter  # first: Triton reads its mode as it is imported
import pytest
import torch
from hypothesis import HealthCheck, settings
from mmengine.registry import DefaultScope
from support import ALONE, edit_coco, toy_train, write_ade, write_coco, write_squares

import mmmeta
from mmmeta.ops import gate  # mmmeta, before any test imports mmdet

SLOWER = Path(__file__).with_name("slower.txt").read_text().splitlines()
UNAUGMENTED = ("2.ratio_range=(1.0,1.0)", "5.brightness_delta=0", "5.contrast_range=(1,1)")

settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if item.name in SLOWER:
        item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch_home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gate, "_fault", None)


@pytest.fixture(scope="session")
def shared():
    if "MMMETA_SHARED" not in os.environ:
        pytest.skip("MMMETA_SHARED is not set")
    return (Path(__file__).parents[1] / os.environ["MMMETA_SHARED"]).resolve()


@pytest.fixture(scope="session")
def seeded(shared):
    """The weights and inputs behind the authors' reference outputs."""
    return SimpleNamespace(**runpy.run_path(str(shared / "reference" / "seeded.py")))


@pytest.fixture
def scope():
    """Call it with a host's name, to build that host's types until the test ends."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(DefaultScope.overwrite_default_scope(name))


@pytest.fixture
def coco(tmp_path):
    return write_coco(tmp_path / "coco")


@pytest.fixture
def ade(tmp_path):
    return write_ade(tmp_path / "ade")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Toy runs that have learnt their few images, by head. Tests must not change them."""
    root = tmp_path_factory.mktemp("trained")
    coco, maps = write_coco(root / "coco"), write_ade(root / "maps", prefix="scene")
    for split in ("train", "val"):
        edit_coco(coco, split, renumber)

    @cache
    def run_of(head):
        options = ["optim_wrapper.optimizer.lr=2e-3", "train_dataloader.batch_size=3"]
        options += {
            "retinanet": ["model.test_cfg.score_thr=0.05"],
            "mask_rcnn": ["model.test_cfg.rcnn.score_thr=0.05", "model.train_cfg.rcnn.sampler.num=32"],
            "fpn": [f"train_dataloader.dataset.pipeline.{step}" for step in UNAUGMENTED],
        }[head]
        config = f"{head}_{'shiftvit_tiny' if head == 'mask_rcnn' else 'poolformer_s12'}"
        flags = ("--iters", 80, "--work-dir", root / head)
        assert toy_train(config, maps if head == "fpn" else coco, *flags, options=options) == 0
        return root / head

    return run_of


@pytest.fixture(scope="session")
def best(tmp_path_factory):
    """A detector of the best recipe that has learnt its squares, beside them. Tests must not change it."""
    root = tmp_path_factory.mktemp("best")
    flags = dict(weights="none", iters=100, batch_size=8, seed=0, size=64, cfg_options=ALONE)
    return mmmeta.train(data=write_squares(root / "squares"), work_dir=root / "run", **flags).work_dir


def renumber(content):
    """Category ids that are neither labels nor labels plus one."""
    for category in content["categories"]:
        category["id"] *= 7
    for annotation in content["annotations"]:
        annotation["category_id"] *= 7


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


@pytest.fixture
def kernels(device, monkeypatch):
    """A device on which the Triton kernels run, the CPU by the interpreter. Some must be launched."""
    if device == "cpu" and not interpreter.ACTIVE:
        pytest.skip("needs Triton, in a process with no GPU")
    if device == "cpu":
        interpreter.switch_on(monkeypatch)
    launched = interpreter.record_launches(monkeypatch)
    yield SimpleNamespace(device=device, launched=launched)
    assert launched and gate.fault() is None


@pytest.fixture
def unchecked(monkeypatch):
    """Skips the kernels' own check at first use, so that a fault shows as a wrong value."""
    monkeypatch.setattr(gate, "passes", lambda *_: True)
