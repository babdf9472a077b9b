"""Fault: mmseg's cross-entropies misapply class weights.

The softmax form looks one up for ignored pixels too, such as a crop's padding. The sigmoid form lays them
along the image's width.
"""

from functools import wraps
from types import ModuleType
from typing import Any

import torch


def repair(module: ModuleType) -> None:
    cross_entropy = module.cross_entropy
    binary_cross_entropy = module.binary_cross_entropy

    @wraps(cross_entropy)
    def with_ignored_pixels(
        pred: torch.Tensor,
        label: torch.Tensor,
        weight: torch.Tensor | None = None,
        class_weight: torch.Tensor | None = None,
        reduction: str = "mean",
        avg_factor: Any = None,
        ignore_index: int = -100,
        avg_non_ignore: bool = False,
    ) -> torch.Tensor:
        if class_weight is not None and reduction == "mean" and avg_factor is None:
            # An ignored pixel has no class, and so no weight: the mean is torch's own.
            is_labelled = label != ignore_index
            avg_factor = (class_weight[label * is_labelled] * is_labelled).sum()
        return cross_entropy(
            pred, label, weight, class_weight, reduction, avg_factor, ignore_index, avg_non_ignore
        )

    @wraps(binary_cross_entropy)
    def along_the_classes(pred: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
        weights = options.get("class_weight")
        if weights is not None and weights.ndim == 1 and pred.ndim == 4:
            options["class_weight"] = weights[:, None, None]
        return binary_cross_entropy(pred, *args, **options)

    vars(module).update(cross_entropy=with_ignored_pixels, binary_cross_entropy=along_the_classes)
