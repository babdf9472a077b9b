"""What describes an architecture, and the options that change one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mmmeta.models.backbones.norms import ACTIVATIONS, NORMS, NormSpec
from mmmeta.utils.errors import UserError

STRIDES = (4, 8, 16, 32)


@dataclass(frozen=True)
class Embedding:
    """The strided convolution before a stage, and the norms around it."""

    kernel: int
    stride: int
    padding: int = 0
    bias: bool = True
    pre_norm: NormSpec | None = None
    post_norm: NormSpec | None = None
    init_std: float | None = None  # None keeps PyTorch's default initialisation

    def side(self, side: int) -> int:
        return (side + 2 * self.padding - self.kernel) // self.stride + 1


@dataclass(frozen=True)
class Arch:
    """A stem and four stages, at strides 4, 8, 16 and 32."""

    depths: tuple[int, ...]
    widths: tuple[int, ...]
    mixers: tuple[str | Mapping[str, Any], ...]  # a name or a config for each stage's token mixer
    stem: Embedding
    downsample: Embedding
    norm: NormSpec = field(default_factory=NormSpec)
    act: str = "GELU"
    mlp_ratio: float = 4  # 0 leaves the MLP out
    bias: bool = True  # in the MLP, and in attention's projection
    layer_scale: float | None = None
    res_scale_stages: tuple[int, ...] = ()
    residual: bool = True
    pos_embed: int | None = None  # the stage that adds one
    image_size: int = 224  # for the position embedding, and for mixers that are tied to one size
    pool_size: int = 3
    shift_ratio: float = 1 / 3
    shift_distance: int = 1
    output_stride: int = 32  # stages beyond it keep their resolution, and are dilated instead
    head: str = "norm_first"  # the classifier: "norm_first", "pool_first" or "mlp"

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(min(stride, self.output_stride) for stride in STRIDES)

    def dilation(self, stage: int) -> int:
        return STRIDES[stage] // self.strides[stage]

    def side(self, stage: int) -> int:
        """Return the side of a stage's map at `image_size`, were it not dilated."""
        if stage:
            return self.downsample.side(self.side(stage - 1))
        return self.stem.side(self.image_size)


def _whole(value: Any, lowest: int) -> bool:
    return isinstance(value, int) and value >= lowest


def _four(values: Any, valid: Callable[[Any], bool]) -> bool:
    return isinstance(values, Sequence) and len(values) == 4 and all(map(valid, values))


def _is_mixer(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Mapping) and "type" in value)


_Rule = tuple[Callable[[Any], bool], str]
_STAGE_NUMBERS: _Rule = (lambda v: _four(v, lambda n: _whole(n, 1)), "four whole numbers from 1 up")

# Option -> its check, and what a refusal says it must be.
OPTIONS: dict[str, _Rule] = {
    "depths": _STAGE_NUMBERS,
    "widths": _STAGE_NUMBERS,
    "mixers": (lambda v: _is_mixer(v) or _four(v, _is_mixer), "one mixer, or one for each of four stages"),
    "norm": (lambda v: v in NORMS, f"one of {', '.join(NORMS)}"),
    "act": (lambda v: v in tuple(ACTIVATIONS), f"one of {', '.join(ACTIVATIONS)}"),
    "mlp_ratio": (lambda v: isinstance(v, int | float) and v >= 0, "a number from 0 (no MLP) up"),
    "layer_scale": (lambda v: v is None or isinstance(v, int | float), "a number or None"),
    "residual": (lambda v: isinstance(v, bool), "True or False"),
    "pos_embed": (lambda v: v in (None, 0, 1, 2, 3), "a stage from 0 to 3, or None"),
    "image_size": (lambda v: _whole(v, 32), "a whole number from 32 up"),
    "pool_size": (lambda v: _whole(v, 3) and v % 2 == 1, "an odd number from 3 up"),
    "shift_ratio": (lambda v: isinstance(v, int | float) and 0 <= v <= 1, "the share that moves, 0 to 1"),
    "shift_distance": (lambda v: _whole(v, 0), "a whole number of pixels"),
    "output_stride": (lambda v: _whole(v, 8) and v in STRIDES, "8, 16 or 32"),
}


def changed(arch: Arch, options: Mapping[str, Any]) -> Arch:
    for name, value in options.items():
        if name not in OPTIONS:
            raise UserError(f"an arch has no option {name!r}; choose from {', '.join(OPTIONS)}")
        valid, wanted = OPTIONS[name]
        if not valid(value):
            raise UserError(f"{name} must be {wanted}, not {value!r}")
    changes: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in options.items()
    }
    if _is_mixer(changes.get("mixers")):
        changes["mixers"] = (changes["mixers"],) * 4
    if "norm" in changes:
        changes["norm"] = norm = replace(arch.norm, kind=changes["norm"])
        # Where the embeddings have the blocks' norm, as in ShiftViT, they follow it.
        for part in ("stem", "downsample"):
            embedding = getattr(arch, part)
            same = [
                position
                for position in ("pre_norm", "post_norm")
                if getattr(embedding, position) == arch.norm
            ]
            changes[part] = replace(embedding, **dict.fromkeys(same, norm))
    return replace(arch, **changes)
