"""What a user wrote is obeyed or refused."""

import re
from pathlib import Path

import pytest
from guides import outcome, try_setting
from mmengine.config import Config
from support import configured, metrics_in, toy_train

import mmmeta
from mmmeta import UserError
from mmmeta.config.batch import global_batch
from mmmeta.config.checks.idle_keys import own_rules
from mmmeta.config.files.reading import find_config, read_config
from mmmeta.config.opening import open_config
from mmmeta.flags import Flags

RULES = "optim_wrapper.paramwise_cfg.custom_keys"
RETINANET = "mmmeta::retinanet_poolformer_s12.py"
FASTER = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
UPERNET = "mmseg::upernet/upernet_r50_4xb4-80k_ade20k-512x512.py"
SEGFORMER = "mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py"


def child(base, lines, name="mine.py"):
    Path(name).write_text(f"_base_ = {base!r}\n{lines}\n")
    return Path(name)


@pytest.mark.parametrize("name", ["segformer_8xb2_mine.py", "fpn_poolformer_s12.py", "mine.py"])
def test_a_files_name_changes_nothing(name):
    cfg = read_config(find_config(SEGFORMER))
    cfg.merge_from_dict({"optim_wrapper.optimizer.lr": 1e-3, "train_cfg.max_iters": 2})
    Path(name).write_text(cfg.pretty_text)
    open_config(Path(name), Flags(), training=True)  # its stale variables are no fault
    cfg = configured(name)
    assert (cfg.optim_wrapper.optimizer.lr, cfg.train_cfg.max_iters, global_batch(cfg)) == (1e-3, 2, 2)
    assert "auto_scale_lr" not in cfg


@pytest.mark.parametrize(
    "lines",
    [
        "optim_wrapper = dict(optimizer=dict(lr=0.02))",
        "_base_.optim_wrapper.optimizer.lr = 0.0025",
        "settings = dict(lr=0.0025)\noptim_wrapper = dict(optimizer=settings)",
    ],
)
def test_a_rate_of_ones_own_runs_as_under_mmdets_script(lines):
    path = child(FASTER, lines)
    cfg, written = configured(path, backbone="poolformer_s12"), Config.fromfile(path)
    assert global_batch(cfg) == 2 and not cfg.auto_scale_lr.enable
    assert (cfg.optim_wrapper, cfg.param_scheduler) == (written.optim_wrapper, written.param_scheduler)


@pytest.mark.parametrize(
    ("lines", "working_key"),
    [
        ("data_root = 'b/'", "train_dataloader.dataset.data_root"),
        ("train_pipeline = [dict(type='LoadImageFromFile')]", "train_dataloader.dataset.pipeline"),
        ("optimizer = dict(type='SGD', lr=0.01)", "optim_wrapper.optimizer"),
        ("data = dict(samples_per_gpu=4)", "train_dataloader"),
        ("runner = dict(max_epochs=3)", "train_cfg"),
        ("lr_config = dict(step=[1])", "param_scheduler"),
        ("classes = ('a', 'b')", "metainfo.classes"),
        ("epochs = 50", "train_cfg.max_epochs"),
        ("batch_size = 8", "train_dataloader.batch_size"),
        ("num_classes = 3", "model.bbox_head.num_classes"),
        ("train_dataloder = dict(batch_size=4)", "train_dataloader"),
        ("model = dict(test_cfg=dict(score_threshold=0.3))", "model.test_cfg.score_thr,"),
    ],
)
def test_a_key_with_no_effect_is_refused_with_the_one_that_works(lines, working_key):
    with pytest.raises(UserError, match=rf"mine\.py sets .*Set .*{re.escape(working_key)}"):
        open_config(child(RETINANET, lines), Flags(), training=True)


def test_a_bases_variable_is_traced_to_its_use():
    with pytest.raises(UserError, match=r"sets crop_size.*Set \S+\.(crop_)?size"):
        open_config(child(UPERNET, "crop_size = (64, 64)"), Flags(), training=True)


@pytest.mark.parametrize(
    "lines",
    [
        "data_root = 'b/'\ntrain_dataloader = dict(dataset=dict(data_root=data_root))",
        "data_root = 'b/'\ntrain_dataloader = dict(dataset=dict(data_root='b'))",
        "max_epochs = 12",
        "author = 'me'",
        "model = dict(test_cfg=dict(nms_post=100))",
    ],
)
def test_a_variable_that_is_used_or_asks_for_nothing_passes(lines):
    assert open_config(child(RETINANET, lines), Flags(), training=True).model


def test_a_variable_may_be_used_by_a_child():
    child(RETINANET, "max_epochs = 3", "base.py")
    path = child("base.py", "train_cfg = dict(max_epochs={{_base_.max_epochs}})")
    assert open_config(path, Flags(), training=True).train_cfg.max_epochs == 3


def test_a_rule_that_matches_nothing_is_refused_unless_it_is_a_stock_configs(coco, capsys):
    rules = "optim_wrapper = dict(paramwise_cfg=dict(custom_keys={'.backbone': dict(lr_mult=0)}))"
    child(RETINANET, rules, "retinanet.py")
    assert toy_train("retinanet.py", coco) == 1 and not Path("run/config.py").exists()
    assert "'.backbone'" in (message := capsys.readouterr().err) and "mean backbone?" in message
    assert toy_train("retinanet_shiftvit_tiny", coco, options=[f"{RULES}.hed.lr_mult=2"]) == 1
    assert "'hed'" in capsys.readouterr().err
    assert own_rules(read_config(child("mmdet::swin/mask-rcnn_swin-t-p4-w7_fpn_1x_coco.py", ""))) == []


