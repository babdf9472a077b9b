"""Every named backbone, as a row of data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mmmeta.models.backbones.arch import Arch, Embedding
from mmmeta.models.backbones.norms import NormSpec
from mmmeta.utils.errors import UserError, suggestion

Size = tuple[tuple[int, ...], tuple[int, ...]]  # depths, widths

_NARROW = (64, 128, 320, 512)
_WIDE = (96, 192, 384, 768)
_POOLFORMER_SIZES: dict[str, Size] = {
    "s12": ((2, 2, 6, 2), _NARROW),
    "s24": ((4, 4, 12, 4), _NARROW),
    "s36": ((6, 6, 18, 6), _NARROW),
    "m36": ((6, 6, 18, 6), _WIDE),
    "m48": ((8, 8, 24, 8), _WIDE),
}
_CONVFORMER_SIZES: dict[str, Size] = {
    "s18": ((3, 3, 9, 3), _NARROW),
    "s36": ((3, 12, 18, 3), _NARROW),
    "m36": ((3, 12, 18, 3), (96, 192, 384, 576)),
    "b36": ((3, 12, 18, 3), (128, 256, 512, 768)),
}


def _poolformer(size: Size) -> Arch:
    return Arch(
        *size,
        mixers=("pooling",) * 4,
        stem=Embedding(7, 4, padding=2),
        downsample=Embedding(3, 2, padding=1),
        layer_scale=1e-5 if sum(size[0]) < 36 else 1e-6,
    )


def _hybrid(mixer: str, first_stage: int) -> Arch:
    """Return PoolFormer-S12 with another mixer from `first_stage` on."""
    mixers = ("pooling",) * first_stage + (mixer,) * (4 - first_stage)
    arch = replace(_poolformer(_POOLFORMER_SIZES["s12"]), mixers=mixers)
    if mixer == "attention":
        return replace(arch, norm=NormSpec("LN"), pos_embed=first_stage)
    return arch


def _shiftvit(width: int, depths: tuple[int, ...], mlp_ratio: int) -> Arch:
    return Arch(
        depths,
        widths=(width, 2 * width, 4 * width, 8 * width),
        mixers=("shift",) * 4,
        stem=Embedding(4, 4, post_norm=NormSpec(), init_std=0.02),
        downsample=Embedding(2, 2, bias=False, pre_norm=NormSpec(), init_std=0.02),
        mlp_ratio=mlp_ratio,
        shift_ratio=1 / 3 if width == 96 else 1 / 4,
    )


def _baselines(family: str, early: str, late: str) -> dict[str, Arch]:
    """Return a family of "MetaFormer Baselines for Vision", by the mixers of its early and late stages."""
    large = early == "separable_conv"
    layer_norm = NormSpec("LN", 1e-6, bias=False)
    sizes = _CONVFORMER_SIZES if large else _POOLFORMER_SIZES
    archs = {}
    for name, size in sizes.items():
        archs[f"{family}_{name}"] = Arch(
            *size,
            mixers=(early, early, late, late),
            stem=Embedding(7, 4, padding=2, post_norm=layer_norm, init_std=0.02),
            downsample=Embedding(3, 2, padding=1, pre_norm=layer_norm, init_std=0.02),
            norm=layer_norm if large else replace(layer_norm, kind="GN"),
            act="StarReLU",
            bias=False,
            res_scale_stages=(2, 3),
            head="mlp" if large else "pool_first",
        )
    return archs


def _depthwise(depths: tuple[int, ...], widths: tuple[int, ...]) -> Arch:
    """Return a model with BatchNorm and a mixer with weights, which learn faster in a short run."""
    return replace(
        _poolformer((depths, widths)),
        mixers=("depthwise_conv",) * 4,
        norm=NormSpec("BN"),
        mlp_ratio=3,
        layer_scale=None,
    )


# These are mmmeta's own, for training from scratch. They have no published weights.
SMALL_ARCHS = {
    "metaformer_dw_atto": _depthwise((1, 1, 2, 1), (24, 48, 96, 128)),
    "metaformer_dw_femto": _depthwise((1, 2, 3, 1), (32, 64, 128, 192)),
    "metaformer_dw_pico": _depthwise((2, 2, 4, 2), (48, 96, 192, 256)),
    "metaformer_dw_nano": _depthwise((2, 2, 6, 2), (64, 128, 320, 512)),
}

ARCHS = {
    **{f"poolformer_{name}": _poolformer(size) for name, size in _POOLFORMER_SIZES.items()},
    "shiftvit_tiny": _shiftvit(96, (6, 8, 18, 6), 2),
    "shiftvit_tiny_light": _shiftvit(96, (2, 2, 6, 2), 4),
    "shiftvit_tiny_r4": _shiftvit(96, (2, 2, 12, 3), 4),
    "shiftvit_small": _shiftvit(96, (10, 18, 36, 10), 2),
    "shiftvit_small_light": _shiftvit(96, (2, 2, 18, 2), 4),
    "shiftvit_small_r4": _shiftvit(96, (2, 6, 24, 4), 4),
    "shiftvit_base": _shiftvit(128, (10, 18, 36, 10), 2),
    "shiftvit_base_light": _shiftvit(128, (2, 2, 18, 2), 4),
    "shiftvit_base_r4": _shiftvit(128, (4, 6, 22, 4), 4),
    "metaformer_id_s12": _hybrid("identity", 0),
    "metaformer_pppa_s12": _hybrid("attention", 3),
    "metaformer_ppaa_s12": _hybrid("attention", 2),
    "metaformer_pppf_s12": _hybrid("spatial_fc", 3),
    "metaformer_ppff_s12": _hybrid("spatial_fc", 2),
    **_baselines("poolformerv2", "pooling", "pooling"),
    **_baselines("identityformer", "identity", "identity"),
    **_baselines("randformer", "identity", "random"),
    **_baselines("convformer", "separable_conv", "separable_conv"),
    **_baselines("caformer", "separable_conv", "attention"),
    **SMALL_ARCHS,
}


def _config(name: str) -> dict[str, Any]:
    family, _, size = name.partition("_")
    if family == "poolformer":
        return {"type": "mmmeta.PoolFormer", "arch": size}
    if family == "shiftvit":
        return {"type": "mmmeta.ShiftViT", "arch": size}
    return {"type": "mmmeta.MetaFormer", "arch": name}


# Full name (`poolformer_s12`) -> the backbone's config.
BACKBONES = {name: _config(name) for name in ARCHS}


def full_name(family: str, size: object) -> str:
    # Exact names only: sizes share widths, so a wrong guess would still fit the neck.
    sizes = [config["arch"] for config in BACKBONES.values() if config["type"] == f"mmmeta.{family}"]
    if size not in sizes:
        raise UserError(f"unknown {family} arch {size!r}; choose from {', '.join(sizes)}")
    return f"{family.lower()}_{size}"


def find_arch(name: object) -> Arch:
    if not isinstance(name, str) or name not in ARCHS:
        raise UserError(f"unknown backbone {name!r}.{suggestion(str(name), ARCHS)} See `mmmeta list`.")
    return ARCHS[name]


def name_in(backbone: Mapping[str, Any]) -> str | None:
    """Return the full name of the backbone in a config, or None if it is not a row of `ARCHS`."""
    class_name = str(backbone.get("type")).rpartition(".")[2]
    arch = backbone.get("arch", {"PoolFormer": "s12", "ShiftViT": "tiny"}.get(class_name, "poolformer_s12"))
    wanted = {"type": f"mmmeta.{class_name}", "arch": arch}
    if class_name == "MetaFormer" and isinstance(arch, str) and arch in ARCHS:
        return arch
    return next((name for name, config in BACKBONES.items() if config == wanted), None)
