"""The contents of the stand-in `mmcv._ext`, for CPU and CUDA.

mmcv passes tensors by position and scalars by keyword, so the scalars' names are fixed. An op that returns
nothing writes into a tensor of the caller's.
"""

from mmmeta.compat.mmcv_ops.deformable import (
    deform_conv_backward_input,
    deform_conv_backward_parameters,
    deform_conv_forward,
    modulated_deform_conv_backward,
    modulated_deform_conv_forward,
    ms_deform_attn_backward,
    ms_deform_attn_forward,
)
from mmmeta.compat.mmcv_ops.focal_loss import sigmoid_focal_loss_backward, sigmoid_focal_loss_forward
from mmmeta.compat.mmcv_ops.psa_mask import psamask_backward, psamask_forward
from mmmeta.compat.mmcv_ops.roi_align import roi_align_backward, roi_align_forward
from mmmeta.compat.mmcv_ops.suppression import nms, nms_match, softnms

__all__ = [
    "deform_conv_backward_input",
    "deform_conv_backward_parameters",
    "deform_conv_forward",
    "modulated_deform_conv_backward",
    "modulated_deform_conv_forward",
    "ms_deform_attn_backward",
    "ms_deform_attn_forward",
    "nms",
    "nms_match",
    "psamask_backward",
    "psamask_forward",
    "roi_align_backward",
    "roi_align_forward",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
    "softnms",
]
