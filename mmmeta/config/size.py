"""--size: one number that sets every resize and crop of a config."""

from typing import Any

from mmengine.config import Config, ConfigDict

from mmmeta.errors import UserError
from mmmeta.hosts.nodes import kind, loaders, walk
from mmmeta.tasks import task_of

_RESIZES = ("Resize", "RandomResize", "RandomChoiceResize", "FixScaleResize")
# Steps that make every image one size, and where they say it.
_CANVASES = {
    "Pad": "size",
    "BatchFixedSizePad": "size",
    "RandomCrop": "crop_size",
    "Mosaic": "img_scale",
    "CachedMosaic": "img_scale",
}
_LENGTHS = ("scale", "scales", "size", "crop_size", "img_scale", "border", "random_size_range", "max_size")


def set_size(cfg: Config, size: int) -> None:
    """Detectors: the longer side becomes `size`. Segmentors: square crops, and the shorter side in tests."""
    task = task_of(cfg)
    if task.one_size:
        return _set_crop(cfg, size)
    preprocessor = cfg.model.get("data_preprocessor") or {}
    for split, loader in loaders(cfg).items():
        later = [preprocessor.get("batch_augments"), cfg.get("custom_hooks")] if split == "train" else []
        steps = list(walk([loader, *later]))
        resizes = [step for step in steps if kind(step) in _RESIZES and _scale_key(step) in step]
        if (
            not resizes
            and split != "train"
            and any(kind(hook) == "Tiles" for hook in walk(cfg.get("custom_hooks")))
        ):
            continue
        if not resizes:
            raise UserError(f"--size found no resize in the {split} pipeline; set the size in the config.")
        canvas = next((step[key] for step in steps if (key := _canvas_key(step))), None)
        # A list of shorter sides, around a segmentor's crop, has no pair to take its measure from.
        if canvas and (not task.crops or any("resize_type" in step for step in resizes)):
            _scale_lengths(steps, size / max(canvas))
        else:
            for step in resizes:
                key = _scale_key(step)
                step[key] = (_shorter_side if task.crops else _longer_side)(step[key], size)
        for step in steps if task.crops else ():
            step.update({key: (size, size)} if (key := _canvas_key(step)) else {})
    if task.crops and not preprocessor.get("size_divisor"):
        preprocessor["size"] = (size, size)
    if task.crops and (cfg.model.get("test_cfg") or {}).get("mode") == "slide":
        cfg.model.test_cfg.update(crop_size=(size, size), stride=(size * 2 // 3,) * 2)


def _canvas_key(step: ConfigDict) -> str | None:
    key = _CANVASES.get(kind(step))
    return key if step.get(key) and step.get("crop_type", "absolute") == "absolute" else None


def _scale_lengths(steps: list[ConfigDict], factor: float) -> None:
    def scaled(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(scaled, value))
        return round(value * factor) if isinstance(value, int) else value

    for step in steps:
        step.update({key: scaled(step[key]) for key in _LENGTHS if key in step and "type" in step})
        if kind(step).endswith("Pad") and step.get("size"):  # necks need whole cells at stride 32
            step.size = tuple(side + -side % 32 for side in step.size)


def _set_crop(cfg: Config, size: int) -> None:
    for loader in loaders(cfg).values():
        steps = {kind(step): step for step in walk(loader)}
        if "RandomResizedCrop" in steps:
            steps["RandomResizedCrop"].scale = size
        if {"ResizeEdge", "CenterCrop"} <= steps.keys():
            steps["ResizeEdge"].scale = steps["ResizeEdge"].scale * size // steps["CenterCrop"].crop_size
            steps["CenterCrop"].crop_size = size


def _scale_key(step: ConfigDict) -> str:
    return "scales" if kind(step) == "RandomChoiceResize" else "scale"


def _pairs(scale: Any) -> list[tuple[int, int]]:
    if isinstance(scale, int):
        return [(scale, scale)]
    return [tuple(scale)] if isinstance(scale[0], int) else [pair for item in scale for pair in _pairs(item)]


def _same_form(scale: Any, pairs: list[tuple[int, int]]) -> Any:
    return pairs[0] if isinstance(scale, int) or isinstance(scale[0], int) else pairs


def _longer_side(scale: Any, size: int) -> Any:
    """Square bounds. A range of scales keeps its proportions, with `size` at the top."""
    return _same_form(scale, [(min(pair), min(pair)) for pair in _pairs(_shorter_side(scale, size))])


def _shorter_side(scale: Any, size: int) -> Any:
    pairs = _pairs(scale)
    factor = size / max(map(min, pairs))
    return _same_form(scale, [(round(a * factor), round(b * factor)) for a, b in pairs])


def evaluated_scale(cfg: Config) -> tuple[int, int] | None:
    """The bounds that evaluation resizes an image to."""
    steps = [
        step
        for step in walk(cfg.get("val_dataloader"))
        if kind(step) in _RESIZES and _scale_key(step) in step
    ]
    return max((pair for step in steps for pair in _pairs(step[_scale_key(step)])), key=max, default=None)


def longer_side(cfg: Config) -> int | None:
    return max(bounds) if (bounds := evaluated_scale(cfg)) else None
