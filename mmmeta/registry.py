"""Children of MMEngine's registries. MMEngine imports this module when a config names `mmmeta.X`."""

from importlib import import_module
from typing import Any

import mmengine.registry as root
from mmengine.registry import Registry

# The parent's own build function would import transformers.
MODELS = Registry("model", root.build_from_cfg, root.MODELS, scope="mmmeta", locations=["mmmeta.models"])
_HOOK_MODULES = [
    "mmmeta.engine.hooks.checkpoint_guard",
    "mmmeta.engine.hooks.safe_saving",
    "mmmeta.auto.control.frozen_start",
    "mmmeta.auto.control.sample_scores",
    "mmmeta.engine.hooks.machine_hooks",
    "mmmeta.engine.hooks.tile_hook",
]
HOOKS = Registry("hook", parent=root.HOOKS, scope="mmmeta", locations=_HOOK_MODULES)
LOOPS = Registry(
    "loop",
    parent=root.LOOPS,
    scope="mmmeta",
    locations=["mmmeta.engine.loops", "mmmeta.auto.control.paced_loop"],
)
OPTIMIZERS = Registry(
    "optimizer", parent=root.OPTIMIZERS, scope="mmmeta", locations=["mmmeta.engine.optim.muon"]
)
OPTIM_WRAPPER_CONSTRUCTORS = Registry(
    "optimizer wrapper constructor",
    parent=root.OPTIM_WRAPPER_CONSTRUCTORS,
    scope="mmmeta",
    locations=["mmmeta.engine.optim.layer_decay"],
)
DATASETS = Registry("dataset", parent=root.DATASETS, scope="mmmeta", locations=["mmmeta.datasets"])
TRANSFORMS = Registry("transform", parent=root.TRANSFORMS, scope="mmmeta", locations=["mmmeta.datasets"])
METRICS = Registry("metric", parent=root.METRICS, scope="mmmeta", locations=["mmmeta.evaluation"])
VISBACKENDS = Registry("vis_backend", parent=root.VISBACKENDS, scope="mmmeta", locations=["mmmeta.engine"])


class Lazy:
    """A class that is imported when it is first built, since the framework that it needs may be absent."""

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.__name__ = name

    def load(self) -> type:
        return getattr(import_module(f"mmmeta.{self.module}"), self.__name__)

    def __call__(self, **options: Any) -> Any:
        return self.load()(**options)


class FasterTwin:
    """A subclass with this as its first base gives the values of its last base, in less time."""

    has_fast_loss = False  # whether its own loss covers its settings; that loss also takes 16-bit input


def stock_class(instance: object) -> type:
    """Return the class of `instance`, or for a `FasterTwin` the framework's class that it stands in for."""
    instance_class = type(instance)
    if instance_class.__bases__[:1] == (FasterTwin,):
        return instance_class.__bases__[-1]
    return instance_class


FASTER_TWINS = {
    "DetDataPreprocessor": "models.accelerated.det_preprocessor",
    "RetinaHead": "models.accelerated.retina_head",
    "RPNHead": "models.accelerated.rpn_head",
    "FasterRCNN": "models.accelerated.two_stage",
    "MaskRCNN": "models.accelerated.two_stage",
    "SingleRoIExtractor": "models.accelerated.roi_extractor",
    "SegDataPreProcessor": "models.accelerated.segmentor",
    "EncoderDecoder": "models.accelerated.segmentor",
}
for _name, _module in FASTER_TWINS.items():
    MODELS.register_module(module=Lazy(_module, _name))
MODELS.register_module(module=Lazy("models.backbones.timm_backbone", "TimmBackbone"))
MODELS.register_module(module=Lazy("models.backbones.timm_vit", "TimmViT"))
MODELS.register_module(module=Lazy("models.heads.det_tta", "DetTTAModel"))
MODELS.register_module(module=Lazy("models.heads.lovasz_loss", "LovaszLoss"))
MODELS.register_module(module=Lazy("models.heads.rtmdet_head", "NearRTMDetHead"))
MODELS.register_module(module=Lazy("models.heads.masked_rtmdet", "MaskedRTMDet"))
MODELS.register_module(module=Lazy("models.heads.prototype_mask_head", "PrototypeMaskHead"))
MODELS.register_module(module=Lazy("models.heads.top_down_head", "TopDownHead"))
MODELS.register_module(module=Lazy("models.necks.top_down_neck", "TopDownNeck"))
DATASETS.register_module(module=Lazy("datasets.class_folder_dataset", "ClassFolderDataset"))
DATASETS.register_module(module=Lazy("datasets.coco_dataset", "CocoDataset"))
DATASETS.register_module(module=Lazy("datasets.label_map_dataset", "LabelMapDataset"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.image_loading", "LoadImage"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.random_zoom", "RandomZoom"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.random_tile", "RandomTile"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.random_windows", "RandomWindows"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.grid_windows", "GridWindows"))
TRANSFORMS.register_module(module=Lazy("datasets.transforms.grid_windows", "GridCrop"))
TRANSFORMS.register_module(module=Lazy("datasets.label_map_dataset", "RandomLabelTile"))
VISBACKENDS.register_module(module=Lazy("engine.wandb_backend", "WandbVisBackend"))
METRICS.register_module(module=Lazy("evaluation.coco_metric", "CocoMetric"))
METRICS.register_module(module=Lazy("evaluation.iou_metric", "IoUMetric"))
