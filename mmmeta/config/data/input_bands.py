"""Images with other than three bands, or with a range of their own."""

from dataclasses import replace
from statistics import fmean

from mmengine.config import Config

from mmmeta.datasets.images.decoding import USUAL
from mmmeta.datasets.info import DatasetInfo
from mmmeta.datasets.transforms.image_loading import is_plain_loader
from mmmeta.utils.log import note
from mmmeta.utils.nodes import loaders, type_of, walk

_NEED_THREE = (
    "PhotoMetricDistortion",
    "YOLOXHSVRandomAug",
    "ColorJitter",
    "RandAugment",
    "AutoAugment",
    "RandomErasing",
)


def bands_of(cfg: Config) -> int:
    return (cfg.model.get("backbone") or {}).get("in_channels", 3)


def fit_bands(cfg: Config) -> None:
    """Fit the preprocessor to the bands. The frameworks' take one mean or three, and recolour three."""
    bands = bands_of(cfg)
    if bands == 3 or not any(map(is_plain_loader, walk(list(loaders(cfg).values())))):
        return
    preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor") or {}
    for key in ("mean", "std"):
        if len(preprocessor.get(key) or ()) == 3:
            preprocessor[key] = [round(fmean(preprocessor[key]), 3)]
    preprocessor.update({key: False for key in ("bgr_to_rgb", "rgb_to_bgr", "to_rgb") if key in preprocessor})
    dropped = set()
    for node in walk([*loaders(cfg).values(), cfg.get("custom_hooks")]):
        for key in list(node):
            if not str(key).endswith("pipeline"):
                continue
            dropped |= {type_of(step) for step in node[key]} & {*_NEED_THREE}
            node[key] = [step for step in node[key] if type_of(step) not in _NEED_THREE]
        if node.get("backend") == "pillow":
            node.backend = "cv2"
    if dropped:
        note(f"With {bands} bands, the pipeline goes without {', '.join(sorted(dropped))}.")


def fit_loaders(cfg: Config, info: DatasetInfo) -> None:
    """Put our image loader into hooks' pipelines. Data sets do that for their own."""
    for step in walk(cfg.get("custom_hooks")):
        is_needed = (
            replace(info.decoding, as_shown=True) != USUAL or info.headers.has_transparency or info.as_stored
        )
        if (is_needed and is_plain_loader(step)) or type_of(step) == "LoadImage":
            step.pop("backend_args", None)
            step.update(
                type="mmmeta.LoadImage",
                as_stored=info.as_stored,
                bands=info.decoding.bands,
                as_shown=info.decoding.as_shown,
                value_range=info.decoding.range,
            )
