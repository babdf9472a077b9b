"""Any of timm's backbones, as a baseline. Each framework has a wrapper of its own, and mmdet has none."""

from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from mmmeta.utils.errors import UserError
from mmmeta.utils.log import note
from mmmeta.weights.sources import REMEDY, locate


class TimmBackbone(nn.Module):
    """`arch` is timm's name without its tag. `out_indices` count timm's own features.

    The checkpoint in `init_cfg` is `timm/NAME`, or a file of timm's. `frozen_stages` counts as in our own
    backbones: 1 freezes all that leads to stride 4, and each further one doubles that. With `norm_eval`,
    every BatchNorm keeps its statistics, as in mmdet's ResNet.
    """

    output_format = torch.contiguous_format  # also the layout that it works in

    def __init__(
        self,
        arch: str,
        out_indices: Sequence[int],
        in_channels: int = 3,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        init_cfg: Any = None,
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {
            "features_only": True,
            "out_indices": tuple(out_indices),
            "in_chans": in_channels,
        }
        self.arch = arch
        self.norm_eval = norm_eval
        self.init_cfg = init_cfg
        self.is_init = False
        self.net: Any = timm.create_model(arch, **self.options)
        frozen = self._weights_up_to(2 ** (frozen_stages + 1))
        for name, weight in self.net.named_parameters():
            weight.requires_grad_(name not in frozen)
        self.frozen_layers = {name.rpartition(".")[0] for name in frozen}
        self.train()

    def _weights_up_to(self, stride: int) -> set[str]:
        """Return the names of the weights that shape the features at `stride`. Every family has its own."""
        if stride >= 32:  # the last stage, whatever its stride
            return {name for name, _ in self.net.named_parameters()}
        stages = [
            index for index, info in enumerate(self.net.feature_info.info) if info["reduction"] <= stride
        ]
        if not stages:
            return set()
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            start: Any = timm.create_model(self.arch, **self.options | {"out_indices": stages[-1:]}).eval()
            image = torch.zeros(1, self.options["in_chans"], *start.pretrained_cfg["input_size"][1:])
            start(image)[0].sum().backward()
        return {name for name, weight in start.named_parameters() if weight.grad is not None}

    def train(self, mode: bool = True) -> "TimmBackbone":
        super().train(mode)
        for name, layer in self.net.named_modules():
            is_batch_norm = isinstance(layer, nn.modules.batchnorm._BatchNorm)
            if is_batch_norm and (self.norm_eval or name in self.frozen_layers):
                layer.training = False
        return self

    def init_weights(self) -> None:
        if not self.is_init:
            self.is_init = load_pretrained(self.net, self.arch, self.options, self.init_cfg)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = self.net(x.contiguous(memory_format=self.output_format))
        if str(getattr(self.net, "output_fmt", "")).endswith("NHWC"):
            features = [item.permute(0, 3, 1, 2) for item in features]
        return tuple(item.contiguous(memory_format=self.output_format) for item in features)


def load_pretrained(net: nn.Module, arch: str, options: Mapping[str, Any], init_cfg: Any) -> bool:
    """Load the weights that `init_cfg` names into a model of timm's, and say whether it names any."""
    source = (init_cfg or {}).get("checkpoint")
    if not source:
        return False
    name = source.removeprefix("timm/")
    if name.partition(".")[0] == arch:
        from_file = {}
    else:
        from_file = {"pretrained_cfg_overlay": {"file": str(locate(source))}}
    try:
        state = timm.create_model(
            arch if from_file else name, pretrained=True, **from_file, **options
        ).state_dict()
    except Exception as error:  # the hub client's, and timm's for weights that do not fit
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"timm could not load {source}: {reason}\n{REMEDY}") from error
    net.load_state_dict(state)
    note(f"Loaded {len(state)} backbone tensors from {source}")
    return True
