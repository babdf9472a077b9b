"""--tta, --show-dir, --out and --format-only, against the frameworks' own scripts and pycocotools."""

import json
import os
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.structures import InstanceData
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import metrics_in

import mmmeta
from mmmeta.cli import main
from mmmeta.config import tta
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.config.files.stored import default_checkpoint, history_in
from mmmeta.models.heads.det_tta import DetTTAModel

HEADS = {"retinanet": "mmdet", "mask_rcnn": "mmdet", "fpn": "mmseg"}
MAIN_SCORES = {"retinanet": "coco/bbox_mAP", "mask_rcnn": "coco/segm_mAP", "fpn": "mIoU"}


def score_of(labels, results, iou_type):
    truth = COCO(labels)
    truth.dataset["info"] = {}
    evaluation = COCOeval(truth, truth.loadRes(results), iou_type)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("head", HEADS)
def test_tta_scores_as_the_frameworks_own_script_does(trained, head, monkeypatch):
    run = trained(head)
    views = []
    features = mmmeta.MetaFormer.features
    with monkeypatch.context() as counting:
        counting.setattr(mmmeta.MetaFormer, "features", lambda *args: views.append(1) or features(*args))
        outcome = mmmeta.evaluate(run, tta=True, work_dir="ours", show_dir="shown")
    arguments = [run / "config.py", default_checkpoint(run), "--tta", "--work-dir", "theirs"]
    with patch.dict(os.environ):  # the scripts set LOCAL_RANK
        assert main(["run", f"{HEADS[head]}::tools/test.py", *map(str, arguments)]) == 0
    theirs = json.loads(next(Path("theirs").glob("*/*.json")).read_text())
    score = MAIN_SCORES[head]
    assert outcome.metrics[score] == pytest.approx(theirs[score], abs=0.011)
    assert (
        len(views) == 3 * (12 if head == "fpn" else 2)
        and outcome.metrics[score] > 0.5 * metrics_in(run)[score] > 0
    )
    assert history_in(Path("ours"))[-1]["tta"] is True
    assert [Image.open(path).size for path in Path("shown").glob("*.jpg")] == [(160, 64)] * 3


@pytest.mark.parametrize("task", ["instance_segmentation", "semantic_segmentation", "classification"])
def test_tta_serves_runs_with_no_config(no_config_run, task):
    run = no_config_run(task)
    score, plain = next(iter(metrics_in(run).items()))
    assert mmmeta.evaluate(run, tta=True, work_dir="out").metrics[score] > 0.7 * plain > 0


def test_a_flipped_views_masks_are_flipped_back():
    def view(flip, box, score):
        mask = torch.zeros(1, 10, 20, dtype=torch.bool)
        mask[0, box[1] : box[3], box[0] : box[2] - 1] = True
        instances = InstanceData(
            bboxes=torch.tensor([box]).float(),
            scores=torch.tensor([score]),
            labels=torch.tensor([0]),
            masks=mask,
        )
        metainfo = dict(ori_shape=(10, 20), flip=flip, flip_direction="horizontal")
        return DetDataSample(pred_instances=instances, metainfo=metainfo)

    module = torch.nn.Identity()
    module.test_step = None
    model = DetTTAModel(module=module, tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=5))
    (merged,) = model.merge_preds([[view(True, [12, 1, 18, 5], 0.9), view(False, [2, 1, 8, 5], 0.8)]])
    assert merged.pred_instances.bboxes.tolist() == [[2, 1, 8, 5]] and not merged.flip
    assert merged.pred_instances.masks[0].any(0).nonzero()[:, 0].tolist() == [3, 4, 5, 6, 7]


def test_the_default_views_follow_the_size_and_a_configs_own_stay():
    for name in ("fpn_poolformer_s12", "mask_rcnn_poolformer_s12"):
        cfg = read_config(find_config(name))
        tta.drop_default_tta(cfg)
        assert "tta_model" not in cfg and "tta_pipeline" not in cfg
    stock = Config.fromfile(find_config("mmseg::fcn/fcn_r50-d8_4xb4-80k_ade20k-512x512.py"))
    own = stock.tta_pipeline
    tta.drop_default_tta(stock)
    tta.set_tta(stock, True)
    assert stock.test_dataloader.dataset.pipeline == own


