# Classification with no config: a linear layer on the backbone's pooled features.
# Copy this file, edit it, and run `mmmeta train YOUR_COPY.py --data PATH`. Each `plan.NAME` is chosen
# for the data and the time at hand; configs/_base_/plan.py lists them. A number in its place overrules it.
_base_ = ["mmmeta::_base_/auto.py"]
plan = _base_.plan

# Images keep their own shorter side, up to these limits. The head is so cheap that features serve long.
plan_rules = dict(
    max_size=160,
    max_size_on_gpu=224,
    max_size_in_a_hurry=96,
    pretrained_size=224,
    strides=(16, 32),
    whole_images=True,
    cpu_batch_sizes=(16, 16),
    reuse=10,
    caches_features=True,
)

default_scope = "mmpretrain"
model = dict(
    _scope_="mmpretrain",
    type="ImageClassifier",
    data_preprocessor=dict(
        type="ClsDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        to_rgb=True,
        num_classes=plan.num_classes,
    ),
    # With --weights none, a small backbone takes the place of this one.
    backbone=dict(
        type="mmmeta.PoolFormer",
        arch="s12",
        out_indices=plan.out_indices,
        init_cfg=dict(type="Pretrained", checkpoint="poolformer_s12"),
    ),
    neck=dict(type="mmmeta.PoolingNeck", in_channels=plan.channels, dropout=0.5),
    head=dict(
        type="LinearClsHead",
        num_classes=plan.num_classes,
        in_channels=2 * sum(plan.channels),
        loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1, mode="original"),
        init_cfg=dict(type="Normal", layer="Linear", std=0.001),
    ),
)
optim_wrapper = dict(
    optimizer=dict(type="mmmeta.Muon", lr=6e-3, weight_decay=0.1),
    # On so many standardised features, the full learning rate makes the head jump about.
    paramwise_cfg=dict(custom_keys={"head.fc": dict(orthogonal=False, lr_mult=1 / 6)}),
)
if plan.small_backbone:  # features that are still being learnt do better with the last stage's mean alone
    model["neck"] = dict(type="GlobalAveragePooling")
    model["head"]["in_channels"] = plan.channels[-1]
    optim_wrapper["paramwise_cfg"]["custom_keys"]["head.fc"]["lr_mult"] = 1.0

# Nothing is ever cropped, since what decides the class may lie at the very edge.
train_pipeline = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=plan.crop, interpolation="area")]
if "scale" in plan.augment:
    train_pipeline.append(dict(type="mmmeta.RandomZoom", smallest=0.7 if plan.pretrained else 0.4))
if "flip" in plan.augment:
    train_pipeline.append(dict(type="RandomFlip", prob=0.5, direction="horizontal"))
if "vflip" in plan.augment:
    train_pipeline.append(dict(type="RandomFlip", prob=0.5, direction="vertical"))
if "colour" in plan.augment:
    # The hue stays, since mmcv's change of hue overflows under NumPy 2.
    train_pipeline.append(dict(type="ColorJitter", brightness=0.2, contrast=0.2, saturation=0.2))
train_pipeline.append(dict(type="PackInputs"))

test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=plan.crop, interpolation="area"),
    dict(type="PackInputs"),
]

# --data replaces these paths.
data_root = "data/imagenet"
train_dataloader = dict(
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="CustomDataset", data_root=data_root, data_prefix="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=128 if plan.on_gpu else 16,
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="CustomDataset", data_root=data_root, data_prefix="val", pipeline=test_pipeline),
)
val_evaluator = dict(type="Accuracy", topk=(1, 5))
test_dataloader = val_dataloader
test_evaluator = val_evaluator

default_hooks = dict(checkpoint=dict(save_best="accuracy/top1"))