@pytest.mark.parametrize(
    ("config", "rate"), [(FASTER, 2e-4), (UPERNET, 2e-4), ("retinanet_r50_fpn_1x_coco", 1e-4)]
)
def test_backbone_puts_adamw_in_place_of_a_published_sgd(config, rate):
    written = read_config(find_config(config))
    for cfg in (
        configured(config, backbone="poolformer_s12"),
        mmmeta.swap_backbone(written, "shiftvit_tiny"),
    ):
        assert cfg.optim_wrapper.optimizer == dict(type="AdamW", lr=rate, weight_decay=1e-4)
        assert cfg.param_scheduler[0].get("eta_min", 0) < rate / 99
    assert configured(config, backbone="poolformer_s12", lr=5e-5).optim_wrapper.optimizer.type == "AdamW"


def test_that_adamw_is_scaled_only_if_asked():
    for asked in (False, True):
        cfg = configured(FASTER, backbone="poolformer_s12", batch_size=2, auto_scale_lr=asked)
        assert cfg.auto_scale_lr.enable == asked and cfg.optim_wrapper.optimizer.lr == 2e-4


def test_sgd_stays_under_timm_and_where_the_user_touched_it():
    pytest.importorskip("timm")
    edited = read_config(find_config(FASTER))
    edited.optim_wrapper.optimizer.lr = 0.005
    for cfg in (
        configured(FASTER, backbone="timm/resnet18"),
        configured(FASTER, backbone="poolformer_s12", cfg_options={"optim_wrapper.optimizer.lr": 0.005}),
        mmmeta.swap_backbone(edited, "poolformer_s12"),
    ):
        assert cfg.optim_wrapper.optimizer.type == "SGD"


def test_another_optimiser_by_options_needs_its_own_rate():
    options = {"optim_wrapper.optimizer.type": "AdamW"}
    with pytest.raises(UserError, match="--lr"):
        configured(FASTER, cfg_options=options)
    cfg = configured(FASTER, cfg_options=options, lr=1e-4)
    assert cfg.optim_wrapper.optimizer == dict(type="AdamW", lr=1e-4, weight_decay=1e-4)


def test_the_readmes_snippet_on_a_model_with_no_neck_gets_the_lines_to_write():
    backbone = "backbone=dict(_delete_=True, type='mmmeta.PoolFormer', arch='s12')"
    path = child(SEGFORMER, f"model = dict({backbone}, neck=dict(in_channels=[64, 128, 320, 512]))")
    with pytest.raises(UserError, match=r"model\.decode_head\.in_channels=\[64, 128, 320, 512\]"):
        configured(path)


def test_one_class_without_its_comma(coco, capsys):
    child(RETINANET, "train_dataloader = dict(dataset=dict(metainfo=dict(classes=('cat'))))", "retinanet.py")
    assert toy_train("retinanet.py", coco) == 1 and "classes=('cat',)" in capsys.readouterr().err


def test_an_error_in_a_frameworks_code_says_where(coco):
    small = ["model.encoder.num_layers=1", "model.decoder.num_layers=1", "train_dataloader.num_workers=0"]
    flags = f"--backbone metaformer_dw_atto --data {coco} --size 64 --iters 1 --cfg-options".split()
    message = outcome("train", "dino-4scale_r50_8xb2-12e_coco", *flags, *small)
    assert (
        re.search(r"mmdet/models/detectors/dino\.py, line \d+", message) and "fault in mmmeta" not in message
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *(
            ("fpn", name)
            for name in ("class_weights", "binary_sliding", "focal", "ohem_weights", "one_cycle")
        ),
        *(("fpn", name) for name in ("two_losses", "auxiliaries", "mosaic", "keep_ratio")),
        *(("retinanet", name) for name in ("ema", "balanced", "voc_metric", "two_metrics")),
        ("mask_rcnn", "keep_ratio"),
    ],
)
def test_a_guides_setting_works_in_every_command(model, name):
    """scripts/sweep_guide_settings.py tries them all, and with ONNX."""
    assert try_setting(model, name, onnx=False) == {}


@pytest.mark.parametrize(
    ("model", "name", "word"),
    [
        ("fpn", "binary_softmax", "use_sigmoid"),
        ("fpn", "wrong_class_weights", "needs 2"),
        ("fpn", "binary_two_weights", "needs 1"),
        ("fpn", "ohem_loss", "OHEMPixelSampler"),
        ("fpn", "ignore_index", "seg_pad_val"),
        ("fpn", "reduce_zero_label", "reduce_zero_label"),
        ("mask_rcnn", "wrong_class_weights", "needs 3"),
        ("retinanet", "concat_val", "MultiDatasetsEvaluator"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_work_starts(model, name, word):
    assert word in try_setting(model, name)["train"] and not Path("run").exists()


def test_a_binary_head_scores_alike_with_tta_and_in_onnx():
    assert try_setting("fpn", "binary", iters=100) == {}
    plain = metrics_in("run")["mIoU"]
    assert plain > 70 and metrics_in("tta")["mIoU"] == pytest.approx(plain, abs=8)


def test_mmdets_inferencer_takes_the_run_of_a_new_style_config(coco):
    from mmdet.apis import DetInferencer

    text = read_config(find_config(RETINANET)).pretty_text.replace("'LoadImageFromFile'", "LoadImageFromFile")
    Path("retinanet.py").write_text(f"from mmcv.transforms import LoadImageFromFile\n{text}")
    assert toy_train("retinanet.py", coco) == 0
    inferencer = DetInferencer("run/config.py", "run/iter_2.pth", device="cpu")
    assert inferencer(str(coco / "val2017/1.jpg"))["predictions"][0]["bboxes"]
