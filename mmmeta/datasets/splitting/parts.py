"""How a config states one side of a split that mmmeta made.

`dict(side="val", held_out=CODES)` has a short hash of each validation image's name, and `side="train"` means
all the others. With no `held_out`, the images are yet to be chosen. Runs of format 1 may have just "train"
or "val", which hold out the fifth with the lowest hashes.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

Part = str | Mapping[str, str]

_DIGITS = 10


def side_of(part: Part | None) -> str | None:
    return part.get("side") if isinstance(part, Mapping) else part


def is_chosen(part: Part | None) -> bool:
    return isinstance(part, str) or "held_out" in (part or {})


def with_side(part: Part, side: str) -> Part:
    """Return the same split's other side, or the same."""
    return side if isinstance(part, str) else {**part, "side": side}


def holding_out(names: Iterable[str]) -> Part:
    return {"side": "val", "held_out": "".join(sorted(_hash(name)[:_DIGITS] for name in names))}


def count_held_out(part: Part) -> int | None:
    return None if isinstance(part, str) else len(part["held_out"]) // _DIGITS


def select(part: Part, names: Sequence[str]) -> list[int]:
    """Return the indices of the images on this side."""
    indices = range(len(names))
    if isinstance(part, str):
        ranked = sorted(indices, key=lambda index: _hash(names[index]))
        held_out = set(ranked[: max(1, round(len(names) / 5))])
    else:
        text = part["held_out"]
        codes = {text[start : start + _DIGITS] for start in range(0, len(text), _DIGITS)}
        held_out = {index for index in indices if _hash(names[index])[:_DIGITS] in codes}
    is_validation = side_of(part) == "val"
    return [index for index in indices if (index in held_out) == is_validation]


def _hash(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
