# Semantic segmentation with no config: a light top-down head.
# Copy this file, edit it, and run `mmmeta train YOUR_COPY.py --data PATH`. Each `plan.NAME` is chosen
# for the data and the time at hand; configs/_base_/plan.py lists them. A number in its place overrules it.
_base_ = ["mmmeta::_base_/auto.py"]
plan = _base_.plan

# Images keep their own shorter side, up to these limits. Training sees square crops of 3/4 of it.
plan_rules = dict(
    max_size=256, max_size_on_gpu=640, crop_share=0.75, strides=(4, 8, 16, 32), caches_features=True
)

default_scope = "mmseg"
model = dict(
    _scope_="mmseg",
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=plan.crop,
        pad_val=0,
        seg_pad_val=255,
    ),
    # With --weights none, a small backbone takes the place of this one.
    backbone=dict(
        type="mmmeta.PoolFormer",
        arch="s12",
        out_indices=plan.out_indices,
        init_cfg=dict(type="Pretrained", checkpoint="poolformer_s12"),
    ),
    decode_head=dict(
        type="mmmeta.TopDownHead",
        num_classes=plan.num_classes,
        in_channels=plan.channels,
        in_index=list(range(len(plan.channels))),
        channels=16 * round(plan.head_width / 24),
        dropout_ratio=0.0,
        norm_cfg=dict(type="BN"),
        # mIoU counts every class alike, so rare classes weigh more.
        loss_decode=dict(type="CrossEntropyLoss", class_weight=plan.class_weights),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode="whole"),
)
optim_wrapper = dict(
    optimizer=dict(type="mmmeta.Muon", lr=1.2e-2 if plan.cached_features else 6e-3, weight_decay=0.1)
)

train_pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
if "scale" in plan.augment:
    train_pipeline.append(
        dict(type="RandomResize", scale=(4 * plan.size, plan.size), ratio_range=(0.8, 1.25), keep_ratio=True)
    )
else:
    train_pipeline.append(dict(type="Resize", scale=(4 * plan.size, plan.size), keep_ratio=True))
if plan.cached_features:
    train_pipeline.append(dict(type="ResizeToMultiple", size_divisor=32))
    train_pipeline.append(dict(type="mmmeta.GridCrop", crop_size=plan.crop, grid=16))
else:
    train_pipeline.append(dict(type="RandomCrop", crop_size=plan.crop))
if "flip" in plan.augment:
    train_pipeline.append(dict(type="RandomFlip", prob=0.5, direction="horizontal"))
if "vflip" in plan.augment:
    train_pipeline.append(dict(type="RandomFlip", prob=0.5, direction="vertical"))
if "colour" in plan.augment:
    train_pipeline.append(
        dict(
            type="PhotoMetricDistortion",
            brightness_delta=16,
            contrast_range=(0.8, 1.2),
            saturation_range=(0.8, 1.2),
            hue_delta=4,
        )
    )
train_pipeline.append(dict(type="PackSegInputs"))
if plan.cached_features:
    train_pipeline[-1]["meta_keys"] = ("img_shape", "flip", "pieces")

test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(4 * plan.size, plan.size), keep_ratio=True),
    dict(type="ResizeToMultiple", size_divisor=32),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]

# --data replaces these paths.
data_root = "data/ade/ADEChallengeData2016"
train_dataloader = dict(
    dataset=dict(
        type="ADE20KDataset",
        data_root=data_root,
        data_prefix=dict(img_path="images/training", seg_map_path="annotations/training"),
        pipeline=train_pipeline,
    )
)
val_dataloader = dict(
    dataset=dict(
        type="ADE20KDataset",
        data_root=data_root,
        data_prefix=dict(img_path="images/validation", seg_map_path="annotations/validation"),
        pipeline=test_pipeline,
    )
)
val_evaluator = dict(type="IoUMetric", iou_metrics=["mIoU"])
test_dataloader = val_dataloader
test_evaluator = val_evaluator

default_hooks = dict(checkpoint=dict(save_best="mIoU"), visualization=dict(type="SegVisualizationHook"))
visualizer = dict(type="SegLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
