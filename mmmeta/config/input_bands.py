"""Images with other than three bands, or with a range of their own."""

from statistics import fmean

from mmengine.config import Config

from mmmeta.data.decoding import USUAL
from mmmeta.data.description import Description
from mmmeta.hosts.images import is_plain_loader
from mmmeta.hosts.nodes import kind, loaders, walk
from mmmeta.log import note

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
    """The hosts' preprocessors take one mean or three, and their colour changes three bands."""
    if (bands := bands_of(cfg)) == 3 or not any(map(is_plain_loader, walk(list(loaders(cfg).values())))):
        return
    preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor") or {}
    for key in ("mean", "std"):
        if len(preprocessor.get(key) or ()) == 3:
            preprocessor[key] = [round(fmean(preprocessor[key]), 3)]
    preprocessor.update({key: False for key in ("bgr_to_rgb", "rgb_to_bgr", "to_rgb") if key in preprocessor})
    dropped = set()
    for node in walk([*loaders(cfg).values(), cfg.get("custom_hooks")]):
        for key in (key for key in list(node) if str(key).endswith("pipeline")):
            dropped |= {kind(step) for step in node[key]} & {*_NEED_THREE}
            node[key] = [step for step in node[key] if kind(step) not in _NEED_THREE]
        if node.get("backend") == "pillow":
            node.backend = "cv2"
    if dropped:
        note(f"With {bands} bands, the pipeline goes without {', '.join(sorted(dropped))}.")


def fit_loaders(cfg: Config, found: Description) -> None:
    """Data sets put our loader in place themselves, but a hook's pipeline is built as it is written."""
    for step in walk(cfg.get("custom_hooks")):
        is_needed = found.reading != USUAL or found.survey.as_stored
        if (is_needed and is_plain_loader(step)) or kind(step) == "LoadImage":
            step.pop("backend_args", None)
            step.update(
                type="mmmeta.LoadImage",
                as_stored=found.survey.as_stored,
                bands=found.reading.bands,
                value_range=found.reading.range,
            )
