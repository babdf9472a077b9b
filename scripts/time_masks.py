"""Seconds to paste, encode and score 100 masks of one 1,024 x 1,024 image, beside mmdet's own code."""

import contextlib
import io
from functools import partial
from statistics import median

import numpy as np
import torch
from mmengine.config import ConfigDict
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import mmmeta  # noqa: F401  (before mmdet)
from mmmeta.benchmark.measure import interleaved
from mmmeta.evaluation import coco_scores
from mmmeta.models.accelerated.lean_outputs import lean_outputs

SIDE = 1024
MASKS = 100
THRESHOLDS = np.linspace(0.5, 0.95, 10)


def detections(largest_side):
    """Return smooth blobs in boxes whose sides are spread evenly up to `largest_side`."""
    torch.manual_seed(0)
    sides = 16 + torch.rand(MASKS, 2) * (largest_side - 16)
    corners = torch.rand(MASKS, 2) * (SIDE - sides)
    logits = torch.nn.functional.interpolate(4 * torch.randn(MASKS, 1, 4, 4) + 2, 28, mode="bicubic")
    return logits, torch.cat([corners, corners + sides], 1)


def pasted(head, logits, boxes):
    return head._predict_by_feat_single(
        mask_preds=logits,
        bboxes=boxes.clone(),
        labels=torch.zeros(MASKS, dtype=torch.long),
        img_meta={"scale_factor": (1.0, 1.0), "ori_shape": (SIDE, SIDE)},
        rcnn_test_cfg=ConfigDict(mask_thr_binary=0.5),
        rescale=True,
        activate_map=False,
    )


def truth_near(boxes):
    objects = []
    for number, (x1, y1, x2, y2) in enumerate(boxes[::5].tolist(), 1):
        shape = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
        outline = [[x1, y1, x2, y1, x2, y2, x1, y2]]
        objects.append({"id": number, "image_id": 1, "category_id": 1, "segmentation": outline, **shape})
    images = [{"id": 1, "width": SIDE, "height": SIDE}]
    return {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "blob"}]}


def ours(head, logits, boxes):
    with lean_outputs(head):
        codes = pasted(head, logits, boxes).run_length_codes()
    found = {
        "img_id": 1,
        "scores": np.linspace(1, 0.1, MASKS),
        "labels": np.zeros(MASKS, int),
        "masks": codes,
    }
    return coco_scores.score(truth_near(boxes), [found], "segm", THRESHOLDS, [1, 10, 100]).overall["mAP"]


def stock(head, logits, boxes):
    from mmdet.structures.mask import encode_mask_results

    codes = encode_mask_results(pasted(head, logits, boxes).numpy())
    records = [
        {"image_id": 1, "category_id": 1, "score": score, "segmentation": code}
        for score, code in zip(np.linspace(1, 0.1, MASKS), codes, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = truth_near(boxes)
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(records), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


if __name__ == "__main__":
    from mmdet.models.roi_heads import FCNMaskHead
    from mmdet.utils import register_all_modules

    register_all_modules()
    mask_head = FCNMaskHead(num_classes=1)
    for largest in (256, SIDE):
        works = {way.__name__: partial(way, mask_head, *detections(largest)) for way in (stock, ours)}
        for name, seconds in interleaved(works, 9, torch.device("cpu")).items():
            print(f"sides up to {largest}, {name}: {median(seconds):.3f} s, AP {works[name]():.6f}")
