"""One piece of work, done by several contestants."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import median, quantiles

import torch

from mmmeta.benchmark.measure import Work, busy_time, interleaved, macs, peak_bytes
from mmmeta.ops.devices import is_ampere_or_later
from mmmeta.ops.precision import products_as_convolutions
from mmmeta.ops.product import linear

OURS = "mmmeta"
PLAIN = "fused=False"
_LIMIT = "one large matrix product"


@dataclass(frozen=True)
class Settings:
    device: torch.device
    rounds: int
    amp: bool = False
    compile: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        if not self.amp:
            return torch.float32
        return torch.bfloat16 if is_ampere_or_later(self.device) else torch.float16

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if self.amp else nullcontext()


@dataclass(frozen=True)
class Row:
    name: str
    median_ms: float
    quartiles_ms: tuple[float, float]
    speed_up: float  # over the first row: the median of each round's ratio
    share_of_limit: float
    peak_mb: float | None  # torch cannot see another engine's
    saved_mb: float | None
    busy_ms: float | None = None  # these two on a GPU
    launches: int | None = None
    images_a_second: float | None = None  # these two for a config
    loader_share: float | None = None


@dataclass(frozen=True)
class Comparison:
    work: str
    parameters: int
    macs: int
    rows: list[Row]


def compare(
    title: str,
    works: Mapping[str, Work],
    parameters: int,
    saved: Mapping[str, int],
    settings: Settings,
    outside_torch: Mapping[str, Work] | None = None,
) -> Comparison:
    """Time `works` against the first of them. The limit is their MACs at the rate of one large product."""
    side = 2048 if settings.device.type == "cpu" else 8192
    a, b = torch.randn(2, side, side, device=settings.device, dtype=settings.dtype)
    product = products_as_convolutions()(lambda: linear(a, b))
    seconds = interleaved(
        {**works, **(outside_torch or {}), _LIMIT: product}, settings.rounds, settings.device
    )
    busy = {name: busy_time(work) for name, work in works.items() if settings.on_gpu}
    # Before the count, while all are at the same batch of a loader.
    peaks = {name: peak_bytes(work, settings.device) for name, work in works.items()}
    count = macs(works[PLAIN])
    limit = median(seconds.pop(_LIMIT)) * count / side**3
    baseline = next(iter(seconds.values()))
    rows = []
    for name, times in seconds.items():
        low, middle, high = quantiles(times, method="inclusive")
        rows.append(
            Row(
                name,
                median_ms=middle * 1e3,
                quartiles_ms=(low * 1e3, high * 1e3),
                speed_up=median(theirs / ours for theirs, ours in zip(baseline, times, strict=True)),
                share_of_limit=limit / middle,
                peak_mb=peaks[name] / 1e6 if name in peaks else None,
                saved_mb=saved[name] / 1e6 if name in saved else None,
                busy_ms=busy[name][0] * 1e3 if busy else None,
                launches=busy[name][1] if busy else None,
            )
        )
    return Comparison(title, parameters, count, rows)
