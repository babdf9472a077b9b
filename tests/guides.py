"""The options that mmdet's and mmseg's user guides teach, each as the lines of a config of one's own."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from PIL import Image
from support import NO_WORKERS, SLIM, metrics_in, toy, write_ade, write_coco

from mmmeta.cli import main

CE = "type='CrossEntropyLoss'"
BINARY = f"out_channels=1, loss_decode=dict({CE}, use_sigmoid=True)"
AUXILIARY = "dict(type='FCNHead', in_channels=32, in_index=2, channels=8, num_convs=1, num_classes=150)"
SLIDING = "test_cfg=dict(mode='slide', crop_size=(32, 32), stride=(21, 21))"
STRETCHED = """
_base_.train_dataloader.dataset.pipeline[2].keep_ratio = False
_base_.val_dataloader.dataset.pipeline[1].keep_ratio = False
_base_.test_dataloader.dataset.pipeline[1].keep_ratio = False
"""
EMA = "custom_hooks = [dict(type='EMAHook', momentum=0.1, update_buffers=True)]"
TRAINING_SET = "_base_.train_dataloader.dataset"


def head(settings):
    return f"model = dict(decode_head=dict({settings}))"


def loss(*settings):
    if len(settings) == 1:
        return head(f"loss_decode=dict(_delete_=True, {settings[0]})")
    return head(f"loss_decode=[{', '.join(f'dict({item})' for item in settings)}]")


def wrapped(settings):
    return f"train_dataloader = dict(dataset=dict(_delete_=True, {settings}))"


def step(place, settings):
    return f"{TRAINING_SET}.pipeline.insert({place}, dict({settings}))"


def mixed(settings, pack):
    return f"inner = {TRAINING_SET}\ninner.pipeline = inner.pipeline[:3]\n" + wrapped(
        f"type='MultiImageMixDataset', dataset=inner, pipeline=[{settings}, dict(type='{pack}')]"
    )


def box_loss(name):
    return (
        f"model = dict(bbox_head=dict(reg_decoded_bbox=True, loss_bbox=dict(_delete_=True, type='{name}')))"
    )


def roi_sampler(settings):
    return f"model = dict(train_cfg=dict(rcnn=dict(sampler=dict({settings}))))"


EITHER = {
    "keep_ratio": STRETCHED,
    "ema": EMA,
    "repeat": wrapped(f"type='RepeatDataset', times=2, dataset={TRAINING_SET}"),
    "concat": wrapped(f"type='ConcatDataset', datasets=[{TRAINING_SET}] * 2"),
    "concat_val": "val_dataloader = dict(dataset=dict(_delete_=True, type='ConcatDataset', "
    "datasets=[_base_.val_dataloader.dataset] * 2))",
    "indices": "train_dataloader = dict(dataset=dict(indices=3))",
    "clip": "optim_wrapper = dict(clip_grad=dict(max_norm=1))",
    "accumulative_counts": "optim_wrapper = dict(accumulative_counts=2)",
    "amp_wrapper": "optim_wrapper = dict(type='AmpOptimWrapper', loss_scale='dynamic')",
    "sgd": "optim_wrapper = dict(optimizer=dict(_delete_=True, type='SGD', lr=0.001, momentum=0.9))",
    "rules": "optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))",
    "one_cycle": "param_scheduler = [dict(type='OneCycleLR', eta_max=1e-3, total_steps=100, by_epoch=False)]",
    "momentum": "param_scheduler = [dict(type='CosineAnnealingMomentum', T_max=9, eta_min=0.8, "
    "by_epoch=False)]",
    "frozen": "model = dict(backbone=dict(frozen_stages=2))",
    "checkpointing": "model = dict(backbone=dict(with_cp=True))",
    "best_auto": "default_hooks = dict(checkpoint=dict(save_best='auto'))",
    "val_batch": "val_dataloader = dict(batch_size=2)",
    "fp16_val": "val_cfg = dict(fp16=True)",
    "no_validation": "val_cfg = val_dataloader = val_evaluator = None",
    "drawing": "default_hooks = dict(visualization=dict(draw=True, interval=1))",
    "deterministic": "randomness = dict(seed=1, diff_rank_seed=True)",
    "class_check": "custom_hooks = [dict(type='EmptyCacheHook'), dict(type='SyncBuffersHook')]",
}
SEGMENTOR = {
    "plateau": "param_scheduler = [dict(type='ReduceOnPlateauLR', monitor='mIoU', rule='greater')]",
    "class_weights": loss(f"{CE}, class_weight=[1.0, 3.0]"),
    "class_weights_labelled": loss(f"{CE}, class_weight=[1.0, 3.0], avg_non_ignore=True"),
    "wrong_class_weights": loss(f"{CE}, class_weight=[1.0, 3.0, 2.0]"),
    "binary": head(BINARY),
    "binary_threshold": head(f"{BINARY}, threshold=0.5"),
    "binary_weight": head(f"out_channels=1, loss_decode=dict({CE}, use_sigmoid=True, class_weight=[3.0])"),
    "binary_two_weights": head(
        f"out_channels=1, loss_decode=dict({CE}, use_sigmoid=True, class_weight=[1., 3.])"
    ),
    "binary_softmax": head("out_channels=1"),
    "binary_sliding": f"model = dict(decode_head=dict({BINARY}), {SLIDING})",
    "binary_dice": head("out_channels=1, loss_decode=dict(_delete_=True, type='DiceLoss')"),
    "two_channels": head("num_classes=2, out_channels=2"),
    "sigmoid": loss(f"{CE}, use_sigmoid=True"),
    "sigmoid_weights": loss(f"{CE}, use_sigmoid=True, class_weight=[1.0, 3.0]"),
    "dice": loss("type='DiceLoss'"),
    "focal": loss("type='FocalLoss'"),
    "lovasz": loss("type='LovaszLoss', reduction='none'"),
    "tversky": loss("type='TverskyLoss'"),
    "ohem_loss": loss("type='OhemCrossEntropy', min_kept=100"),
    "two_losses": loss(f"{CE}, loss_name='loss_ce'", "type='DiceLoss', loss_weight=3.0"),
    "ohem": head("sampler=dict(type='OHEMPixelSampler', thresh=0.7, min_kept=100)"),
    "ohem_by_loss": head("sampler=dict(type='OHEMPixelSampler', min_kept=100)"),
    "ohem_weights": head(
        f"sampler=dict(type='OHEMPixelSampler', min_kept=100), loss_decode=dict({CE}, "
        "class_weight=[1.0, 3.0])"
    ),
    "ignore_index": head("ignore_index=0"),
    "align_corners": head("align_corners=True"),
    "auxiliary": f"model = dict(auxiliary_head={AUXILIARY})",
    "auxiliaries": f"model = dict(auxiliary_head=[{AUXILIARY}] * 2)",
    "sliding": f"model = dict({SLIDING})",
    "dice_metric": "val_evaluator = test_evaluator = dict(iou_metrics=['mIoU', 'mDice', 'mFscore'])",
    "dice_metric_alone": "val_evaluator = test_evaluator = dict(iou_metrics=['mDice'])",
    "reduce_zero_label": "train_dataloader = dict(dataset=dict(reduce_zero_label=True))",
    "rotate": step(3, "type='RandomRotate', prob=1.0, degree=20"),
    "cut_out": step(3, "type='RandomCutOut', prob=1.0, n_holes=1, cutout_shape=(4, 4)"),
    "mosaic": mixed("dict(type='RandomMosaic', prob=1.0, img_scale=(32, 32))", "PackSegInputs"),
    "test_padding": "model = dict(data_preprocessor=dict(test_cfg=dict(size_divisor=64)))",
}
DETECTOR = {
    "balanced": wrapped(f"type='ClassBalancedDataset', oversample_thr=0.9, dataset={TRAINING_SET}"),
    "class_aware": "train_dataloader = dict(sampler=dict(_delete_=True, type='ClassAwareSampler'))",
    "mosaic": mixed("dict(type='Mosaic', img_scale=(64, 64))", "PackDetInputs"),
    "mix_up": mixed("dict(type='MixUp', img_scale=(64, 64))", "PackDetInputs"),
    "crop": step(3, "type='RandomCrop', crop_size=(48, 48), allow_negative_crop=True"),
    "auto_augment": step(3, "type='AutoAugment'"),
    "two_metrics": "val_dataloader = test_dataloader = dict(dataset=dict(_delete_=True, "
    "type='ConcatDataset', "
    "datasets=[_base_.val_dataloader.dataset] * 2))\n"
    "val_evaluator = test_evaluator = dict(_delete_=True, type='MultiDatasetsEvaluator', "
    "metrics=[_base_.val_evaluator] * 2, dataset_prefixes=['a', 'b'])",
    "classwise": "val_evaluator = test_evaluator = dict(classwise=True)",
    "proposals": "val_evaluator = test_evaluator = dict(metric=['bbox', 'proposal'])",
    "voc_metric": "val_evaluator = test_evaluator = dict(_delete_=True, type='VOCMetric', eval_mode='area')",
    "no_annotation_file": "val_evaluator = test_evaluator = dict(ann_file=None)",
    "iou_thresholds": "val_evaluator = test_evaluator = dict(iou_thrs=[0.5])",
    "batch_resize": "model = dict(data_preprocessor=dict(batch_augments=[dict(type='BatchSyncRandomResize', "
    "random_size_range=(32, 96), interval=1)]))",
    "checks": "custom_hooks = [dict(type='NumClassCheckHook'), dict(type='CheckInvalidLossHook', "
    "interval=1)]",
}
ONE_STAGE = {
    "giou": box_loss("GIoULoss"),
    "ciou": box_loss("CIoULoss"),
    "smooth_l1": "model = dict(bbox_head=dict(loss_bbox=dict(_delete_=True, type='SmoothL1Loss')))",
    "ghm": "model = dict(bbox_head=dict(loss_cls=dict(_delete_=True, type='GHMC', use_sigmoid=True)))",
    "soft_nms": "model = dict(test_cfg=dict(nms=dict(type='soft_nms', iou_threshold=0.5)))",
    "class_agnostic_nms": "model = dict(test_cfg=dict(nms=dict(class_agnostic=True)))",
    "atss": "model = dict(train_cfg=dict(assigner=dict(pos_iou_thr=0.4, neg_iou_thr=0.3, "
    "ignore_iof_thr=0.5)))",
    "pafpn": "model = dict(neck=dict(type='PAFPN'))",
    "group_norm": "model = dict(bbox_head=dict(norm_cfg=dict(type='GN', num_groups=4)))",
}
TWO_STAGE = {
    "keep_ratio": STRETCHED,
    "class_weights": "model = dict(roi_head=dict(bbox_head=dict(loss_cls=dict(class_weight=[1.0, 3.0, "
    "1.0]))))",
    "wrong_class_weights": "model = dict(roi_head=dict(bbox_head=dict(loss_cls=dict(class_weight=[1.0, "
    "3.0]))))",
    "ohem": roi_sampler("type='OHEMSampler'"),
    "balanced_sampler": roi_sampler("type='IoUBalancedNegSampler'"),
    "class_agnostic": "model = dict(roi_head=dict(bbox_head=dict(reg_class_agnostic=True), "
    "mask_head=dict(class_agnostic=True)))",
    "sigmoid": "model = dict(roi_head=dict(bbox_head=dict(loss_cls=dict(use_sigmoid=True))))",
    "soft_nms": "model = dict(test_cfg=dict(rcnn=dict(nms=dict(type='soft_nms', iou_threshold=0.5))))",
    "polygons": f"{TRAINING_SET}.pipeline[1].poly2mask = False",
    "copy_paste": mixed("dict(type='CopyPaste')", "PackDetInputs"),
    "boxes_alone": "val_evaluator = test_evaluator = dict(metric='bbox')",
}
SETTINGS = {
    **{("fpn", name): lines for name, lines in (EITHER | SEGMENTOR).items()},
    **{("retinanet", name): lines for name, lines in (EITHER | DETECTOR | ONE_STAGE).items()},
    **{("mask_rcnn", name): lines for name, lines in TWO_STAGE.items()},
}


def write_two_classes(root):
    """Label maps of 0 and 1, with some pixels to ignore."""
    write_ade(root, prefix="scene")
    for path in root.glob("annotations/*/*.png"):
        labels = np.asarray(Image.open(path)) // 2
        labels[:2] = 255
        Image.fromarray(labels).save(path)
    return root


def outcome(*arguments):
    """Return a command's error, or None."""
    errors = io.StringIO()
    with redirect_stdout(io.StringIO()), redirect_stderr(errors):
        status = main(list(map(str, arguments)))
    return errors.getvalue().rpartition("error: ")[2].strip() if status else None


