"""A process takes the place of several of a recipe's devices, and makes the updates that they would."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mmengine.dist import utils as dist_utils
from mmengine.registry import DATA_SAMPLERS
from mmengine.runner import Runner
from torch.utils.data import BatchSampler, DataLoader


class Device(NamedTuple):
    rank: int  # among the recipe's devices
    batch_sampler: Any
    weight: float  # of its loss, so that the mean over the processes is the mean over the devices


class DeviceBatches(list[Any]):
    """One step's batches, where a process stands for several devices."""


def build_loader(runner: Runner, settings: dict[str, Any], count: int | None) -> tuple[Any, list[Device]]:
    """Return a loader with one device's batches, and this process's part of `count` devices.

    Losses and SyncBN talk to the other processes in every pass, so all take as many passes. Where `count`
    does not divide, a spare pass has no weight.
    """
    own_seeds = runner._randomness_cfg.get("diff_rank_seed", False)
    loader = runner.build_dataloader(settings, runner.seed, own_seeds)
    processes = runner.world_size
    if count is None or count == processes:
        return loader, [Device(runner.rank, loader.batch_sampler, 1.0)]
    devices = []
    for rank in range(runner.rank, runner.rank + count, processes):
        with _as_rank(rank % count, count):
            batch_sampler = _batch_sampler(settings, loader, runner.seed)
        devices.append(Device(rank % count, batch_sampler, processes / count if rank < count else 0.0))
    of_one_device = DataLoader(
        loader.dataset,
        batch_sampler=devices[0].batch_sampler,
        collate_fn=loader.collate_fn,
        pin_memory=loader.pin_memory,
        worker_init_fn=loader.worker_init_fn,
    )
    return of_one_device, devices


def _batch_sampler(settings: dict[str, Any], loader: Any, seed: int) -> Any:
    sampler = DATA_SAMPLERS.build(settings["sampler"], default_args={"dataset": loader.dataset, "seed": seed})
    if not settings.get("batch_sampler"):
        return BatchSampler(sampler, settings["batch_size"], loader.drop_last)
    arguments = {"sampler": sampler, "batch_size": settings["batch_size"]}
    return DATA_SAMPLERS.build(settings["batch_sampler"], default_args=arguments)


@contextmanager
def _as_rank(rank: int, count: int) -> Iterator[None]:
    """Pose as a rank. Samplers take none as an argument: they ask MMEngine as they are built."""
    real = dist_utils.get_rank, dist_utils.get_world_size
    dist_utils.get_rank = lambda group=None: rank
    dist_utils.get_world_size = lambda group=None: count
    try:
        yield
    finally:
        dist_utils.get_rank, dist_utils.get_world_size = real
