"""Speed and memory, side by side with peers in one run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mmmeta.benchmark import backbones, whole_models
from mmmeta.benchmark.comparison import Settings
from mmmeta.config.options import backbone_options
from mmmeta.engine.machine.compiling import require_compiler
from mmmeta.flags import Flags
from mmmeta.models.backbones.variants import BACKBONES
from mmmeta.utils.errors import UserError


def choose(model: str, flags: Flags, settings: Settings, counts: bool, scaling: bool) -> Iterator[Any]:
    """Return the comparisons for a backbone's name or a config. Each is made as it is asked for."""
    if counts and (flags.compile or scaling):
        raise UserError("--counts measures no time, so it takes neither --compile nor --scaling.")
    if flags.compile:
        require_compiler()
    if model in BACKBONES:
        if flags.data:
            raise UserError("--data needs a config; a backbone alone is measured on noise.")
        measure: Any = backbones.speed
        if counts:
            measure = backbones.counts
        elif scaling:
            measure = backbones.scaling
        backbone = BACKBONES[model] | backbone_options(model, flags.cfg_options)
        return measure(model, backbone, flags.size, flags.batch_size, settings)
    if scaling:
        raise UserError(f"--scaling needs a backbone's name, not {model}. See `mmmeta list`.")
    cfg = whole_models.open_model(model, replace(flags, amp=False))
    measure = whole_models.counts if counts else whole_models.speed
    return measure(cfg, flags.size, flags.batch_size, bool(flags.data), settings)
