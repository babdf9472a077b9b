# What mmmeta chooses for one run, from the data, the time and the machine (see mmmeta/auto/plan.py).
# A config that inherits this file reads them as `_base_.plan`. The values here are only examples: `train`
# reads the config again with the real ones. To overrule one, write your own value where it is used.
plan = dict(
    num_classes=80,
    class_weights=None,  # one for each class; rare ones weigh more
    size=512,  # as --size means it
    crop=(512, 384),  # width and height of a training sample
    tile=None,  # as --tile means it
    augment=("flip", "scale"),  # as --augment means it
    pretrained=True,
    backbone=None,  # the name of a small backbone that takes the place of the config's
    small_backbone=False,  # whether the run's backbone is one of those
    frozen_stages=-1,  # as the backbone's option means it
    held_iters=300,  # the first iterations, in which the whole backbone stands still; None for all
    pretrained_layers="backbone",  # how their names start; a transformer's backbone has new layers too
    cached_features=False,  # whether each image's features are computed once, and samples are cut from them
    reuse=1,  # the steps that meanwhile train on each batch
    pool=100,  # the batches that are kept for that, with their features
    strides=(4, 8, 16, 32),  # of the backbone's features
    level_strides=(8, 16, 32),  # those of them at which a detector looks for objects
    out_indices=(0, 1, 2, 3),  # the backbone's stages that give them
    channels=[64, 128, 320, 512],  # their widths
    head_width=64,
    new_heads=True,  # False where whole weights fix the heads' sizes
    anchor_scales=None,
    on_gpu=False,
    batch_size=4,  # images in one process, for each update
    total_batch_size=4,  # in all processes
    iters=3000,
)
