"""mmdet's pooling of RoIs from a pyramid, with a RoIAlign that suits a CPU."""

from collections.abc import Sequence

import torch
from mmcv.ops import RoIAlign
from mmdet.models import roi_heads
from torch import Tensor

from mmmeta.ops.devices import on_cpu
from mmmeta.ops.precision import widened, without_autocast
from mmmeta.ops.roi_align import roi_align
from mmmeta.registry import FasterTwin


class SingleRoIExtractor(FasterTwin, roi_heads.SingleRoIExtractor):
    def takes_channels_last(self, features: Tensor) -> bool:
        is_usual = all(
            type(layer) is RoIAlign and layer.aligned and layer.pool_mode == "avg"
            for layer in self.roi_layers
        )
        return is_usual and on_cpu(features) and not torch.jit.is_tracing()

    def forward(
        self, levels: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None
    ) -> Tensor:
        if roi_scale_factor is not None or not len(rois) or not self.takes_channels_last(levels[0]):
            return super().forward(levels, rois, roi_scale_factor)
        level_of_each = self.map_roi_levels(rois, len(levels))
        order = level_of_each.argsort(stable=True)
        counts = torch.bincount(level_of_each, minlength=len(levels)).tolist()
        # A level with no RoI is pooled too, since DDP expects a gradient for it.
        with without_autocast(levels[0]):
            pooled = [
                roi_align(widened(level), own, layer.output_size, layer.spatial_scale, layer.sampling_ratio)
                for level, own, layer in zip(levels, rois[order].split(counts), self.roi_layers, strict=False)
            ]
        by_level = torch.cat([part.permute(0, 2, 3, 1) for part in pooled])
        rows = torch.empty_like(by_level).index_copy_(0, order, by_level)  # its gradient needs no sum
        return rows.permute(0, 3, 1, 2).to(levels[0].dtype).contiguous()  # the heads may call `view`
