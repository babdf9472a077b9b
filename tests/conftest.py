import gc
import os
import re
import runpy
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import interpreter  # first: Triton reads its mode as it is imported
import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from mmengine.config import config as config_module
from mmengine.dataset import base_dataset
from mmengine.registry import DefaultScope
from serving import file_server
from support import ALONE, edit_coco, toy_train, write_ade, write_class_folders, write_coco, write_squares

import mmmeta
from mmmeta.ops import self_test  # mmmeta, before any test imports mmdet
from mmmeta.report import report_files as report_files
from mmmeta.weights import downloading

WRITE_PICTURES, FORMAT_CODE = report_files.write_pictures, config_module.FormatCode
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


@pytest.fixture(scope="session", autouse=True)
def no_forced_garbage_collection():
    """MMEngine collects garbage for each data set that it builds, which takes longer than a toy run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base_dataset, "gc", SimpleNamespace(collect=lambda: None))
        yield


@pytest.fixture(scope="session", autouse=True)
def float32_unless_asked():
    """A toy run with no config then learns the same on every machine."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("mmmeta.engine.hooks.machine_hooks", "mmmeta.auto.budget"):
            patch.setattr(f"{module}.has_fast_bfloat16", lambda device: False)
        yield


def pytest_collection_finish():
    gc.freeze()  # so that no collection searches all that was imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch_home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(self_test, "_fault", None)
    monkeypatch.setattr(downloading, "PAUSE_SECONDS", 0)


def spaced(text, **_):
    return re.sub(r"(?m)^(\w+)=", r"\1 = ", text), True


@contextmanager
def finishing(in_full):
    """Drawing the report and formatting the config take most of a toy run. Few tests read them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_files, "write_pictures", WRITE_PICTURES if in_full else lambda *_: None)
        patch.setattr(config_module, "FormatCode", FORMAT_CODE if in_full else spaced)
        yield


@pytest.fixture
def finished_in_full():
    """For one of a test's several runs."""
    return lambda: finishing(in_full=True)


@pytest.fixture(autouse=True)
def finished_in_full_if_marked(request):
    with finishing(in_full=bool(request.node.get_closest_marker("whole_output"))):
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Call it with a name and a function that fills a folder. The first worker to ask makes it for all."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "made_once"

    def folder_of(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                with finishing(in_full=True):
                    fill(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder_of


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
    """Call it with a framework's name, to build that framework's types until the test ends."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(DefaultScope.overwrite_default_scope(name))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with file_server() as server:
        yield server


@pytest.fixture
def drive(server, monkeypatch):
    """The server stands in for Google Drive, with each file at its id."""
    monkeypatch.setattr(downloading, "DRIVE_DOWNLOAD", server.url + "/{}")
    return server


@pytest.fixture
def coco(tmp_path):
    return write_coco(tmp_path / "coco")


@pytest.fixture
def ade(tmp_path):
    return write_ade(tmp_path / "ade")


@pytest.fixture(scope="session")
def trained(made_once):
    """Toy runs that have learnt their few images, by head, beside them. Tests must not change them."""

    def train(head, root):
        options = ["optim_wrapper.optimizer.lr=2e-3", "train_dataloader.batch_size=3"]
        options += {
            "retinanet": ["model.test_cfg.score_thr=0.05"],
            "mask_rcnn": ["model.test_cfg.rcnn.score_thr=0.05", "model.train_cfg.rcnn.sampler.num=32"],
            "fpn": [f"train_dataloader.dataset.pipeline.{step}" for step in UNAUGMENTED],
        }[head]
        if head == "fpn":
            data = write_ade(root / "maps", prefix="scene")
        else:
            data = write_coco(root / "coco")
            edit_coco(data, "train", renumber)
            edit_coco(data, "val", renumber)
        config = f"{head}_{'shiftvit_tiny' if head == 'mask_rcnn' else 'poolformer_s12'}"
        assert toy_train(config, data, "--iters", 80, "--work-dir", root / head, options=options) == 0

    return lambda head: made_once(head, lambda root: train(head, root)) / head


@pytest.fixture(scope="session")
def no_config_run(made_once):
    """Runs with no config that have learnt the data beside them, by task. Tests must not change them."""

    def train(task, root):
        flags = dict(weights="none", seed=0, size=64, work_dir=root / "run", cfg_options=ALONE)
        if task == "detection":
            mmmeta.train(data=write_squares(root / "squares"), iters=100, batch_size=8, **flags)
        elif task == "instance_segmentation":
            # At the images' own size. On so few objects, one pixel more or less would change the AP.
            mmmeta.train(data=write_coco(root / "data"), iters=120, **flags | {"size": 80})
        elif task == "semantic_segmentation":
            mmmeta.train(data=write_ade(root / "data", prefix="scene"), iters=60, **flags)
        else:
            mmmeta.train(data=write_class_folders(root / "data"), iters=25, **flags)

    def run_of(task):
        if task == "classification":
            pytest.importorskip("mmpretrain")
        return made_once(task, lambda root: train(task, root)) / "run"

    return run_of


@pytest.fixture(scope="session")
def best(no_config_run):
    return no_config_run("detection")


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
    assert launched and self_test.fault() is None


@pytest.fixture
def unchecked(monkeypatch):
    """Skips the kernels' own check at first use, so that a fault shows as a wrong value."""
    monkeypatch.setattr(self_test, "passes", lambda *_: True)
