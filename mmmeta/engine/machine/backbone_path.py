"""Which code runs a backbone here, in words. Asking runs the kernels' checks, as the first step would."""

from typing import Any

import torch
from torch import nn

from mmmeta.models.backbones.fast_block import kernel_call
from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.ops import norm, self_test
from mmmeta.ops.devices import is_supported


def describe_path(backbone: nn.Module | None, amp: torch.dtype | None, training: bool) -> str:
    if not isinstance(backbone, Skeleton):
        return "the backbone's own code"
    device = backbone.stem.conv.weight.device
    if not backbone.fused:
        return "plain torch modules, since fused=False"
    if not is_supported(device):
        return f"plain torch modules, since {device.type} has no faster path"
    stages: list[Any] = list(backbone.stages)[: backbone.out_indices[-1] + 1]
    if any(getattr(block, "compiled_halves", None) for stage in stages for block in stage.blocks):
        return "torch.compile"

    stages_with_kernels = 0
    with torch.autocast(device.type, amp, enabled=amp is not None), torch.set_grad_enabled(training):
        for stage in stages:
            embedding = backbone.stem if isinstance(stage.downsample, nn.Identity) else stage.downsample
            dtype = amp if amp and isinstance(embedding.post_norm, nn.Identity) else torch.float32
            x = torch.empty(1, embedding.conv.out_channels, 1, 1, device=device, dtype=dtype)
            if kernel_call(list(stage.blocks), x) is not None:
                stages_with_kernels += 1
    if stages_with_kernels == len(stages):
        return "Triton kernels"
    if norm.has_kernel(x.float(), torch.float32, torch.float32):
        return (
            f"Triton kernels for GroupNorm and {stages_with_kernels} of {len(stages)} stages, else torch ops"
        )
    if self_test.is_switched_off():
        return "torch ops, since MMMETA_KERNELS=0"
    if self_test.fault():
        return f"torch ops, since {self_test.fault()}"
    return "fused torch ops"
