"""Test-time augmentation: the config's own `tta_model` and `tta_pipeline`, or ones from its test pipeline."""

from copy import deepcopy
from typing import Any

from mmengine.config import Config

from mmmeta.config.max_detections import COCO_MAX_DETECTIONS, head_max_detections
from mmmeta.config.tiling import tiling_of
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.utils.nodes import every_dataset, type_of

IS_ON = "test_with_tta"  # the key by which the runner knows

_KEYS = ("tta_model", "tta_pipeline")


def drop_default_tta(cfg: Config) -> None:
    """Remove what `add_default_tta` would write, so that it can follow the flags' changes to the pipeline."""
    for is_mirrored in (True, False):
        for key, value in _defaults(cfg, is_mirrored).items():
            if cfg.get(key) == value:
                cfg.pop(key)


def add_default_tta(cfg: Config, is_mirrored: bool) -> None:
    """Write the two keys that the frameworks' own `--tta` needs. Only a model that saw flips gets them."""
    for key, value in _defaults(cfg, is_mirrored).items():
        if not cfg.get(key):
            cfg[key] = value


def set_tta(cfg: Config, is_mirrored: bool) -> None:
    if tiling_of(cfg):
        raise UserError("--tta does not work on tiles. Leave it out.")
    if not is_mirrored and not cfg.get("tta_pipeline"):
        note("--tta flips nothing, since the model is not known to have been trained with flips.")
    add_default_tta(cfg, is_mirrored)
    if not all(map(cfg.get, _KEYS)):
        raise UserError("--tta cannot be made from this test pipeline. Give the config a tta_pipeline.")
    if type_of(cfg.tta_model) == "DetTTAModel":
        cfg.tta_model.type = "mmmeta.DetTTAModel"
    for _, dataset in every_dataset(cfg, ("test",)):
        dataset.pipeline = deepcopy(cfg.tta_pipeline)
    cfg[IS_ON] = True


def _defaults(cfg: Config, is_mirrored: bool) -> dict[str, Any]:
    tested = every_dataset(cfg, ("test",))
    steps = deepcopy(tested[0][1].get("pipeline")) if tested else None
    if not steps or len(steps) < 2 or not type_of(steps[-1]).startswith("Pack") or tiling_of(cfg):
        return {}
    task = task_of(cfg)
    model = task.config.tta_model(head_max_detections(cfg) or COCO_MAX_DETECTIONS)
    return {"tta_model": model, "tta_pipeline": _augmented(steps, task.config.tta_scales, is_mirrored)}


def _augmented(steps: list[Any], scales: tuple[float, ...], is_mirrored: bool) -> list[Any]:
    """Return a pipeline that scales and then flips each view. The labels load last, and so stay whole."""
    loading, *middle, packing = steps
    if packing.get("meta_keys"):
        packing["meta_keys"] = (*packing["meta_keys"], "flip", "flip_direction")
    labels = [step for step in middle if type_of(step) == "LoadAnnotations"]
    stages = [_at_scales(step, scales) for step in middle if step not in labels]
    flips = [{"type": "RandomFlip", "prob": prob} for prob in ((0.0, 1.0) if is_mirrored else (0.0,))]
    # Padding must stay on the right, so the flip comes before it.
    position = next((index for index, stage in enumerate(stages) if type_of(stage[0]) == "Pad"), len(stages))
    stages.insert(position, flips)
    stages += [[step] for step in (*labels, packing)]
    return [loading, {"type": "TestTimeAug", "transforms": stages}]


def _at_scales(step: Any, scales: tuple[float, ...]) -> list[Any]:
    if type_of(step) != "Resize" or not isinstance(step.get("scale"), tuple | list):
        return [step]
    return [{**step, "scale": tuple(round(side * scale) for side in step["scale"])} for scale in scales]
