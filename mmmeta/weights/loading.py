"""Load weights whole, or not at all."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.log import note
from mmmeta.weights.catalogue import backbone_named_by
from mmmeta.weights.files import StateDict, read_checkpoint, tensors_in
from mmmeta.weights.fresh_parts import afresh_in_words, with_fresh_parts
from mmmeta.weights.keys import STEM, backbone_part, in_our_names, is_classifier, output_norm_of
from mmmeta.weights.sources import locate

Identify = Callable[[StateDict], list[str]]


def read_weights(source: str, prefix: str | None = None) -> StateDict:
    """Return the tensors of a published name, hub id, URL or path, in our whole-model names."""
    return weights_in(read_checkpoint(locate(source)), source, prefix)


def weights_in(checkpoint: Mapping[str, Any], source: str, prefix: str | None = None) -> StateDict:
    state = tensors_in(checkpoint, source)
    if prefix:
        start = prefix.rstrip(".") + "."
        state = {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}
        if not state:
            raise UserError(f"no key in {source} starts with the prefix {prefix!r}; check init_cfg.")
    return in_our_names(state, source)


def load_backbone(
    backbone: nn.Module,
    name: str | None,
    state: StateDict,
    source: str,
    identify: Identify,
    reinit: Collection[str] = (),
) -> None:
    """Load weights. Only output norms may be new; only they and what lies outside may be left over."""
    expected = backbone.state_dict()
    in_file = backbone_part(with_fresh_parts(state, backbone.state_dict(prefix="backbone."), reinit))
    norms_found = _output_norms(in_file)
    norms_expected = _output_norms(expected)
    new = norms_expected - norms_found
    unused = norms_found - norms_expected
    loaded = {key: value for key, value in in_file.items() if output_norm_of(key) not in unused}
    wanted = {key: value for key, value in expected.items() if output_norm_of(key) not in new}
    adapted = _adapt_stem(loaded, wanted[STEM].shape[1])
    require_fit(loaded, wanted, source, name or "this backbone", lambda: identify(state))
    if "mixers" not in reinit:
        require_same_model(name, source, lambda: identify(state))
    backbone.load_state_dict(loaded, strict=False)

    others = [key for key in state if not key.startswith("backbone.")]
    left_over = sorted({"the classifier" if is_classifier(key) else key.split(".")[0] for key in others})
    if unused:
        left_over += [_name_norms(unused)]
    count = sum(tensor is state.get(f"backbone.{key}") for key, tensor in loaded.items()) + bool(adapted)
    note(
        f"Loaded {count} backbone tensors from {source}; "
        f"left over: {', '.join(left_over) or 'nothing'}; "
        f"new: {_name_norms(new) if new else 'nothing'}{adapted}{afresh_in_words(reinit)}"
    )


def require_fit(
    given: Mapping[str, Tensor],
    wanted: Mapping[str, Tensor],
    source: str,
    model: str,
    owners: Callable[[], list[str]] = list,
) -> None:
    faults = {
        "missing": [key for key in wanted if key not in given],
        "unexpected": [key for key in given if key not in wanted],
        "of the wrong shape": [
            f"{key} is {list(given[key].shape)}, not {list(tensor.shape)}"
            for key, tensor in wanted.items()
            if key in given and given[key].shape != tensor.shape
        ],
        "not finite": not_finite(given),
    }
    lines = [f"  {len(keys)} {fault}: {first_few(keys)}" for fault, keys in faults.items() if keys]
    if lines:
        names = " or ".join(owners())
        remedy = f"Its backbone is that of {names}." if names else "Use weights made for it."
        if any(".mixer." in key for keys in faults.values() for key in keys):
            remedy += " To keep all but the mixers, add --reinit mixers."
        raise UserError("\n".join([f"the tensors in {source} do not fit {model}:", *lines, remedy]))


def require_same_model(name: str | None, source: str, owners: Callable[[], list[str]]) -> None:
    """Refuse another model's weights by their name, since mixers without weights leave no trace in a file."""
    named = backbone_named_by(source)
    if name and named and named != name and named in owners():
        raise UserError(
            f"{source} is for {named}, whose tensors fit {name} but mean something else. Use that backbone, "
            "or rename the file if it was trained for this one."
        )


def not_finite(state: Mapping[str, Tensor]) -> list[str]:
    return [key for key, value in state.items() if value.is_floating_point() and not value.isfinite().all()]


def _adapt_stem(state: StateDict, channels: int) -> str:
    """Fit the stem so that grey gives the features of its RGB copy, and channels after RGB have no effect."""
    weight = state.get(STEM)
    if weight is None or weight.ndim != 4 or weight.shape[1] != 3 or channels == 3:
        return ""
    if channels > 3:
        state[STEM] = F.pad(weight, (0, 0, 0, 0, 0, channels - 3))
    else:
        state[STEM] = weight.sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
    return f"; the stem was adapted to {channels} input channels"


def _output_norms(state: Mapping[str, Tensor]) -> set[str]:
    return {stage for key in state if (stage := output_norm_of(key))}


def _name_norms(stages: set[str]) -> str:
    return "output norms " + ", ".join(sorted(stages))
