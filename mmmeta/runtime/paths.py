"""Which code runs a backbone here, in words. Asking runs the kernels' checks, as the first step would."""

from typing import Any

import torch
from torch import nn

from mmmeta.models.layers import plan_for_kernels
from mmmeta.models.skeleton import Skeleton
from mmmeta.ops import gate, norm
from mmmeta.ops.devices import is_supported


def describe_path(backbone: nn.Module | None, amp: torch.dtype | None, training: bool) -> str:
    if not isinstance(backbone, Skeleton):
        return "the backbone's own code"
    device = backbone.stem.conv.weight.device
    if not backbone.fused or not is_supported(device):
        return "plain torch modules, since " + (
            f"{device.type} has no faster path" if backbone.fused else "fused=False"
        )
    stages: list[Any] = [
        stage for index, stage in enumerate(backbone.stages) if index <= backbone.out_indices[-1]
    ]
    if any("mix" in vars(block) for stage in stages for block in stage.blocks):
        return "torch.compile"
    planned = []
    with torch.autocast(device.type, amp, enabled=amp is not None), torch.set_grad_enabled(training):
        for stage in stages:
            embedding = backbone.stem if isinstance(stage.downsample, nn.Identity) else stage.downsample
            dtype = amp if amp and isinstance(embedding.post_norm, nn.Identity) else torch.float32
            x = torch.empty(1, embedding.conv.out_channels, 1, 1, device=device, dtype=dtype)
            planned.append(plan_for_kernels(list(stage.blocks), x) is not None)
    if all(planned):
        return "Triton kernels"
    if norm.has_kernel(x.float(), torch.float32, torch.float32):
        return (
            f"Triton kernels for one-group norms and {sum(planned)} of {len(stages)} stages, else torch ops"
        )
    if cause := "MMMETA_KERNELS=0" if gate.is_switched_off() else gate.fault():
        return f"torch ops, since {cause}"
    return "fused torch ops"
