from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmeta.inference.export.decoding import Found, joined, priors_at, rows_of, suppress
from mmmeta.inference.export.graph import Detector


class Yolox(Detector):
    title = "YOLOX"

    @staticmethod
    def covers(model: Any) -> bool:
        return type(getattr(model, "bbox_head", None)).__name__ == "YOLOXHead"

    def finish(self, maps: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        head, settings, levels = self.model.bbox_head, self.model.test_cfg, []
        for level, (logits, deltas, objectness) in enumerate(zip(*head(maps), strict=True)):
            scores, labels = rows_of(logits, head.cls_out_channels).sigmoid().max(1)
            scores, cells = scores * objectness.flatten().sigmoid(), logits.shape[2] * logits.shape[3]
            rows = (scores >= settings.score_thr).nonzero()[:, 0]
            steps, stride = rows_of(deltas, 4)[rows], head.prior_generator.strides[level][0]
            centres = (
                priors_at(head.prior_generator, level, rows % cells, logits.shape[3])[:, :2]
                + steps[:, :2] * stride
            )
            halves = steps[:, 2:].exp() * stride / 2
            levels.append(
                Found(
                    torch.cat([centres - halves, centres + halves], 1),
                    scores[rows],
                    labels[rows],
                    rows // cells,
                )
            )
        return suppress(joined(levels), image, settings.nms.iou_threshold, None)
