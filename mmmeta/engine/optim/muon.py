"""Muon (Jordan et al., 2024) for a model's matrices, and AdamW for the rest.

torch's own takes neither convolutions nor vectors, and works in bfloat16, which most CPUs lack.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from mmmeta.ops.devices import is_ampere_or_later
from mmmeta.registry import OPTIMIZERS

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
_ADAM_RMS = 0.2  # of a usual AdamW update, so that both take one learning rate (Liu et al., 2025)
_NARROWEST = 16


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of a stack of matrices near 1, by Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if x.is_cuda and is_ampere_or_later(x.device):
        x = x.bfloat16()
    a, b, c = _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).to(matrices.dtype)


@OPTIMIZERS.register_module()
class Muon(torch.optim.Optimizer):
    """`betas` are AdamW's, and `momentum` is that of the matrices. Vectors never decay.

    A group with `orthogonal=False` is left to AdamW altogether. With `ramp_steps`, AdamW's updates of a
    weight grow to their full size over its first so many, however late in the run it starts to learn.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        weight_decay: float = 0.0,
        momentum: float = 0.9,
        betas: tuple[float, float] = (0.9, 0.99),
        eps: float = 1e-8,
    ) -> None:
        settings = {"weight_decay": weight_decay, "momentum": momentum, "betas": betas, "eps": eps}
        super().__init__(params, {"lr": lr, "orthogonal": True, **settings})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            decaying = [weight for weight in weights if weight.ndim > 1]
            if decaying:
                torch._foreach_mul_(decaying, 1 - group["lr"] * group["weight_decay"])
            matrices = [weight for weight in weights if group["orthogonal"] and _is_matrix(weight)]
            if matrices:
                self._step_matrices(matrices, group)
            others = [weight for weight in weights if not (group["orthogonal"] and _is_matrix(weight))]
            if others:
                self._step_adam(others, group)

    def _buffers(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]

    def _step_matrices(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        gradients: Any = [weight.grad for weight in weights]
        means = self._buffers(weights, "exp_avg")
        torch._foreach_lerp_(means, gradients, 1 - group["momentum"])
        ahead = torch._foreach_lerp(gradients, means, group["momentum"])  # Nesterov's
        alike = defaultdict(list)
        for weight, direction in zip(weights, ahead, strict=True):
            alike[weight.shape].append((weight, direction.flatten(1)))
        for shape, pairs in alike.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            size = group["lr"] * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
            torch._foreach_sub_([w for w, _ in pairs], updates.reshape(-1, *shape).unbind(), alpha=size)

    def _step_adam(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        gradients: Any = [weight.grad for weight in weights]
        means = self._buffers(weights, "exp_avg")
        squares = self._buffers(weights, "exp_avg_sq")
        first, second = group["betas"]
        for weight in weights:
            self.state[weight]["steps"] = self.state[weight].get("steps", 0) + 1
        steps = [self.state[weight]["steps"] for weight in weights]
        torch._foreach_lerp_(means, gradients, 1 - first)
        torch._foreach_mul_(squares, second)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - second)
        spreads = torch._foreach_sqrt(torch._foreach_div(squares, [1 - second**step for step in steps]))
        torch._foreach_add_(spreads, group["eps"])
        ramp_steps = group.get("ramp_steps", 1)
        rates = [group["lr"] * min(1, step / ramp_steps) / (1 - first**step) for step in steps]
        torch._foreach_addcdiv_(weights, means, spreads, [-rate for rate in rates])


def _is_matrix(weight: Tensor) -> bool:
    """Say whether Muon suits a weight: not a depthwise filter, nor a layer with a few outputs."""
    return weight.ndim > 1 and weight.shape[1] > 1 and min(len(weight), weight[0].numel()) >= _NARROWEST
