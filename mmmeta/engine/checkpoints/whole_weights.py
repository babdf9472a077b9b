"""Fit a whole model's checkpoint to a model, or refuse it."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from itertools import zip_longest
from typing import Any

from mmengine.config import Config
from torch import nn

from mmmeta.config.files.trained import Trained
from mmmeta.datasets.class_labels import stand_for
from mmmeta.datasets.info import clean_name
from mmmeta.engine.checkpoints.class_layers import fit_class_layers
from mmmeta.models import MetaFormer
from mmmeta.models.backbones.identify import names_that_fit
from mmmeta.models.backbones.same_arch import require_same_arch
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.log import note
from mmmeta.utils.wording import amount
from mmmeta.weights.files import tensors_in
from mmmeta.weights.fresh_parts import afresh_in_words, with_fresh_parts
from mmmeta.weights.keys import in_our_names, output_norm_of
from mmmeta.weights.loading import require_fit, require_same_model
from mmmeta.weights.saved_config import saved_backbone, saved_setting

_PART_OF_THE_ARCHITECTURE = {
    *("anchor_generator", "bbox_coder", "featmap_strides", "start_level", "add_extra_convs"),
    *("act_cfg", "num_groups", "align_corners", "mean", "std", "bgr_to_rgb", "to_rgb"),
}


def fit_checkpoint(
    checkpoint: dict[str, Any], model: nn.Module, cfg: Config, classes: tuple[str, ...], fine_tuning: bool
) -> None:
    """Leave a `state_dict` in `checkpoint` that loads whole. Only fine-tuning may change the classes."""
    source = cfg.get("load_from") or "the checkpoint"
    expected = model.state_dict()
    state = {key.removeprefix("module."): value for key, value in tensors_in(checkpoint, source).items()}
    backbone = getattr(model, "backbone", None)
    reinit = cfg.get("reinit", ()) if fine_tuning else ()
    if isinstance(backbone, MetaFormer):
        require_same_arch(backbone.arch, saved_backbone(checkpoint), source, reinit)
        state = {
            k: v for k, v in in_our_names(state, source).items() if k in expected or not output_norm_of(k)
        }
        if "mixers" not in reinit:
            require_same_model(backbone.name, source, partial(names_that_fit, state))
    state = with_fresh_parts(state, expected, reinit)
    meta = checkpoint.get("meta") or {}
    saved_classes = Trained.from_meta(meta).info.classes
    difference = _class_difference(saved_classes, classes)
    if difference and not fine_tuning:
        raise UserError(f"{source} was trained on other classes than this data's: its {difference}.")
    reshaped = any(key in expected and expected[key].shape != value.shape for key, value in state.items())
    refitted = {}
    if fine_tuning and (difference or reshaped) and "head" not in reinit:
        refitted = fit_class_layers(state, model, cfg, saved_classes, classes)
    state |= refitted
    require_fit(state, expected, source, f"this {type(model).__name__}", partial(names_that_fit, state))
    if not fine_tuning:
        _require_same_meaning(saved_setting(meta, "model"), cfg.model, source)

    # With no versions, heads would rename keys as if they came from an older mmdet.
    checkpoint["state_dict"] = OrderedDict(state)
    checkpoint["state_dict"]._metadata = getattr(expected, "_metadata", {})
    count = sum(tensor is not expected[key] and key not in refitted for key, tensor in state.items())
    afresh = afresh_in_words(reinit)
    if refitted:
        layers = first_few(sorted({key.rpartition(".")[0] for key in refitted}))
        note(f"Loaded {count} tensors from {source}; new, for this data's classes: {layers}{afresh}")
        known = [name for name in classes if name in map(clean_name, saved_classes)]
        if known:
            note(f"The weights there stay for {amount(len(known), 'class')}: {first_few(known)}.")
    else:
        note(f"Loaded {'' if reinit else 'all '}{count} tensors from {source}{afresh}")


def _require_same_meaning(saved: Any, model: Any, source: object, key: str = "model") -> None:
    """Refuse settings that change what the weights compute, and no tensor's shape."""
    if isinstance(saved, Mapping) and isinstance(model, Mapping):
        for name in saved.keys() & model.keys() - {"train_cfg", "test_cfg", "backbone", "_scope_"}:
            _require_same_meaning(saved[name], model[name], source, f"{key}.{name}")
    elif set(key.split(".")) & _PART_OF_THE_ARCHITECTURE and _plain(saved) != _plain(model):
        raise UserError(
            f"{source} was trained with {key}={saved}, and this config has {model}. Give the run's work "
            "directory, or set the same with --cfg-options."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.rpartition(".")[2] if isinstance(value, str) else value  # a type may name its scope


def _class_difference(saved: tuple[str, ...], wanted: tuple[str, ...]) -> str | None:
    for label, names in enumerate(
        zip_longest(saved, wanted) if saved and wanted and not stand_for(wanted, saved) else ()
    ):
        shown = ["absent" if name is None else repr(clean_name(name)) for name in names]
        if shown[0] != shown[1]:
            return f"class {label} is {shown[0]}, not {shown[1]}"
    return None
