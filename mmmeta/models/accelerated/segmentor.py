"""mmseg's segmentor, with a cross-entropy that never enlarges the logits of all classes."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg import models
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses import CrossEntropyLoss
from mmseg.utils import add_prefix
from torch import Tensor, nn

from mmmeta.models.accelerated.preprocessing import FlipsChannels
from mmmeta.ops.devices import send
from mmmeta.ops.pixel_loss import pixel_loss
from mmmeta.ops.precision import at_least_32
from mmmeta.registry import FasterTwin

_EPS = torch.finfo(torch.float32).eps

Losses = dict[str, Tensor]


class SegDataPreProcessor(FasterTwin, FlipsChannels, models.SegDataPreProcessor):
    switch = "channel_conversion"


class EncoderDecoder(FasterTwin, models.EncoderDecoder):
    """The loss is replaced here, not in a head, so that it serves each of mmseg's dozens of heads."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        heads = [self.decode_head, *self._auxiliary_heads().values()]
        self.has_fast_loss = all(map(_has_plain_loss, heads))

    def _decode_head_forward_train(self, features: Sequence[Tensor], samples: Sequence[Any]) -> Losses:
        return add_prefix(self._losses_of(self.decode_head, features, samples), "decode")

    def _auxiliary_head_forward_train(self, features: Sequence[Tensor], samples: Sequence[Any]) -> Losses:
        losses: Losses = {}
        for prefix, head in self._auxiliary_heads().items():
            losses |= add_prefix(self._losses_of(head, features, samples), prefix)
        return losses

    def _auxiliary_heads(self) -> dict[str, Any]:
        """Return them by the prefix that mmseg gives their losses."""
        if not self.with_auxiliary_head:
            return {}
        if isinstance(self.auxiliary_head, nn.ModuleList):
            return {f"aux_{index}": head for index, head in enumerate(self.auxiliary_head)}
        return {"aux": self.auxiliary_head}

    def _losses_of(self, head: Any, features: Sequence[Tensor], samples: Sequence[Any]) -> Losses:
        if _has_plain_loss(head):
            return _cross_entropy(head, head.forward(features), samples)
        return head.loss(features, samples, self.train_cfg)


def _has_plain_loss(head: Any) -> bool:
    for method in ("loss", "loss_by_feat"):
        if getattr(type(head), method, None) is not getattr(BaseDecodeHead, method):
            return False
    loss = _only_loss(head)
    if type(loss) is not CrossEntropyLoss or loss.use_sigmoid or loss.use_mask or head.sampler is not None:
        return False
    # With class weights, mmseg's own mean fails on ignored pixels.
    return loss.reduction == "none" or (loss.reduction == "mean" and loss.class_weight is None)


def _cross_entropy(head: Any, logits: Tensor, samples: Sequence[Any]) -> Losses:
    loss = _only_loss(head)
    labels = head._stack_batch_gt(samples).squeeze(1)
    weights = None
    if loss.class_weight is not None:
        weights = send(loss.class_weight, logits.device, at_least_32(logits.dtype))
    total, hits = pixel_loss(logits, labels, weights, head.ignore_index, bool(head.align_corners))
    labelled = (labels != head.ignore_index).sum() + _EPS
    # MMEngine averages an unreduced loss over all pixels.
    pixels = labelled if loss.avg_non_ignore and loss.reduction == "mean" else labels.numel()
    return {loss.loss_name: total * (loss.loss_weight / pixels), "acc_seg": (hits + _EPS) * 100 / labelled}


def _only_loss(head: Any) -> Any:
    losses = head.loss_decode
    if isinstance(losses, nn.ModuleList) and len(losses) == 1:
        return losses[0]
    return losses
