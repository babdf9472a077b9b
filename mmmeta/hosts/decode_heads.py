"""A segmentor's cross-entropy and accuracy, without its enlarged class maps."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses import CrossEntropyLoss
from torch import Tensor

from mmmeta.ops.devices import send
from mmmeta.ops.pixel_loss import pixel_loss
from mmmeta.ops.precision import at_least_32

_EPS = torch.finfo(torch.float32).eps


class DecodeLoss:
    """Stands in for a head's `loss_by_feat`."""

    def __init__(self, head: Any) -> None:
        self.head = head

    @staticmethod
    def covers(head: Any) -> bool:
        if not isinstance(head, BaseDecodeHead) or type(head).loss_by_feat is not BaseDecodeHead.loss_by_feat:
            return False
        loss = _only_loss(head)
        return (
            type(loss) is CrossEntropyLoss
            and head.sampler is None
            and not (loss.use_sigmoid or loss.use_mask)
            # With class weights, mmseg's own mean fails on ignored pixels.
            and loss.reduction in (("mean", "none") if loss.class_weight is None else ("none",))
        )

    def __call__(self, logits: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        head, loss, labels = self.head, _only_loss(self.head), self.head._stack_batch_gt(samples).squeeze(1)
        weights = loss.class_weight
        weights = None if weights is None else send(weights, logits.device, at_least_32(logits.dtype))
        total, hits = pixel_loss(logits, labels, weights, head.ignore_index, bool(head.align_corners))
        counted = (labels != head.ignore_index).sum() + _EPS
        # MMEngine averages an unreduced loss over all pixels.
        pixels = counted if loss.avg_non_ignore and loss.reduction == "mean" else labels.numel()
        return {loss.loss_name: total * (loss.loss_weight / pixels), "acc_seg": (hits + _EPS) * 100 / counted}


def _only_loss(head: Any) -> Any:
    losses = head.loss_decode
    return losses[0] if isinstance(losses, torch.nn.ModuleList) and len(losses) == 1 else losses
