"""Fine-tuning on other classes: a known class keeps its weights, by name, and a new one starts afresh."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import torch
from mmengine.config import Config
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmmeta.config.data.class_count import class_count, set_class_count
from mmmeta.datasets.info import clean_name


def fit_class_layers(
    saved: Mapping[str, Tensor],
    model: nn.Module,
    cfg: Config,
    old_classes: Sequence[str],
    classes: Sequence[str],
) -> dict[str, Tensor]:
    """Return a value for each saved tensor whose shape depends on the number of classes."""
    larger = deepcopy(cfg)
    set_class_count(larger, class_count(cfg) + 1)
    with torch.random.fork_rng(devices=[]):
        larger_shapes = {key: value.shape for key, value in MODELS.build(larger.model).state_dict().items()}
    old_labels = {clean_name(name): label for label, name in enumerate(old_classes)}
    known = {label: old_labels[name] for label, name in enumerate(classes) if name in old_labels}
    fitted = {}
    for key, fresh in model.state_dict().items():
        larger_shape = larger_shapes.get(key, ())
        if key not in saved or larger_shape == fresh.shape:
            continue
        fitted[key] = fresh.clone()
        if known and larger_shape[1:] == fresh.shape[1:] == saved[key].shape[1:]:
            rows_a_class = larger_shape[0] - len(fresh)
            new_rows = _rows_by_class(key, len(fresh), len(classes), rows_a_class)
            old_rows = _rows_by_class(key, len(saved[key]), len(old_classes), rows_a_class)
            if (
                new_rows is None
                or old_rows is None
                or len(new_rows) - len(classes) != len(old_rows) - len(old_classes)
            ):
                continue
            background = {-1: -1} if len(new_rows) > len(classes) else {}
            for label, old_label in (known | background).items():
                fitted[key][new_rows[label]] = saved[key][old_rows[old_label]].to(fresh)
    return fitted


def _rows_by_class(key: str, rows: int, classes: int, rows_a_class: int) -> Tensor | None:
    """Return each class's rows, and then the background's if it has some. None is for an unknown layout."""
    if rows not in (rows_a_class * classes, rows_a_class * (classes + 1)):
        return None
    if "reg" in key.split(".")[-2]:  # a box's four numbers lie together
        return torch.arange(rows).view(-1, rows_a_class)
    return torch.arange(rows).view(rows_a_class, -1).T  # each anchor has all the classes
