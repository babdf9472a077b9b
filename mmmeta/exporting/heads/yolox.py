from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmeta.exporting.box_decoding import Candidates, joined, priors_at, rows_of
from mmmeta.exporting.graph import Detector
from mmmeta.exporting.nms_graph import suppress


class Yolox(Detector):
    title = "YOLOX"

    @staticmethod
    def covers(model: Any) -> bool:
        return type(getattr(model, "bbox_head", None)).__name__ == "YOLOXHead"

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        head = self.model.bbox_head
        settings = self.model.test_cfg
        levels = []
        for level, (logits, deltas, objectness) in enumerate(zip(*head(features), strict=True)):
            scores, labels = rows_of(logits, head.cls_out_channels).sigmoid().max(1)
            scores = scores * objectness.flatten().sigmoid()
            cells = logits.shape[2] * logits.shape[3]
            rows = (scores >= settings.score_thr).nonzero()[:, 0]
            steps = rows_of(deltas, 4)[rows]
            stride = head.prior_generator.strides[level][0]
            centres = (
                priors_at(head.prior_generator, level, rows % cells, logits.shape[3])[:, :2]
                + steps[:, :2] * stride
            )
            halves = steps[:, 2:].exp() * stride / 2
            levels.append(
                Candidates(
                    torch.cat([centres - halves, centres + halves], 1),
                    scores[rows],
                    labels[rows],
                    rows // cells,
                    rows,
                )
            )
        return suppress(joined(levels), image, head.cls_out_channels, settings.nms.iou_threshold, None)
