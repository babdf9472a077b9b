"""An untrained detector has no score above its threshold, and so would skip much of its work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmmeta.utils.nodes import walk

CANDIDATES = 300  # in an image

# The layers that give class logits, and the scores that those stand for.
_SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "retina_cls": torch.sigmoid,
    "rtm_cls": torch.sigmoid,
    "fc_cls": lambda logits: logits.softmax(1)[:, :-1],
}


def threshold_for_candidates(model: Any, predict: Callable[[], object]) -> float | None:
    """Return the score that `CANDIDATES` pass in one call of `predict`, or None for another kind of head."""
    scores: list[Tensor] = []
    hooks = []
    for name, layer in model.named_modules():
        for score in [_SCORES[part] for part in name.split(".") if part in _SCORES]:

            def record(layer: Any, inputs: Any, logits: Tensor, score: Any = score) -> None:
                scores.append(score(logits.float()).flatten())

            hooks.append(layer.register_forward_hook(record))
    if hooks:
        predict()
    for hook in hooks:
        hook.remove()
    if not scores:
        return None
    every = torch.cat(scores)
    return float(every.topk(min(CANDIDATES + 1, len(every))).values[-1])


def set_threshold(model: Any, threshold: float) -> None:
    for module in model.modules():
        for settings in walk(getattr(module, "test_cfg", None)):
            if "score_thr" in settings:
                settings["score_thr"] = threshold
