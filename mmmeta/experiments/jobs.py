"""Run commands side by side, each on a GPU or on cores of its own."""

import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

_BYTES_A_RUN = 4e9  # on a CPU
_SECONDS_BETWEEN_POLLS = 0.2


@dataclass(frozen=True)
class Slot:
    cores: tuple[int, ...]
    gpu: str | None = None  # as CUDA_VISIBLE_DEVICES names it

    def __str__(self) -> str:
        return f"GPU {self.gpu}" if self.gpu else f"core {', '.join(map(str, self.cores))}"


@dataclass(frozen=True)
class Job:
    name: str
    command: Sequence[str]
    log: Path


def slots_for(runs: int, jobs: int | None = None) -> list[Slot]:
    """Return slots: by default one for each GPU, or else for each core that there is memory for."""
    cores = (
        sorted(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else list(range(os.cpu_count() or 1))
    )
    gpus = _visible_gpus()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    usual = len(gpus) or min(len(cores), int(memory / _BYTES_A_RUN))
    count = max(1, min(jobs or usual, runs))
    slots = []
    for index in range(count):
        first = index * len(cores) // count
        last = max(first + 1, (index + 1) * len(cores) // count)
        slots.append(Slot(tuple(cores[first:last]), gpus[index % len(gpus)] if gpus else None))
    return slots


def run_jobs(
    jobs: Sequence[Job], slots: Sequence[Slot]
) -> Generator[tuple[Job, Slot, int | None], None, None]:
    """Yield each job as it starts, with no status, and as it ends. If interrupted, the jobs save and stop."""
    waiting = deque(jobs)
    free = deque(slots)
    running: dict[subprocess.Popen[bytes], tuple[Job, Slot]] = {}
    with _sigterm_interrupts():
        try:
            while waiting or running:
                while waiting and free:
                    job = waiting.popleft()
                    slot = free.popleft()
                    running[_start(job, slot)] = (job, slot)
                    yield job, slot, None
                time.sleep(_SECONDS_BETWEEN_POLLS)
                for process in [process for process in running if process.poll() is not None]:
                    job, slot = running.pop(process)
                    free.append(slot)
                    yield job, slot, process.returncode
        finally:
            for process in running:
                process.terminate()
            for process in running:
                process.wait()


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def _start(job: Job, slot: Slot) -> "subprocess.Popen[bytes]":
    environment: Mapping[str, str] = {**os.environ, "OMP_NUM_THREADS": str(len(slot.cores))}
    if slot.gpu:
        environment = {**environment, "CUDA_VISIBLE_DEVICES": slot.gpu}
    pin = partial(os.sched_setaffinity, 0, slot.cores) if hasattr(os, "sched_setaffinity") else None
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        return subprocess.Popen(
            job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, preexec_fn=pin
        )


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
