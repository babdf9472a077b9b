"""PoolFormer, ShiftViT and the other MetaFormers as backbones for MMDetection and MMSegmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmmeta import compat
from mmmeta.utils.errors import UserError
from mmmeta.version import __version__

if TYPE_CHECKING:
    from mmmeta.api import evaluate, export, inspect, predict, train
    from mmmeta.config.swap import swap_backbone
    from mmmeta.inference.predictor import Predictor, load
    from mmmeta.models import MetaFormer, PoolFormer, ShiftViT, create_backbone
    from mmmeta.results import Classification, Detections, Segmentation

__all__ = [
    "Classification",
    "Detections",
    "MetaFormer",
    "PoolFormer",
    "Predictor",
    "Segmentation",
    "ShiftViT",
    "UserError",
    "__version__",
    "create_backbone",
    "evaluate",
    "export",
    "inspect",
    "load",
    "predict",
    "swap_backbone",
    "train",
]

# Each is imported at its first use, so that `import mmmeta` needs not even torch.
_HOMES = {
    "PoolFormer": "models",
    "ShiftViT": "models",
    "MetaFormer": "models",
    "create_backbone": "models",
    "swap_backbone": "config.swap",
    "train": "api",
    "evaluate": "api",
    "inspect": "api",
    "predict": "api",
    "export": "api",
    "load": "inference.predictor",
    "Predictor": "inference.predictor",
    "Detections": "results",
    "Segmentation": "results",
    "Classification": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmmeta' has no attribute {name!r}")
    return getattr(import_module(f"mmmeta.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


compat.install()
