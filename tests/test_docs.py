"""What the docs tell a reader to type works."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS
from support import ROOT

import mmmeta
from mmmeta import compat
from mmmeta.cli import build_parser
from mmmeta.config.reading import find_config
from mmmeta.weights.catalogue import PUBLISHED
from mmmeta.weights.sources import cache_path

PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / page], re.S)


def test_every_command_parses_and_names_a_config_that_exists():
    lines = [
        line for page in PAGES for block in blocks(page, "(?:sh|console)") for line in block.splitlines()
    ]
    commands = [
        shlex.split(match[1], comments=True)
        for line in lines
        if (match := re.match(r"(?:\$ )?mmmeta (.*)", line))
    ]
    assert len(commands) > 15
    for arguments in map(build_parser().parse_args, commands):
        if re.match(r"\w+::|(retinanet|mask_rcnn|fpn|cls)_", getattr(arguments, "config", "") or ""):
            assert find_config(arguments.config).is_file()


def test_every_link_leads_to_a_page_and_a_heading():
    links = [
        (page, link) for page, text in PAGES.items() for link in re.findall(r"\]\((?!http)(.+?)\)", text)
    ]
    assert len(links) > 30
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        headings = re.findall("^#+ (.*)", PAGES.get(target, ""), re.M)
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert target.is_file() and anchor in ["", *anchors], (page.name, link)


def test_the_readmes_snippet_builds_a_detector(scope):
    (snippet,) = blocks("README.md", "python")
    Path("mine.py").write_text(f"_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'\n{snippet}")
    scope("mmdet")
    with torch.device("meta"):
        model = MODELS.build(Config.fromfile("mine.py").model)
    assert type(model).__name__ == "FasterRCNN" and isinstance(model.backbone, mmmeta.PoolFormer)


def test_the_examples_of_backbones_run():
    names = {}
    for block in blocks("docs/models.md", "python")[:2]:
        exec(block, names)
    models = [MODELS.build(names[name]) for name in ("backbone", "vit_like", "mixer_like", "hybrid")]
    with torch.no_grad():
        assert [model(torch.ones(1, 3, 224, 224))[-1].shape for model in models] == [(1, 512, 7, 7)] * 4


@pytest.mark.parametrize("index", range(3))
def test_the_examples_for_other_libraries_train_the_published_weights(index):
    published = mmmeta.PoolFormer(out_norm=False).state_dict()
    (path := cache_path(PUBLISHED["poolformer_s12"].url)).parent.mkdir(parents=True)
    torch.save(published, path)
    exec(blocks("docs/other-libraries.md", "python")[index], names := {})
    model = names[("backbone", "detector", "segmentor")[index]]
    stem = next(part for part in model.modules() if isinstance(part, mmmeta.MetaFormer)).stem.conv.weight
    assert names["loss"].isfinite() and stem.grad.any()
    assert torch.allclose(stem, published["stem.conv.weight"], atol=1e-3)


def test_the_example_of_predicting_runs(trained, coco):
    shutil.copytree(trained("retinanet"), "run")
    shutil.copy(coco / "val2017/1.jpg", "photo.jpg")
    exec(blocks("docs/predict.md", "python")[0], names := {})
    assert names["found"].names[0] == "dog"


def test_the_table_of_changes_to_the_process_has_a_row_for_each_repair():
    section = PAGES[ROOT / "docs/architecture.md"].partition("## What importing")[2].partition("\n## ")[0]
    rows = set(re.findall(r"^\| `(\w+)\.py`", section, re.M))
    assert rows == {*compat._AFTER_IMPORT, "mmcv_ext", "mmcv_ceiling", "import_hooks"}
