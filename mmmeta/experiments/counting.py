"""Parameters and multiply-accumulates (MACs), by part. Convolutions and matrix products count."""

import re
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from mmmeta.config.data.input_bands import bands_of
from mmmeta.config.files.reading import has_our_backbone
from mmmeta.config.initial_weights import drop_backbone_weights
from mmmeta.config.tiling import tiling_of
from mmmeta.models import create_backbone
from mmmeta.models.backbones.skeleton import Skeleton
from mmmeta.models.necks.classifier_neck import ClassifierNeck
from mmmeta.tasks import task_of
from mmmeta.tasks.task_exports import Shape

_IMAGENET_SIDE = 224
_IMAGENET_CLASSES = 1000
_MULTIPLE = 32
# The ops that papers leave out too: about one step for each value, or no arithmetic at all.
_CHEAP = re.compile(
    "norm|pool|softmax|upsample|pad|elu|sigmoid|hard|mean|sum|max|min|var|std|any|all|"
    "copy|clone|cat|stack|split|view|index|gather|scatter|select|roll|flip|repeat|where|nonzero|sort|topk|"
    "empty|zero|ones|full|fill|range|scalar|lift|rand|unique|floor_divide"
)


class Cost(NamedTuple):
    params: int
    macs: int


@dataclass(frozen=True)
class Count:
    shape: Shape  # of the one input image
    total: Cost
    parts: dict[str, Cost]  # a name with a dot lies inside another part
    frozen: int  # those of the parameters that do not learn
    uncounted: list[str]  # ops that may do much arithmetic


def count_backbone(name: str, size: int | None = None, **options: Any) -> Count:
    """Count a backbone with its ImageNet classifier, as in the papers' tables."""
    side = size or _IMAGENET_SIDE
    options = {"image_size": side, **options, "out_indices": (3,), "out_norm": False, "fused": False}
    with torch.random.fork_rng(devices=[]):
        backbone = create_backbone(name, **options)
        neck = ClassifierNeck(name, backbone.out_channels[-1], options.get("norm"))
        model = nn.ModuleDict(
            {"backbone": backbone, "neck": neck, "head": nn.Linear(neck.out_channels, _IMAGENET_CLASSES)}
        )
    images = torch.zeros(1, backbone.in_channels, side, side)
    return _count(model, lambda: model["head"](*neck(backbone(images))), (side, side))


def count_config(cfg: Config, size: int | None = None) -> Count:
    """Count a model, by default at its test size. An R-CNN has all its proposals, and 100 masks."""
    cfg = deepcopy(cfg)
    drop_backbone_weights(cfg)
    if has_our_backbone(cfg):
        cfg.model.backbone.fused = False  # the counter cannot look inside a kernel
    task = task_of(cfg)
    shape = (size, size) if size else _tested_shape(cfg)
    scope = DefaultScope.overwrite_default_scope(cfg.get("default_scope"))
    with scope, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # the number of proposals must not change from call to call
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
        sample = task.export.random_sample(shape)
        shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), shape)
        sample.set_metainfo({**shapes, "scale_factor": (1.0, 1.0)})
        images = torch.randn(1, bands_of(cfg), *shape)
        return _count(model, lambda: model(images, [sample], mode="tensor"), shape)


def _tested_shape(cfg: Config) -> Shape:
    tiling = tiling_of(cfg)
    task = task_of(cfg)
    height, width = (round(tiling.tile * tiling.scale),) * 2 if tiling else task.export.tested_shape(cfg)
    if task.config.fill is None:
        return height, width
    return height + -height % _MULTIPLE, width + -width % _MULTIPLE


@torch.no_grad()
def _count(model: nn.Module, run: Callable[[], object], shape: Shape) -> Count:
    counter = FlopCounterMode(display=False, custom_mapping=_attention_on_a_cpu())
    meter = _Meter(counter)
    parts = _parts_of(model)
    for name, part in parts.items():
        for module in part.modules():  # a head's `predict` calls its layers, but not the head itself
            module.register_forward_pre_hook(partial(meter.enter, name))
            module.register_forward_hook(partial(meter.leave, name))
    model.eval()
    with counter, _OpRecorder() as recorder:
        run()
    costs = {name: Cost(_parameters(part), meter.flops[name] // 2) for name, part in parts.items()}
    total = Cost(_parameters(model), counter.get_total_flops() // 2)
    frozen = sum(weight.numel() for weight in model.parameters() if not weight.requires_grad)
    counted = counter.get_flop_counts().get("Global", {})
    uncounted = sorted(
        {op.__name__ for op in recorder.ops if op not in counted and not _CHEAP.search(op.__name__)}
    )
    return Count(shape, total, {name: cost for name, cost in costs.items() if any(cost)}, frozen, uncounted)


class _OpRecorder(TorchDispatchMode):
    """Notes each op that is neither a view nor elementwise."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: set[Any] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not op.is_view and torch.Tag.pointwise not in op.tags:
            self.ops.add(op.overloadpacket)
        return op(*args, **(kwargs or {}))


class _Meter:
    """It adds up the operations between the start and the end of each outermost call into a part."""

    def __init__(self, counter: FlopCounterMode) -> None:
        self.counter = counter
        self.flops: Counter[str] = Counter()
        self.depth: Counter[str] = Counter()

    def enter(self, name: str, *_: object) -> None:
        if self.depth[name] == 0:
            self.flops[name] -= self.counter.get_total_flops()
        self.depth[name] += 1

    def leave(self, name: str, *_: object) -> None:
        self.depth[name] -= 1
        if self.depth[name] == 0:
            self.flops[name] += self.counter.get_total_flops()


def _parts_of(model: nn.Module) -> dict[str, nn.Module]:
    parts = {}
    for name, part in model.named_children():
        parts[name] = part
        if isinstance(part, Skeleton):
            parts[f"{name}.stem"] = part.stem
            parts |= {f"{name}.stages.{index}": stage for index, stage in enumerate(part.stages)}
            parts[f"{name}.out_norms"] = part.out_norms
        elif name == "roi_head":
            parts |= {f"{name}.{inner}": module for inner, module in part.named_children()}
    return parts


def _parameters(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _attention_on_a_cpu() -> dict[Any, Any]:
    """Return a formula for fused attention, which torch counts only on a GPU. Older versions lack the op."""
    op = getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)
    return {op: lambda query, key, value, *_, **__: sdpa_flop_count(query, key, value)} if op else {}
