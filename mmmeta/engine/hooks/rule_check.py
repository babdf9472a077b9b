"""Refuse a user's optimiser rule that matches no parameter. MMEngine would pass over it."""

from collections.abc import Sequence

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmmeta.engine.runner import bare_model
from mmmeta.utils.errors import UserError, suggestion


class RuleCheck(Hook):
    def __init__(self, rules: Sequence[str]) -> None:
        """Take keys of `custom_keys`, each of which stands for the names that contain it."""
        self.rules = rules

    def before_run(self, runner: Runner) -> None:
        names = [name for name, _ in bare_model(runner).named_parameters(remove_duplicate=False)]
        for rule in self.rules:
            if not any(rule in name for name in names):
                raise UserError(
                    f"the rule {rule!r} in optim_wrapper.paramwise_cfg.custom_keys matches no parameter."
                    f"{suggestion(rule, _parts_of(names), cutoff=0)}"
                )


def _parts_of(names: Sequence[str]) -> set[str]:
    """Return each word of the names, and each of their beginnings."""
    parts = set()
    for name in names:
        words = name.split(".")
        parts.update(words)
        parts.update(".".join(words[:end]) for end in range(2, len(words) + 1))
    return parts
