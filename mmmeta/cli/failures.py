"""Tell the user's mistakes and the machine's limits from our own bugs, which keep their traceback."""

import errno
import re
import traceback
from urllib.error import URLError

import torch

from mmmeta.errors import UserError
from mmmeta.runtime.peers import LOST_PEER

_OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|Insufficient memory|bad_alloc|"
    r"shared memory|killed by signal: Killed"
)
_CLOSED = re.compile(r"Connection (closed|reset) by peer")


def explain(error: Exception) -> str | None:
    """A short message, or None for a bug."""
    text = str(error)
    if isinstance(error, UserError):
        return text.rpartition("UserError: ")[2].strip()  # a loader worker sends its traceback along
    if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or _OUT_OF_MEMORY.search(text):
        return (
            "there is no room in memory. Lower --batch-size (--accumulate makes up for it) or --size, or "
            "try --amp."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"cannot write: {error.strerror}. Make room; a run then continues with --resume."
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENAMETOOLONG):
        return f"cannot use {error.filename}: {error.strerror}."
    if isinstance(error, RuntimeError) and _CLOSED.search(text):
        return LOST_PEER
    if isinstance(error, AssertionError) and "failed to load image" in text:
        return f"{text.strip().splitlines()[-1].removeprefix('AssertionError: ')}. Replace or remove it."
    if isinstance(error, RuntimeError | ImportError) and re.search("is not installed|pip install", text):
        return f"this config needs another package: {' '.join(text.split())}"
    if isinstance(error, URLError):
        return f"the config needs a download that failed: {error.reason}. For the backbone's, see --weights."
    frames = traceback.extract_tb(error.__traceback__)
    if (
        isinstance(error, FileNotFoundError)
        and frames
        and frames[-1].filename.endswith(("local_backend.py", "config.py"))
    ):
        return f"the config names {error.filename}, which does not exist."
    if isinstance(error, KeyError | TypeError) and frames and frames[-1].name.startswith("build_"):
        return (
            f"the config names something that cannot be built: {str(error.args[0]).partition('. Please')[0]}."
        )
    return None
