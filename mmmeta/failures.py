"""Say what went wrong. An error whose cause is known gets advice; any other is told by where it arose."""

import errno
import os
import re
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Collection
from pathlib import Path
from urllib.error import URLError

from mmmeta.utils.errors import LOST_PEER, OUT_OF_GPU_MEMORY, UserError
from mmmeta.version import __version__

# The words of torch's allocators and loaders, and of OpenCV.
_OUT_OF_MEMORY = re.compile(
    f"{OUT_OF_GPU_MEMORY}|std::bad_alloc|"
    r"DefaultCPUAllocator: (can't allocate|not enough) memory|\(-4:Insufficient memory\)|"
    r"DataLoader worker \(pid \d+\) is killed by signal: Killed"
)
_OUT_OF_SHARED_MEMORY = re.compile(
    r"DataLoader worker \(pid \d+\) is killed by signal: Bus error|"
    r"unable to (allocate shared memory|write to file </torch_)"
)
_OUT_OF_FILES = re.compile(r"Too many open files|received 0 items of ancdata")
_NO_WORKERS = "num_workers=0 in the config's loaders does without them"
_FRAMEWORKS = ("torch", "mmengine", "mmcv", "mmdet", "mmseg", "mmpretrain")  # which may be clones
_FRAME = re.compile(
    r'File ".*/(?P<file>(?P<package>mmmeta|mmengine|mmcv|mmdet|mmseg|mmpretrain)/[\w/]+\.py)", '
    r"line (?P<line>\d+), in (?P<function>\S+)"
)
_INHERITED = " A dict inherits the keys of its base, unless it has _delete_=True."
_SAVES_MEMORY = {"batch_size": "a lower --batch-size", "size": "a lower --size", "amp": "--amp"}
_UNBUILDABLE = re.compile(
    r"is not in the \S+ .*?registry|unexpected keyword argument|required positional argument"
)


def explain(error: Exception, flags: Collection[str] = ()) -> str | None:
    """Return a short message whose remedy is among the command's `flags`, or None."""
    text = str(error)
    frames = traceback.extract_tb(error.__traceback__)
    raised_in = Path(frames[-1].filename).as_posix() if frames else ""
    if isinstance(error, UserError):
        return text.rpartition("UserError: ")[2].strip()  # a loader worker sends its traceback along
    if _OUT_OF_SHARED_MEMORY.search(text):
        return f"the loader's workers have filled /dev/shm. In Docker, add --shm-size=8g; {_NO_WORKERS}."
    if _OUT_OF_FILES.search(text):
        return f"the loader's workers have too many files open. Raise `ulimit -n`; {_NO_WORKERS}."
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(text):
        remedies = [remedy for flag, remedy in _SAVES_MEMORY.items() if flag in flags] or ["a larger machine"]
        return f"there is no room in memory. Try {' or '.join(remedies)}."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        then = "; the run then continues with --resume" if "resume" in flags else ""
        return f"cannot write: {error.strerror}. Make room{then}."
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENAMETOOLONG):
        return f"cannot use {error.filename}: {error.strerror}."
    if isinstance(error, RuntimeError) and re.search("gloo.*Connection (closed|reset) by peer", text):
        return LOST_PEER
    image = re.search("failed to load image: .*", text)
    if isinstance(error, AssertionError) and image:
        return f"{image[0]}. Replace or remove it."
    if isinstance(error, ValueError) and text.startswith("Expected more than 1 value per channel"):
        return "BatchNorm cannot train on one value for each channel. Use a --batch-size of 2 or more."
    if isinstance(error, ValueError) and "/torch/optim/" in raised_in and text.startswith("Invalid"):
        return f"the optimiser refuses one of the settings in optim_wrapper.optimizer: {text}."
    label = re.fullmatch(r"Target (-?\d+) is out of bounds\.", text)
    if isinstance(error, IndexError) and label:
        return f"the labels hold {label[1]}, which is beyond the head's num_classes and not its ignore_index."
    if isinstance(error, URLError):
        return f"the config needs a download that failed: {error.reason}. For the backbone's, see --weights."
    if isinstance(error, FileNotFoundError) and raised_in.endswith(("/local_backend.py", "/config_text.py")):
        return f"the config names {error.filename}, which does not exist."
    in_own_code = _in_the_users_code(error)
    if in_own_code:
        return f"{in_own_code}: {type(error).__name__}: {text.strip()}\n--debug shows the whole traceback."
    if not re.search("/(mmengine|mmcv|mmdet|mmseg|mmpretrain)/", raised_in):
        return None
    if isinstance(error, RuntimeError | ImportError) and re.search("is not installed|pip install", text):
        return f"this config needs another package: {' '.join(text.split())}"
    if raised_in.endswith("/registry/build_functions.py") and _UNBUILDABLE.search(text):
        cause = str(error.args[0]).partition(". Please")[0]
        hint = _INHERITED if "unexpected keyword" in text else ""
        return f"the config names something that cannot be built: {cause}.{hint}"
    return None


def _in_the_users_code(error: Exception) -> str | None:
    """Return the file and line, if the last code that ran, apart from libraries, was the user's."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        file = frame.f_code.co_filename
        if package == "mmmeta":
            break
        is_a_library = package in _FRAMEWORKS or file.startswith(installed) or "site-packages" in file
        if os.path.isfile(file) and not is_a_library:
            return f"{file}, line {line}, in {frame.f_code.co_name}"
    return None


def report_fault(error: Exception) -> str:
    report = "".join([f"mmmeta {__version__}, {sys.argv}\n", *traceback.format_exception(error)])
    try:
        descriptor, path = tempfile.mkstemp(".log", "mmmeta-traceback-")
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(report)
    except OSError:
        path = f"these lines:\n{report}"
    summary = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0][:200]
    package, where = _where_raised(error)
    if package == "mmmeta":
        return f"{summary}\nThis is a fault in mmmeta; please report it. The traceback is in {path}"
    return (
        f"{summary}\nThis arose in {package}'s code, at {where}. A setting of the config, or a flag such as "
        f"--size, may not suit it. The traceback is in {path}"
    )


def _where_raised(error: Exception) -> tuple[str, str]:
    """Return the last of our package and the frameworks that ran, and its file and line.

    A loader's worker sends its traceback along as text.
    """
    lines = traceback.format_tb(error.__traceback__) + str(error).splitlines()
    for line in reversed(lines):
        frame = _FRAME.search(line.replace(os.sep, "/"))
        if frame:
            return frame["package"], f"{frame['file']}, line {frame['line']}, in {frame['function']}"
    return "mmmeta", ""
