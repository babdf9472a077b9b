"""Training batches that depend only on the seed and the iteration, not on workers or on earlier runs."""

import os
import random
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from mmengine.runner import Runner
from torch.utils.data import DataLoader, Dataset

from mmmeta.engine.recipe_devices import Device, DeviceBatches

WorkerStart = Callable[[int], None]
StepIndices = tuple[list[int], ...]  # of each device's batch


def seed_of(*position: int) -> int:
    return int(np.random.SeedSequence(position).generate_state(1)[0])


def seed_generators(seed: int, devices: bool = False) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if devices and torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


class _Seeded(Dataset):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, key: tuple[int, int]) -> Any:
        seed_generators(key[1])
        return self.dataset[key[0]]


class SeededBatches:
    """Resuming skips indices, so it reads no old image."""

    def __init__(
        self,
        template: Any,
        devices: list[Device],
        worker_options: dict[str, Any],
        own_start: WorkerStart | None,
    ) -> None:
        self.template = template
        self.devices = devices
        self.worker_options = worker_options
        self.own_start = own_start
        self.keys: Iterator[list[tuple[int, int]]] = iter(())
        # A hook that changes the pipeline restarts lasting workers by clearing the template's `_iterator`.
        vars(template)["persistent_workers"] = bool(worker_options.get("persistent_workers"))

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        """Yield an epoch's batches, as the batch sampler of a loader that outlasts it."""
        return self.keys

    def close(self) -> None:
        self.template._iterator = None

    def epoch(self, runner: Runner, first_iter: int, skip: int) -> Generator[Any, None, None]:
        return self.load(runner, islice(self._indices(runner.epoch), skip, None), first_iter)

    def endless_indices(self, first_iter: int) -> Iterator[StepIndices]:
        return islice((step for epoch in count() for step in self._indices(epoch)), first_iter, None)

    def _indices(self, epoch: int) -> Iterator[StepIndices]:
        for device in self.devices:
            sampler: Any = getattr(device.batch_sampler, "sampler", None)
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        yield from zip(*(device.batch_sampler for device in self.devices), strict=False)

    def load(
        self, runner: Runner, indices: Iterable[StepIndices], first_iter: int
    ) -> Generator[Any, None, None]:
        def with_seeds(step: int, rank: int, batch: list[int]) -> list[tuple[int, int]]:
            seeds = [seed_of(runner.seed, rank, step, 1 + position) for position in range(len(batch))]
            return list(zip(batch, seeds, strict=True))

        self.keys = (
            with_seeds(step, device.rank, batch)
            for step, batches in enumerate(indices, first_iter)
            for device, batch in zip(self.devices, batches, strict=True)
        )
        if self.template._iterator is None:
            self.template._iterator = DataLoader(
                _Seeded(self.template.dataset),
                batch_sampler=self,
                collate_fn=self.template.collate_fn,
                pin_memory=self.template.pin_memory,
                worker_init_fn=partial(start_worker, self.own_start),
                **self.worker_options,
            )
        batches = iter(self.template._iterator)
        for first in batches:
            others = list(islice(batches, len(self.devices) - 1))
            yield DeviceBatches([first, *others]) if others else first


def start_worker(own_start: WorkerStart | None, worker: int) -> None:
    _outlive_signals()
    if own_start is not None:
        own_start(worker)


def _outlive_signals() -> None:
    """Have a worker serve on until the trainer has saved, though a terminal signals every process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):
        return
    trainer = os.getppid()

    def obey_the_trainer() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != trainer:
            pass
        os._exit(0)

    signal.signal(signal.SIGTERM, lambda *_: None)  # for threads that started before this one's mask
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=obey_the_trainer, daemon=True).start()
