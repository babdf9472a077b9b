"""When one process of a job fails, all end. NCCL would leave the others waiting until its time limit."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

import torch.distributed as dist
from mmengine.dist import barrier, get_world_size

from mmmeta.utils.errors import LOST_PEER

_POLL = 1.0  # seconds
_GRACE = 5.0  # seconds in which a process may still end by itself
_runs = count()


@contextmanager
def all_or_none() -> Iterator[None]:
    if get_world_size() == 1:
        yield
        return
    shared = dist.distributed_c10d._get_default_store()
    # A connection of our own, where torch offers one: the main thread may be blocked on the shared one.
    connection = shared.clone() if hasattr(shared, "clone") else shared
    store = dist.PrefixStore(
        f"mmmeta/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_runs)}", connection
    )
    over = threading.Event()

    def watch() -> None:
        with suppress(RuntimeError):  # the store has gone with the first process
            while not over.wait(_POLL) and not store.add("failures", 0):
                pass
        if not over.wait(_GRACE):
            print(f"error: {LOST_PEER}", file=sys.stderr, flush=True)
            os._exit(1)  # the main thread cannot be interrupted inside a collective

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
        barrier()
    except Exception:
        with suppress(RuntimeError):
            store.add("failures", 1)
        raise
    finally:
        over.set()
        watcher.join(_GRACE)
