"""Predictions whose memory follows the result, not classes or objects times the image's pixels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.structures import PixelData
from torch import Tensor, nn

from mmmeta.models.accelerated.own_masks import only_own_masks
from mmmeta.ops.label_maps import Resize, best_labels
from mmmeta.ops.pasting import Windows, paste
from mmmeta.ops.precision import widened
from mmmeta.utils.cropped_masks import CroppedMasks
from mmmeta.utils.replacing import replaced


@contextmanager
def lean_outputs(model: nn.Module) -> Iterator[None]:
    """Have mask heads give cropped masks, and segmentors no `seg_logits`, while this is open."""
    with ExitStack() as changes:
        for module in model.modules():
            for name, (original, lean) in _LEAN.items():
                if _is_defined_by(module, name, original):
                    changes.enter_context(replaced(module, name, partial(lean, module)))
        yield


def _segment(model: Any, images: Tensor, samples: Any = None) -> Any:
    """Predict label maps without enlarging every class's scores, which mmseg does twice."""
    head = model.decode_head
    is_whole = model.test_cfg.get("mode", "whole") == "whole"
    steps = [(model, name, "EncoderDecoder") for name in ("inference", "whole_inference", "encode_decode")]
    steps += [(head, name, "BaseDecodeHead") for name in ("predict", "predict_by_feat")]
    is_stock = all(_is_defined_by(*step) for step in steps) and "postprocess_result" in vars(model)
    if not (is_whole and is_stock and _has_plain_labels(model, samples)):
        return type(model).predict(model, images, samples)
    input_shape = samples[0].img_shape
    if not isinstance(input_shape, torch.Size):
        input_shape = samples[0].get("pad_shape", input_shape)
    for scores, sample in zip(head.forward(model.extract_feat(images)), samples, strict=True):
        to_the_input = Resize(input_shape[:2], head.align_corners, _padding_of(sample))
        labels = best_labels(scores, [to_the_input, Resize(sample.ori_shape[:2], model.align_corners)])
        sample.pred_sem_seg = PixelData(data=labels[None])
    return samples


def _label_maps(model: Any, logits: Tensor, samples: Any = None) -> Any:
    """Return label maps from scores at the input's size, as other models and sliding windows give them."""
    if not _has_plain_labels(model, samples):
        return type(model).postprocess_result(model, logits, samples)
    for scores, sample in zip(logits, samples, strict=True):
        left, right, top, bottom = _padding_of(sample)
        scores = scores[:, top : scores.shape[1] - bottom, left : scores.shape[2] - right]
        labels = best_labels(scores, [Resize(sample.ori_shape[:2], model.align_corners)])
        sample.pred_sem_seg = PixelData(data=labels[None])
    return samples


def _has_plain_labels(model: Any, samples: Any) -> bool:
    """Say whether labels are a plain argmax: not one channel's threshold, nor a flipped image's scores."""
    has_channels = getattr(model, "out_channels", 1) > 1
    return samples is not None and has_channels and not any(item.get("flip") for item in samples)


def _padding_of(sample: Any) -> Sequence[int]:
    return sample.get("img_padding_size", sample.get("padding_size", [0] * 4))


def _is_defined_by(module: nn.Module, method: str, class_name: str) -> bool:
    return getattr(getattr(module, method, None), "__qualname__", "") == f"{class_name}.{method}"


def _predict_masks(heads: Any, features: Any, metas: Any, results: Any, rescale: bool = False) -> Any:
    """Compute one mask for each detection, which stands in for those of all classes."""
    stock = partial(type(heads).predict_mask, heads, features, metas, results, rescale=rescale)
    if not _is_defined_by(heads, "_mask_forward", "StandardRoIHead") or not hasattr(results[0], "labels"):
        return stock()
    mask_forward = heads._mask_forward

    def forward_own_masks(*arguments: Any) -> Any:
        with only_own_masks(heads.mask_head, torch.cat([result.labels for result in results])) as is_own:
            outputs = mask_forward(*arguments)
        if is_own:
            outputs["mask_preds"] = outputs["mask_preds"].expand(-1, heads.mask_head.num_classes, -1, -1)
        return outputs

    with replaced(heads, "_mask_forward", forward_own_masks):
        return stock()


def _masks(head: Any, **given: Any) -> Any:
    threshold = given["rcnn_test_cfg"].mask_thr_binary
    boxes = given["bboxes"]
    meta = given["img_meta"]
    if threshold <= 0 or not given["rescale"] or given["activate_map"]:
        return type(head)._predict_by_feat_single(head, **given)
    boxes /= boxes.new_tensor(meta["scale_factor"]).repeat(1, 2)  # in place, as the caller expects
    logits = given["mask_preds"][
        torch.arange(len(boxes), device=boxes.device), 0 if head.class_agnostic else given["labels"]
    ]
    shape = tuple(meta["ori_shape"][:2])
    return CroppedMasks(
        paste(widened(logits).sigmoid(), _windows(boxes, logits.shape[1:], shape), threshold), shape
    )


def _windows(boxes: Tensor, map_shape: Sequence[int], image_shape: Sequence[int]) -> Windows:
    """Stretch each map over its box. As in mmdet, the window reaches a pixel further."""
    lower, upper = np.split(boxes.numpy(force=True).astype(float), 2, axis=1)
    corners = (np.floor(lower) - 1).clip(min=0)
    sizes = np.minimum(np.ceil(upper) + 1, image_shape[::-1]) - corners
    sizes[(lower >= image_shape[::-1]).any(1)] = 0
    cells = np.array(map_shape[::-1])
    is_flat = upper <= lower  # mmdet then samples the middle of the map
    steps = cells / np.where(is_flat, np.inf, upper - lower)
    starts = np.where(is_flat, cells / 2, (corners + 0.5 - lower) * steps) - 0.5
    return Windows(corners.astype(int), sizes.astype(int), starts, steps)


_LEAN: dict[str, tuple[str, Any]] = {
    "predict": ("EncoderDecoder", _segment),
    "postprocess_result": ("BaseSegmentor", _label_maps),
    "predict_mask": ("StandardRoIHead", _predict_masks),
    "_predict_by_feat_single": ("FCNMaskHead", _masks),
    "finished_masks": ("MaskedRTMDet", lambda model, masks, device: masks),
}
