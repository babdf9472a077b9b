"""Importing mmmeta is light, and its types are found whichever package comes first."""

import ast
import json
import re
import sys
from importlib.metadata import packages_distributions, requires

import pytest
from support import ROOT, run_python

HEAVY = ("mmcv", "mmdet", "mmseg", "torchvision", "transformers", "onnx", "torch._dynamo", "mmengine.runner")


def modules_after(script):
    return set(run_python("-c", f"import sys\n{script}\nprint(*sys.modules)").stdout.splitlines()[-1].split())


def test_help_needs_no_torch():
    script = """
import contextlib
from mmmeta.cli import COMMANDS, main
for command in ([], *([name] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
"""
    found = modules_after(script)
    assert "mmmeta.cli.train" in found and not found & {"torch", "mmengine", *HEAVY}


def test_a_backbone_is_built_loaded_and_trained_with_no_host():
    script = """
import mmmeta, torch
from mmmeta.registry import MODELS
torch.save(mmmeta.PoolFormer("s12").state_dict(), "weights.pth")
weights = dict(type="Pretrained", checkpoint="weights.pth")
model = MODELS.build(dict(type="mmmeta.PoolFormer", init_cfg=weights))
model.init_weights()
for model in (model, mmmeta.create_backbone("shiftvit_tiny_light"), mmmeta.MetaFormer("caformer_s18")):
    model(torch.ones(1, 3, 32, 32))[-1].sum().backward()
"""
    assert modules_after(script) & {"torch", *HEAVY} == {"torch"}


@pytest.mark.parametrize("imports", ["mmmeta, mmdet, mmengine.runner", "mmdet, mmengine.runner, mmmeta"])
def test_the_hosts_runner_finds_every_type_in_either_order(imports):
    types = json.loads((ROOT / "tests/fixtures/interface.json").read_text())["types"]
    modules_after(f"""
import {imports}, os, shutil
from mmengine import Config, registry
from mmengine.model import BaseModule
assert isinstance(registry.MODELS.build(dict(type="PoolFormer", _scope_="mmmeta")), BaseModule)
shutil.copytree({str(ROOT / "tests/fixtures/format_1")!r}, ".", dirs_exist_ok=True)
cfg = Config.fromfile("run/config.py")
cfg.merge_from_dict({{"resume": True, "load_from": "run/iter_150.pth", "train_cfg.max_iters": 151}})
runner = mmengine.runner.Runner.from_cfg(cfg)
runner.train()
assert os.path.exists("run/iter_151.pth") and runner.val_loop.run()["coco/bbox_mAP"] > 0
assert all(getattr(registry, kind).get("mmmeta." + name) for kind, names in {types}.items() for name in names)
""")


def test_what_is_imported_is_declared():
    imported = set()
    for path in (ROOT / "mmmeta").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {
                    (getattr(node, "module", None) or name.name).split(".")[0] for name in node.names
                }

    def plain(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    declared, owners = set(map(plain, requires("mmmeta"))), packages_distributions()
    outside = imported - sys.stdlib_module_names - {"mmmeta"}
    assert "cv2" in outside and not {name for name in outside if not declared & set(map(plain, owners[name]))}


def test_the_lowest_versions_are_the_declared_floors():
    floors = dict(re.findall(r'^        "([\w-]+)>=([\d.]+)', (ROOT / "setup.py").read_text(), re.M))
    pinned = dict(
        re.findall(
            r"^([\w-]+)==([\d.]+?)(?:\.0)?(?:\.\*)?$", (ROOT / "lowest-versions.txt").read_text(), re.M
        )
    )
    assert len(floors) > 9 and floors.items() <= pinned.items()
