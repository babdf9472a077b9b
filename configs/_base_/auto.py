# What the four configs in auto/ share: the schedule, and the backbone's learning rate.
_base_ = ["mmmeta::_base_/plan.py", "runtime.py"]
plan = _base_.plan

plan_rules = dict(
    length=dict(epochs=100, min_iters=3000, max_iters=30000),
    pretrained_length=dict(epochs=40, min_iters=1000, max_iters=10000),
    follow_budget=True,
    reuse=4,
)

optim_wrapper = dict(type="OptimWrapper", clip_grad=dict(max_norm=2.0))
# `orthogonal=False` leaves the backbone to AdamW. Muon's work grows with the cube of a layer's width,
# so on a CPU it would double a large backbone's step.
if plan.pretrained and plan.small_backbone:
    optim_wrapper["paramwise_cfg"] = dict(custom_keys=dict(backbone=dict(lr_mult=0.3)))
elif plan.pretrained:
    # 0.03 of 0.006 is about the authors' 0.0002 for fine-tuning. The backbone starts to learn after the
    # run's warm-up, so it needs one of its own: without it, a transformer's features are ruined.
    optim_wrapper["paramwise_cfg"] = dict(
        custom_keys={plan.pretrained_layers: dict(orthogonal=False, lr_mult=0.03, ramp_steps=100)}
    )
elif not plan.small_backbone and not plan.on_gpu:
    optim_wrapper["paramwise_cfg"] = dict(custom_keys=dict(backbone=dict(orthogonal=False, lr_mult=0.15)))
if "paramwise_cfg" in optim_wrapper:
    optim_wrapper["paramwise_cfg"]["bypass_duplicate"] = True  # RTMDet's levels share their convolutions
auto_scale_lr = dict(enable=False, base_batch_size=plan.total_batch_size)

# A warm-up for 5% of the run, and a linear decay from 30% on. --iters and --minutes stretch both.
train_cfg = dict(type="IterBasedTrainLoop", max_iters=plan.iters, val_interval=(plan.iters + 3) // 4)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.02, begin=0, end=round(0.05 * plan.iters)),
    dict(
        type="LinearLR",
        by_epoch=False,
        start_factor=1.0,
        end_factor=0.005,
        begin=round(0.3 * plan.iters),
        end=plan.iters,
    ),
]

train_dataloader = dict(
    batch_size=plan.batch_size,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
)
val_dataloader = dict(
    batch_size=1,  # the evaluation loop joins images of one shape by itself
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
)
test_dataloader = val_dataloader

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=min(50, plan.iters // 50), log_metric_by_epoch=False),
    checkpoint=dict(
        type="CheckpointHook",
        by_epoch=False,
        interval=train_cfg["val_interval"],
        max_keep_ckpts=1,
        rule="greater",
    ),
)
log_processor = dict(window_size=50, by_epoch=False)
custom_hooks = []
if plan.held_iters != 0:
    custom_hooks.append(
        dict(
            type="mmmeta.HoldBackbone",
            switch_iter=plan.held_iters,
            reuse=plan.reuse,
            pool=plan.pool,
            validate=plan.frozen_stages < 0,  # on few images, training every stage may do harm
        )
    )
if plan.cached_features:
    custom_hooks[0]["cache"] = True
# Where the machine has bfloat16, a backbone trains up to twice as fast in it.
custom_hooks.append(dict(type="mmmeta.AutocastFeatures", stage="train", if_faster=True))
