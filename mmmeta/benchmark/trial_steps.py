"""`mmmeta doctor`: a few training steps of each shipped head in each precision, beside the plain path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.registry import DefaultScope
from torch import Tensor

from mmmeta.benchmark.comparison import Settings
from mmmeta.benchmark.measure import now
from mmmeta.benchmark.whole_models import Contestant, open_model
from mmmeta.engine.machine.memory import release_memory
from mmmeta.flags import Flags
from mmmeta.ops.devices import has_fast_bfloat16
from mmmeta.utils.nodes import walk

CONFIGS = {
    "RetinaNet": "retinanet_poolformer_s12",
    "Mask R-CNN": "mask_rcnn_poolformer_s12",
    "Semantic FPN": "fpn_poolformer_s12",
}
OPTIONS = {
    "model.backbone.layer_scale": 0.1,  # at 1e-5, a wrong block would go unseen
    "optim_wrapper.optimizer.lr": 1e-5,  # with no warm-up, larger steps would magnify rounding
}
_STEPS = 3  # the first warms up
_SIZES = {"cpu": 128, "cuda": 512}
_PROPOSALS = {"cpu": 32, "cuda": 256}
_EVERY_CANDIDATE = 10**6

# The largest relative errors. A GPU's float32 convolutions have TF32's ten bits.
_LOSS_ERRORS = {False: 0.02, True: 0.1}  # by whether precision is mixed
_GRADIENT_ERRORS = {False: 0.05, True: 0.3}


@dataclass(frozen=True)
class Trial:
    head: str
    precision: str
    loss_error: float  # the largest of any step
    gradient_error: float  # in the first step
    is_mixed: bool
    plain_ms: float
    ms: float

    @property
    def agrees(self) -> bool:
        is_mixed = self.is_mixed
        return self.loss_error <= _LOSS_ERRORS[is_mixed] and self.gradient_error <= _GRADIENT_ERRORS[is_mixed]


@dataclass(frozen=True)
class _Steps:
    losses: Tensor
    gradients: list[Tensor]  # of the backbone, and of the rest
    ms: float


def trials() -> Iterator[Trial]:
    """Yield a trial of each of our precisions against the plain path in float32."""
    device = torch.device(get_device())
    if device.type not in _SIZES:  # any other device runs only the plain path
        return
    in_float32 = Settings(device, _STEPS)
    precisions = [in_float32]
    if device.type == "cuda" or has_fast_bfloat16(device):
        precisions.append(replace(in_float32, amp=True))
    flags = Flags(weights="none", size=_SIZES[device.type], batch_size=2, iters=_STEPS, cfg_options=OPTIONS)
    for head, name in CONFIGS.items():
        cfg = _without_chance(open_model(name, flags), device)
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
            plain = _take_steps(cfg, False, in_float32)
            for settings in precisions:
                ours = _take_steps(cfg, True, settings)
                yield Trial(
                    head,
                    str(settings.dtype).removeprefix("torch."),
                    loss_error=float((ours.losses / plain.losses - 1).abs().max()),
                    gradient_error=_error(ours.gradients, plain.gradients),
                    is_mixed=settings.amp,
                    plain_ms=plain.ms,
                    ms=ours.ms,
                )


def _without_chance(cfg: Config, device: torch.device) -> Config:
    """Return a config that drops nothing and samples every candidate: the two paths draw other numbers."""
    cfg.model.backbone.drop_path_rate = 0.0
    for node in walk(cfg.model):
        if "dropout_ratio" in node:
            node.dropout_ratio = 0.0
        if "pos_fraction" in node:
            node.num = _EVERY_CANDIDATE
        if "rpn_proposal" in node:
            node.rpn_proposal.max_per_img = _PROPOSALS[device.type]
    return cfg


def _take_steps(cfg: Config, fused: bool, settings: Settings) -> _Steps:
    release_memory()
    work = Contestant(cfg, fused, settings)
    work.prepare(True, _SIZES[settings.device.type], real_data=False)
    scaler = getattr(work.optimiser, "loss_scaler", None)
    if scaler is not None:  # its usual start overflows on purpose, and skips the first steps
        scaler._init_scale = 256.0
    gradients: list[Tensor] = []

    def keep_gradients(*_: Any) -> None:
        if not gradients:
            gradients.extend(_gradients(work.model))

    work.optimiser.optimizer.register_step_pre_hook(keep_gradients)
    losses = []
    ends = []
    for _ in range(_STEPS):
        losses.append(work()["loss"].detach())
        ends.append(now(settings.device))
    return _Steps(torch.stack(losses).cpu(), gradients, 1e3 * (ends[-1] - ends[0]) / (_STEPS - 1))


def _gradients(model: Any) -> list[Tensor]:
    """Return them at length 1, since clipping and a loss scaler change their size."""
    parts: dict[bool, list[Tensor]] = {True: [], False: []}
    for name, weight in model.named_parameters():
        gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
        parts[name.startswith("backbone.")].append(gradient.flatten())
    joined = [torch.cat(part).cpu() for part in parts.values()]
    length = torch.stack([part.norm() for part in joined]).norm()
    return [part / length for part in joined]


def _error(ours: list[Tensor], plain: list[Tensor]) -> float:
    if not ours:  # a scaler skipped every step
        return torch.nan
    errors = [(mine - theirs).norm() / theirs.norm() for mine, theirs in zip(ours, plain, strict=True)]
    return float(torch.stack(errors).max())