def try_setting(model, name, onnx=True, iters=2):
    """Take a setting through every command, in the current folder. Return the errors by command."""
    Path("mine.py").write_text(f"_base_ = 'mmmeta::{model}_poolformer_s12.py'\n{SETTINGS[model, name]}\n")
    data = write_two_classes(Path("data")) if model == "fpn" else write_coco(Path("data"))
    image = next(data.rglob("*.jpg"))
    workers = NO_WORKERS[: 1 if name == "no_validation" else 2]
    options = [*SLIM[model], *toy(model), *workers, "test_dataloader.num_workers=0"][
        : None if name == "no_validation" else -1
    ]
    flags = ["--data", data, "--weights", "none", "--size", 64, "--iters", iters, "--work-dir", "run"]
    error = outcome("train", "mine.py", *flags, "--lr", 2e-3, "--seed", 1, "--cfg-options", *options)
    if error:
        return {"train": error}
    trained = metrics_in("run")
    errors = {"test": outcome("test", "run")}
    if trained and not errors["test"] and metrics_in("run") != trained:
        errors["test"] = f"{metrics_in('run')} differs from training's {trained}"
    errors["tta"] = outcome("test", "run", "--tta", "--work-dir", "tta")
    errors["predict"] = outcome("predict", "run", image, "--out", "found")
    for suffix in ("safetensors", "onnx")[: 1 + onnx]:
        file = f"model.{suffix}"
        errors[suffix] = outcome("export", "run", "--out", file) or outcome(
            "predict", file, image, "--out", suffix
        )
    return {command: error for command, error in errors.items() if error}
