"""Repairs to the framework libraries. Each acts only where its fault exists, and edits no installed file."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from mmmeta.compat import mmcv_ceiling, mmcv_ext
from mmmeta.compat.import_hooks import after_import

# Each of these files has a `repair`, which is called with a module once anyone has imported that.
_AFTER_IMPORT = {
    "own_scope": "mmengine",
    "config_scope": "mmengine.config.config",
    "config_text": "mmengine.config.config",
    "base_module": "mmengine.model.base_module",
    "checkpoint_loader": "mmengine.runner.checkpoint",
    "cpu_distributed": "mmengine.runner.runner",
    "pinned_samples": "mmengine.structures.base_data_element",
    "half_nms": "mmcv.ops.nms",
    "ssd_head": "mmdet.models.dense_heads.ssd_head",
    "rtmdet_masks": "mmdet.models.dense_heads.rtmdet_ins_head",
    "seg_class_weights": "mmseg.models.losses.cross_entropy_loss",
    "seg_focal_loss": "mmseg.models.losses.focal_loss",
    "seg_binary_tta": "mmseg.models.segmentors.seg_tta",
    "seg_visualizer": "mmseg.visualization.local_visualizer",
    "mmpretrain_multimodal": "mmpretrain.utils.dependency",
    "fit_check": "mmmeta.models.backbones.skeleton",
}


def _repair(file: str, module: ModuleType) -> None:
    import_module(f"{__name__}.{file}").repair(module)


@cache
def install() -> None:
    mmcv_ext.install()
    mmcv_ceiling.install()
    for file, module in _AFTER_IMPORT.items():
        after_import(module, partial(_repair, file))
