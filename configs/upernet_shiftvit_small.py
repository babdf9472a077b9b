# Swin's recipe, since ShiftViT's was never released.
_base_ = ["upernet_shiftvit_tiny.py"]

model = dict(backbone=dict(arch="small", init_cfg=dict(checkpoint="shiftvit_small")))
