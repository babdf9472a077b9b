"""A backbone beside its plain twin and timm's model of the same name, and on a CPU also exported."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmmeta.benchmark.comparison import OURS, PLAIN, Comparison, Settings, compare
from mmmeta.benchmark.counts import Counted, CountRow, traffic
from mmmeta.benchmark.engines import Run, in_engines
from mmmeta.benchmark.measure import saved_bytes
from mmmeta.models.backbones.variants import BACKBONES
from mmmeta.utils.log import note

Shape = tuple[int, int, int]  # batch, height, width
Backbone = Mapping[str, Any]  # its config

INFERENCE = (1, 800, 1344)
TRAINING = (2, 512, 512)
_RESNET = "ResNet-18, channels-last"
_ONE_CELL = 32  # the size at which its last BatchNorm would see a single value
_GPU_BATCHES = (1, 2, 16)
_PIXEL_FACTORS = (1, 2, 5, 10)


def speed(
    name: str, backbone: Backbone, size: int | None, batch_size: int | None, settings: Settings
) -> Iterator[Comparison]:
    compiled = settings.compile or (settings.on_gpu and find_spec("triton") is not None)
    models = {
        **_peers(name, backbone, compiled, settings.on_gpu and size != _ONE_CELL),
        **_ours(backbone, settings),
    }
    if _RESNET in models:  # the first is the baseline, which must be the same model
        models[_RESNET] = models.pop(_RESNET)
    baseline = next(iter(models))
    works = [((batch, *INFERENCE[1:]), training) for training in (False, True) for batch in _GPU_BATCHES]
    if not settings.on_gpu:
        works = [(INFERENCE, False), (TRAINING, True)]
    for shape, training in dict.fromkeys(
        (_with_flags(shape, size, batch_size), mode) for shape, mode in works
    ):
        try:
            has_engines = not (training or settings.on_gpu or settings.amp)
            deployed = in_engines({name: models[name] for name in (baseline, OURS)}) if has_engines else {}
            yield _compare(models, shape, training, settings, deployed)
        except torch.cuda.OutOfMemoryError:
            note(f"Left out {_title(shape, training)}: a contestant does not fit this GPU's memory.")


def counts(
    name: str, backbone: Backbone, size: int | None, batch_size: int | None, settings: Settings
) -> Iterator[Counted]:
    models = {
        **_peers(name, backbone, compiled=False, resnet=size != _ONE_CELL),
        **_ours(backbone, replace(settings, compile=False)),
    }
    for batch, training in ((1, False), (2, True)):
        samples, *sides = shape = _with_flags((batch, *INFERENCE[1:]), size, batch_size)
        rows = [
            CountRow.of(key, traffic(model, (samples, 3, *sides), training, settings.amp))
            for key, model in models.items()
        ]
        yield Counted(_title(shape, training), rows)


def _with_flags(shape: Shape, size: int | None, batch_size: int | None) -> Shape:
    return batch_size or shape[0], size or shape[1], size or shape[2]


def _title(shape: Shape, training: bool) -> str:
    return f"{'forward and backward' if training else 'inference'}, {shape[0]} x 3 x {shape[1]} x {shape[2]}"


def scaling(
    name: str, backbone: Backbone, size: int | None, batch_size: int | None, settings: Settings
) -> Iterator[Comparison]:
    """Compare the same work on ever wider images."""
    models = _ours(backbone, settings)
    side = size or 512
    for training in (False, True):
        for factor in _PIXEL_FACTORS:
            yield _compare(models, (batch_size or 1, side, side * factor), training, settings, {})


def _ours(backbone: Backbone, settings: Settings) -> dict[str, nn.Module]:
    build = lambda fused: MODELS.build({**backbone, "out_norm": False, "fused": fused})  # noqa: E731
    models = {PLAIN: build(False), OURS: build(True)}
    if settings.on_gpu:  # as under a neck that takes it, and like the channels-last peers
        models[OURS].output_format = torch.channels_last
        models[OURS].to(memory_format=torch.channels_last)
    if settings.compile:
        models[f"{OURS}, compiled"] = torch.compile(build(True), dynamic=False)
    return models


def _peers(name: str, backbone: Backbone, compiled: bool, resnet: bool) -> dict[str, nn.Module]:
    if find_spec("timm") is None:
        note("timm is not installed, so its models are left out.")
        return {}
    import timm

    build = partial(timm.create_model, name, features_only=True)
    models: dict[str, Any] = {}
    if timm.is_model(name) and backbone == BACKBONES[name]:  # with options, it is another model
        models = {"timm": build(), "timm, channels-last": _ChannelsLast(build())}
    if models and compiled:
        models["timm, channels-last, compiled"] = torch.compile(_ChannelsLast(build()), dynamic=False)
    if resnet:
        models[_RESNET] = _ChannelsLast(
            timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3, 4))
        )
    return models


class _ChannelsLast(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.model(x.contiguous(memory_format=torch.channels_last))


def _compare(
    models: dict[str, nn.Module], shape: Shape, training: bool, settings: Settings, deployed: dict[str, Run]
) -> Comparison:
    image = torch.randn(shape[0], 3, *shape[1:], device=settings.device)

    def forward(model: nn.Module) -> list[Tensor]:
        with torch.set_grad_enabled(training), settings.autocast():
            return model(image)

    def step(model: nn.Module) -> None:
        outputs = forward(model)
        if training:
            torch.autograd.backward(outputs, [output.detach() for output in outputs])
            model.zero_grad()

    for model in models.values():
        model.to(settings.device).train(training)
    eager = [name for name in models if training and "compiled" not in name]
    return compare(
        _title(shape, training),
        {name: partial(step, model) for name, model in models.items()},
        sum(parameter.numel() for parameter in models[OURS].parameters()),
        {name: saved_bytes(models[name], partial(forward, models[name])) for name in eager},
        settings,
        {name: partial(run, image.numpy()) for name, run in deployed.items()},
    )
