# Swin's recipe. The authors published no weights for this size: train with --weights PATH or --weights none.
_base_ = ["upernet_shiftvit_tiny.py"]

model = dict(
    backbone=dict(arch="base", init_cfg=dict(checkpoint="shiftvit_base")),
    decode_head=dict(in_channels=[128, 256, 512, 1024]),
    auxiliary_head=dict(in_channels=512),
)
