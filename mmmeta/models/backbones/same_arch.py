"""Refuse weights of another architecture. Many differences leave no trace in the tensors."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from mmmeta.models.backbones.arch import OPTIONS, Arch, changed
from mmmeta.models.backbones.variants import find_arch, full_name
from mmmeta.utils.errors import UserError

_DEFAULT_NAMES = {"MetaFormer": "poolformer_s12", "PoolFormer": "s12", "ShiftViT": "tiny"}
_COMPARED = ("mixers", "norm", "act", "residual", "depths", "widths", "mlp_ratio", "pos_embed")
_OF_A_MIXER = {"pooling": ("pool_size",), "shift": ("shift_ratio", "shift_distance")}
_OF_A_PART = {
    "mixers": ("mixers", "pool_size", "shift_ratio", "shift_distance"),
    "mlps": ("act", "mlp_ratio"),
}


def require_same_arch(arch: Arch, saved_backbone: Any, source: object, reinit: Collection[str] = ()) -> None:
    """Refuse weights that were trained with other options, if their `saved_backbone` says so."""
    described = _row_and_options(saved_backbone)
    if described is None:
        return
    free = [name for part in reinit for name in _OF_A_PART.get(part, ())]
    differences = list(_differences(changed(*described), arch, free))
    if differences:
        raise UserError(
            f"{source} was trained in another backbone: {'; '.join(differences)}. Give the run's work "
            "directory, or set the same options, as in --cfg-options model.backbone.NAME=VALUE. To train "
            "other mixers from these weights, add --reinit mixers."
        )


def changes_in(backbone: Any) -> dict[str, Any]:
    """Return the options in which a backbone's config differs from the model that it names."""
    described = _row_and_options(backbone)
    if described is None:
        return {}
    row, options = described
    return {name: value for name, value in options.items() if changed(row, {name: value}) != row}


def _row_and_options(backbone: Any) -> tuple[Arch, dict[str, Any]] | None:
    """Return None for a backbone that is not ours, such as mmpretrain's own PoolFormer."""
    scope, _, family = str(backbone.get("type") if isinstance(backbone, Mapping) else "").partition(".")
    if scope != "mmmeta" or family not in _DEFAULT_NAMES:
        return None
    options = {key: value for key, value in backbone.items() if key in OPTIONS}
    if options.get("shift_ratio", 0) is None:
        del options["shift_ratio"]
    name = backbone.get("arch", _DEFAULT_NAMES[family])
    if isinstance(name, Mapping):
        return find_arch("poolformer_s12"), {**name, **options}
    return find_arch(name if family == "MetaFormer" else full_name(family, name)), options


def _differences(saved: Arch, arch: Arch, free: Collection[str]) -> Iterator[str]:
    mixers = [mixer if isinstance(mixer, str) else mixer["type"] for mixer in arch.mixers]
    of_the_mixers = [name for mixer, names in _OF_A_MIXER.items() if mixer in mixers for name in names]
    for name in (*_COMPARED, *of_the_mixers):
        theirs = _as_written(saved, name)
        ours = _as_written(arch, name)
        if theirs != ours and name not in free:
            yield f"its {name} is {theirs}, not {ours}"


def _as_written(arch: Arch, name: str) -> Any:
    value = getattr(arch, name)
    if name == "norm":
        return value.kind
    if name == "mixers" and all(mixer == value[0] for mixer in value):
        return value[0]
    return list(value) if isinstance(value, tuple) else value
