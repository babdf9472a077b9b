"""Repairs to the host libraries. Each acts only where its fault exists, and edits no installed file."""

from functools import cache

from mmmeta.compat import (
    channel_check,
    checkpoint_loader,
    config_scope,
    half_nms,
    mmcv_ceiling,
    mmcv_ext,
    mmpretrain_multimodal,
    ssd_head,
)


@cache
def install() -> None:
    for repair in (
        mmcv_ext,
        mmcv_ceiling,
        mmpretrain_multimodal,
        checkpoint_loader,
        config_scope,
        channel_check,
        ssd_head,
        half_nms,
    ):
        repair.install()
