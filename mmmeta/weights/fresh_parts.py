"""--reinit: the parts of a model that start afresh, while all else loads whole."""

import re
from collections.abc import Collection, Mapping

from torch import Tensor

from mmmeta.utils.errors import UserError
from mmmeta.weights.files import StateDict

_BLOCK = r"backbone\.stages\.\d\.blocks\.\d+\."
_TENSORS = {
    "mixers": _BLOCK + r"mixer\.",
    "mlps": _BLOCK + r"mlp\.",
    "stem": r"backbone\.stem\.",
    "neck": r"neck\.",
    "head": r"\w*head\.",
}
# These load where both models have them. A shift, unlike pooling, has no norm and no scale.
_AROUND = {
    "mixers": _BLOCK + r"(norm1\.|(layer|res)_scale_1$)",
    "mlps": _BLOCK + r"(norm2\.|(layer|res)_scale_2$)",
}


def with_fresh_parts(saved: StateDict, fresh: Mapping[str, Tensor], parts: Collection[str]) -> StateDict:
    """Return `saved` with the tensors that `fresh` has for those parts. Both use our whole-model names."""
    state = dict(saved)
    for part in parts:
        if part not in _TENSORS:
            raise UserError(f"reinit has no part {part!r}; choose from {', '.join(_TENSORS)}")
        for key in {*saved, *fresh}:
            is_in_one = (key in saved) != (key in fresh)
            is_around = part in _AROUND and re.match(_AROUND[part], key)
            if re.match(_TENSORS[part], key) or (is_around and is_in_one):
                state.pop(key, None)
                if key in fresh:
                    state[key] = fresh[key]
    return state


def afresh_in_words(parts: Collection[str]) -> str:
    return f"; afresh: the {', '.join(parts)}" if parts else ""
