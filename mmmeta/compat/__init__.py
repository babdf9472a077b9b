"""Repairs to the host libraries. Each acts only where its fault exists, and edits no installed file."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from mmmeta.compat import mmcv_ceiling, mmcv_ext
from mmmeta.compat.import_hooks import after_import

# Each of these files has a `repair`, which is called with a module once anyone has imported that.
_AFTER_IMPORT = {
    "mmengine": "own_scope",
    "mmengine.config.config": "config_scope",
    "mmengine.model.base_module": "base_module",
    "mmengine.runner.checkpoint": "checkpoint_loader",
    "mmcv.ops.nms": "half_nms",
    "mmdet.models.dense_heads.ssd_head": "ssd_head",
    "mmpretrain.utils.dependency": "mmpretrain_multimodal",
    "mmmeta.models.skeleton": "channel_check",
}


def _repair(file: str, module: ModuleType) -> None:
    import_module(f"{__name__}.{file}").repair(module)


@cache
def install() -> None:
    mmcv_ext.install()
    mmcv_ceiling.install()
    for module, file in _AFTER_IMPORT.items():
        after_import(module, partial(_repair, file))
