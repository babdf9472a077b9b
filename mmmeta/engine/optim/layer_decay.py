"""Layer-wise learning-rate decay: each layer learns more slowly than the one after it."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmmeta.utils.errors import UserError


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class LayerDecay(DefaultOptimWrapperConstructor):
    """`paramwise_cfg` has `decay_rate`, or mmpretrain's `layer_decay_rate`, beside MMEngine's usual keys.

    The stem is the first layer, and all that follows the backbone is the last. Between them, a layer is a
    block, or one of `num_layers` equal groups of blocks, or with `decay_type="stage_wise"` a stage.
    Stages with `num_layers` get mmseg's rates: they are the first of that many layers, and all
    downsampling goes with the stem.
    """

    def __init__(
        self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None
    ) -> None:
        settings = dict(paramwise_cfg or {})
        self.rate: Any = settings.get("decay_rate", settings.get("layer_decay_rate"))
        self.by_stage = "stage_wise" in settings.get("decay_type", "")
        if not isinstance(self.rate, int | float) or not 0 < self.rate <= 1:
            raise UserError(
                f"layer decay needs a decay_rate in paramwise_cfg, above 0 and up to 1, not {self.rate!r}."
            )
        if optim_wrapper_cfg["optimizer"].get("weight_decay") is not None:
            settings.setdefault("flat_decay_mult", 0.0)  # as in the frameworks, vectors do not decay
        super().__init__(optim_wrapper_cfg, settings)

    def add_params(
        self, params: list[dict[str, Any]], module: nn.Module, prefix: str = "", is_dcn_module: Any = None
    ) -> None:
        super().add_params(params, module, prefix, is_dcn_module)
        if prefix:  # the parent calls this for each module
            return
        backbone = getattr(module, "backbone", None)
        if not isinstance(backbone, Skeleton):
            raise UserError("mmmeta.LayerDecay needs a backbone from `mmmeta list backbones`.")
        layers, last = self._layers(backbone)
        for group in params:
            (weight,) = group["params"]
            group["lr"] = group.get("lr", self.base_lr) * self.rate ** (last - layers.get(weight, last))

    def _layers(self, backbone: Skeleton) -> tuple[dict[nn.Parameter, int], int]:
        """Return the layer of each weight, and the last layer, which has the new output norms too."""
        blocks = sum(backbone.arch.depths)
        groups = min(self.paramwise_cfg.get("num_layers") or blocks, blocks)
        layers = dict.fromkeys(backbone.stem.parameters(), 0)
        position = 0
        stage: Any
        for index, stage in enumerate(backbone.stages):
            for block in stage.blocks:
                layer = 1 + (index if self.by_stage else position * groups // blocks)
                if block is stage.blocks[0]:  # the downsampling goes with the block after it
                    layers |= dict.fromkeys(stage.parameters(), layer)
                layers |= dict.fromkeys(block.parameters(), layer)
                position += 1
        if not self.by_stage:
            return layers, 1 + groups
        stated = self.paramwise_cfg.get("num_layers")
        if stated:
            for stage in backbone.stages:
                layers |= dict.fromkeys(stage.downsample.parameters(), 0)
        return layers, 1 + (stated or len(backbone.stages))
