_base_ = ["../_base_/imagenet.py"]

model = dict(
    backbone=dict(type="mmmeta.ShiftViT", arch="base", drop_path_rate=0.6),
    neck=dict(arch="shiftvit_base"),
    head=dict(in_channels=1024),
)
_base_.val_dataloader.dataset.pipeline[1].scale = 256
_base_.test_dataloader.dataset.pipeline[1].scale = 256
optim_wrapper = dict(optimizer=dict(lr=5e-4))
_base_.param_scheduler[0].update(end=20, start_factor=1e-6 / 5e-4)
_base_.param_scheduler[1].update(begin=20, eta_min_ratio=1e-5 / 5e-4)
auto_scale_lr = dict(base_batch_size=512)
train_dataloader = dict(sampler=dict(type="RepeatAugSampler"))
# ShiftViT's authors had no cool-down, and one interpolation.
train_cfg = dict(max_epochs=300)
_base_.train_dataloader.dataset.pipeline[1].prob = [0.0, 1.0]