def test_a_pipeline_that_only_packs_opens_and_has_no_default_views():
    cfg = read_config(find_config("cls_poolformer_s12"))
    cfg.test_dataloader.dataset.pipeline = [dict(type="PackInputs")]
    tta.drop_default_tta(cfg)
    with pytest.raises(mmmeta.UserError, match="Give the config a tta_pipeline"):
        tta.set_tta(cfg, True)


@pytest.mark.parametrize(("head", "iou_type"), [("retinanet", "bbox"), ("mask_rcnn", "segm")])
def test_a_file_with_no_annotations_gives_the_results_for_a_server(trained, head, iou_type, capsys):
    run = trained(head)
    labels = run.parent / "coco/annotations/instances_val2017.json"
    shutil.copytree(run.parent / "coco/val2017", "coco/test2017")
    shutil.copytree(run.parent / "coco/train2017", "coco/train2017")
    unlabelled = Path("coco/annotations/image_info_test-dev2017.json")
    unlabelled.parent.mkdir()
    unlabelled.write_text(
        json.dumps({k: v for k, v in json.loads(labels.read_text()).items() if k != "annotations"})
    )
    command = ["test", str(run), "--data", str(unlabelled), "--work-dir", "out"]
    assert main(command) == 1 and "--format-only --out" in capsys.readouterr().err
    assert main([*command, "--format-only"]) == 1 and "needs --out" in capsys.readouterr().err
    assert main([*command, "--format-only", "--out", "results.json", "--show-dir", "shown"]) == 0
    options = ["test_evaluator.format_only=True", "test_evaluator.outfile_prefix=by_options"]
    assert main([*command, "--cfg-options", *options]) == 0
    for file in ("results.json", f"by_options.{iou_type}.json"):
        assert score_of(labels, file, iou_type) == pytest.approx(
            metrics_in(run)[MAIN_SCORES[head]], abs=0.002
        )
    assert not Path("out/metrics.json").exists() and Image.open("shown/1.jpg").size == (80, 64)


def test_a_pickle_serves_mmdets_tools(trained):
    run = trained("mask_rcnn")
    assert mmmeta.evaluate(run, out="results.pkl", work_dir="out").metrics == metrics_in(run)
    results = pickle.loads(Path("results.pkl").read_bytes())
    assert [item["img_id"] for item in results] == [1, 2, 3] and "counts" in results[0]["pred_instances"][
        "masks"
    ][0]
    Path("matrix").mkdir()
    script = "mmdet::tools/analysis_tools/confusion_matrix.py"
    assert main(["run", script, str(run / "config.py"), "results.pkl", "matrix"]) == 0
    assert Path("matrix/confusion_matrix.png").is_file()


def test_a_segmentors_label_maps_go_to_a_folder(trained):
    run = trained("fpn")
    assert mmmeta.evaluate(run, out="maps", format_only=True, work_dir="out").metrics == {}
    wanted = mmmeta.load(run).predict(run.parent / "maps/images/validation/scene0.jpg").labels
    assert (np.array(Image.open("maps/scene0.png")) == wanted).mean() > 0.999
    assert sorted(os.listdir("maps")) == ["scene0.png", "scene1.png", "scene2.png"]


def test_no_file_of_the_users_is_replaced(trained, capsys):
    run = trained("retinanet")
    Path("mine.json").write_text("[]")
    labels = run.parent / "coco/annotations/instances_val2017.json"
    for flags, message in {
        ("--out", "mine.json"): "would replace",
        ("--out", labels, "--overwrite"): "is an input",
        ("--show-dir", run.parent / "coco/val2017", "--overwrite"): "is an input",
        ("--out", "results.txt"): "must end in",
    }.items():
        assert main(["test", str(run), "--work-dir", "out", *map(str, flags)]) == 1
        assert message in capsys.readouterr().err
    assert Path("mine.json").read_text() == "[]"
