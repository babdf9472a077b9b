"""The steps of a pipeline that --size changes. Each task says what the size means."""

from collections.abc import Iterator
from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import loaders, type_of, walk

Steps = list[ConfigDict]
Pair = tuple[int, int]

_RESIZES = ("Resize", "RandomResize", "RandomChoiceResize", "FixScaleResize")
# Steps that make every image one size, and where they say it.
_CANVASES = {
    "Pad": "size",
    "BatchFixedSizePad": "size",
    "RandomCrop": "crop_size",
    "GridCrop": "crop_size",
    "Mosaic": "img_scale",
    "CachedMosaic": "img_scale",
}
_LENGTHS = ("scale", "scales", "size", "crop_size", "img_scale", "border", "random_size_range", "max_size")


def resizing_pipelines(cfg: Config) -> Iterator[Steps]:
    """Yield all the steps that one split's images pass through, for each split that resizes them."""
    preprocessor = cfg.model.get("data_preprocessor") or {}
    has_tiles = any(type_of(hook) == "Tiles" for hook in walk(cfg.get("custom_hooks")))
    for split, loader in loaders(cfg).items():
        steps = list(walk(loader))
        if split == "train":
            steps += walk([preprocessor.get("batch_augments"), cfg.get("custom_hooks")])
        if resizes_in(steps) or windows_in(steps):
            yield steps
        elif split == "train" or not has_tiles:  # with tiles, evaluation loads images whole
            raise UserError(f"--size found no resize in the {split} pipeline; set the size in the config.")


def resizes_in(steps: Steps) -> Steps:
    return [step for step in steps if type_of(step) in _RESIZES and _scale_key(step) in step]


def windows_in(steps: Steps) -> ConfigDict | None:
    """Return the step that both scales and crops, if there is one."""
    return next((step for step in steps if type_of(step) in ("RandomWindows", "GridWindows")), None)


def canvas_in(steps: Steps) -> Pair | None:
    """Return the size that a crop, a padding or a mosaic gives every image."""
    for step in steps:
        key = _canvas_key(step)
        if key:
            return step[key]
    return None


def set_square_canvases(steps: Steps, size: int) -> None:
    for step in steps:
        key = _canvas_key(step)
        if key:
            step[key] = (size, size)


def scale_lengths(steps: Steps, factor: float) -> None:
    def scaled(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(scaled, value))
        return round(value * factor) if isinstance(value, int) else value

    for step in steps:
        step.update({key: scaled(step[key]) for key in _LENGTHS if key in step and "type" in step})
        if type_of(step).endswith("Pad") and step.get("size"):  # necks need whole cells at stride 32
            step.size = tuple(side + -side % 32 for side in step.size)
        if type_of(step) == "GridWindows":
            step.crop_size = tuple(side + -side % 32 for side in step.crop_size)


def set_shorter_side(steps: Steps, size: int) -> None:
    """Set the shorter side. A range of scales keeps its proportions, with `size` at the top."""
    for step in resizes_in(steps):
        pairs = _scales_of(step)
        factor = size / max(map(min, pairs))
        _set_scales(step, [(round(a * factor), round(b * factor)) for a, b in pairs])


def set_longer_side(steps: Steps, size: int) -> None:
    """Fit images into squares, of which the largest has this size."""
    set_shorter_side(steps, size)
    for step in resizes_in(steps):
        _set_scales(step, [(min(pair), min(pair)) for pair in _scales_of(step)])


def evaluated_scale(cfg: Config) -> Pair | None:
    """Return the bounds that evaluation resizes an image to."""
    resizes = resizes_in(list(walk(cfg.get("val_dataloader"))))
    return max((pair for step in resizes for pair in _scales_of(step)), key=max, default=None)


def longer_side(cfg: Config) -> int | None:
    bounds = evaluated_scale(cfg)
    return max(bounds) if bounds else None


def _canvas_key(step: ConfigDict) -> str | None:
    key = _CANVASES.get(type_of(step))
    if step.get(key) and step.get("crop_type", "absolute") == "absolute":
        return key
    return None


def _scale_key(step: ConfigDict) -> str:
    return "scales" if type_of(step) == "RandomChoiceResize" else "scale"


def _scales_of(step: ConfigDict) -> list[Pair]:
    return _pairs(step[_scale_key(step)])


def _pairs(scale: Any) -> list[Pair]:
    """Return the pairs of a scale, which is a number, a pair, or a list of those."""
    if isinstance(scale, int):
        return [(scale, scale)]
    if isinstance(scale[0], int):
        return [tuple(scale)]
    return [pair for item in scale for pair in _pairs(item)]


def _set_scales(step: ConfigDict, pairs: list[Pair]) -> None:
    old = step[_scale_key(step)]
    is_single = isinstance(old, int) or isinstance(old[0], int)
    step[_scale_key(step)] = pairs[0] if is_single else pairs
