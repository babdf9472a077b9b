"""Fault: on a CPU, mmseg's focal loss takes one column of its one-hot labels in place of all."""

from functools import wraps
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F


def repair(module: ModuleType) -> None:
    forward = module.FocalLoss.forward

    @wraps(forward)
    def with_one_hot_labels(
        loss: Any, pred: torch.Tensor, target: torch.Tensor, weight: Any = None, *args: Any, **options: Any
    ) -> torch.Tensor:
        if not pred.is_cuda and pred.shape[1] > 1 and target.shape != pred.shape:
            is_labelled = target != options.get("ignore_index", 255)
            weight = (is_labelled if weight is None else weight * is_labelled).flatten().to(pred.dtype)
            target = F.one_hot(target * is_labelled, pred.shape[1]).movedim(-1, 1)
        return forward(loss, pred, target, weight, *args, **options)

    module.FocalLoss.forward = with_one_hot_labels
