"""What a command was asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Flags:
    """None, False and empty leave the config as it is."""

    data: Path | None = None
    classes: Sequence[str] = ()
    split: str | None = None
    range: tuple[float, float] | None = None
    max_detections: int | None = None
    backbone: str | None = None
    weights: str | None = None
    recipe: str | None = None
    augment: Sequence[str] = ()
    minutes: float | None = None
    patience: int | None = None
    iters: int | None = None
    epochs: int | None = None
    size: int | None = None
    tile: int | None = None
    batch_size: int | None = None
    accumulate: int | None = None
    save_every: int | None = None
    work_dir: Path | None = None
    amp: bool = False
    compile: bool = False
    tensorboard: bool = False
    track: Sequence[str] = ()
    seed: int | None = None
    resume: bool = False
    overwrite: bool = False
    launcher: str | None = None
    cfg_options: Mapping[str, Any] = field(default_factory=dict)
