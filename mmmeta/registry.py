"""Children of MMEngine's registries. MMEngine imports this module when a config names `mmmeta.X`."""

from importlib import import_module
from typing import Any

import mmengine.registry as root
from mmengine.registry import Registry

# The parent's own build function would import transformers.
MODELS = Registry("model", root.build_from_cfg, root.MODELS, scope="mmmeta", locations=["mmmeta.models"])
_HOOK_FILES = [
    "mmmeta.runtime.hooks",
    "mmmeta.runtime.tiles",
    "mmmeta.training.guard",
    "mmmeta.training.checkpoints",
]
HOOKS = Registry("hook", parent=root.HOOKS, scope="mmmeta", locations=_HOOK_FILES)
LOOPS = Registry("loop", parent=root.LOOPS, scope="mmmeta", locations=["mmmeta.training.loops"])
OPTIMIZERS = Registry("optimizer", parent=root.OPTIMIZERS, scope="mmmeta", locations=["mmmeta.runtime.muon"])
DATASETS = Registry("dataset", parent=root.DATASETS, scope="mmmeta", locations=["mmmeta.hosts"])
TRANSFORMS = Registry("transform", parent=root.TRANSFORMS, scope="mmmeta", locations=["mmmeta.hosts"])
METRICS = Registry("metric", parent=root.METRICS, scope="mmmeta", locations=["mmmeta.hosts"])


class Lazy:
    """A class that is imported when it is first built. Each needs one host, and the others may be absent."""

    def __init__(self, module: str, name: str) -> None:
        self.module, self.__name__ = module, name

    def load(self) -> type:
        return getattr(import_module(f"mmmeta.hosts.{self.module}"), self.__name__)

    def __call__(self, **options: Any) -> Any:
        return self.load()(**options)


DATASETS.register_module(module=Lazy("coco", "CocoDataset"))
DATASETS.register_module(module=Lazy("label_maps", "LabelMapDataset"))
DATASETS.register_module(module=Lazy("class_folders", "ClassFolderDataset"))
METRICS.register_module(module=Lazy("coco", "CocoMetric"))
METRICS.register_module(module=Lazy("label_maps", "IoUMetric"))
MODELS.register_module(module=Lazy("label_maps", "LovaszLoss"))
TRANSFORMS.register_module(module=Lazy("images", "LoadImage"))
MODELS.register_module(module=Lazy("near_head", "NearRTMDetHead"))
MODELS.register_module(module=Lazy("timm_backbone", "TimmBackbone"))
TRANSFORMS.register_module(module=Lazy("tiles", "RandomTile"))
TRANSFORMS.register_module(module=Lazy("label_maps", "RandomLabelTile"))
MODELS.register_module(module=Lazy("top_down_head", "TopDownHead"))
