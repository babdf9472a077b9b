"""Fault: for a head of one channel, mmseg's test-time augmentation takes the sigmoid of probabilities."""

from functools import wraps
from types import ModuleType
from typing import Any


def repair(module: ModuleType) -> None:
    merge = module.SegTTAModel.merge_preds

    @wraps(merge)
    def merge_logits(model: Any, views_of_each: Any) -> Any:
        if model.module.out_channels == 1:
            for views in views_of_each:
                for view in views:
                    view.seg_logits.data = view.seg_logits.data.logit()
        return merge(model, views_of_each)

    module.SegTTAModel.merge_preds = merge_logits
