"""Fault: RTMDet-Ins scales its masks' height by the width's factor, and their width by the height's."""

from functools import wraps
from types import ModuleType
from typing import Any

import torch


def repair(module: ModuleType) -> None:
    post_process = module.RTMDetInsHead._bbox_mask_post_process

    @wraps(post_process)
    def with_factors_in_order(
        head: Any, results: Any, mask_feat: Any, cfg: Any, rescale: bool = False, **options: Any
    ) -> Any:
        if not rescale:
            return post_process(head, results, mask_feat, cfg, rescale, **options)
        # mmdet gets the factors swapped, which is right for the masks. The boxes make up for it beforehand.
        meta = options["img_meta"]
        across, down = meta["scale_factor"]
        boxes: torch.Tensor = results.bboxes
        results.bboxes = boxes * boxes.new_tensor([down / across, across / down] * 2)
        options["img_meta"] = {**meta, "scale_factor": (down, across)}
        return post_process(head, results, mask_feat, cfg, rescale, **options)

    module.RTMDetInsHead._bbox_mask_post_process = with_factors_in_order
