"""Fetch one file of weights into the cache."""

import hashlib
import re
import shutil
import time
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request, urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import wrap_file

from mmmeta.weights.files import read_checkpoint

TIMEOUT_SECONDS = 10
RETRIES = 3
PAUSE_SECONDS = 1.0
DRIVE_DOWNLOAD = "https://drive.google.com/uc?id={}"
_DRIVE_HOST = "drive.usercontent.google.com"
# OpenMMLab's files end in the start of their SHA-256. Digits alone may be a date or a step.
_DIGEST = re.compile(r"-(?!\d{8})([0-9a-f]{8})\.pth$")
_PARTIAL_CONTENT = 206
_SERVER_ERRORS = 500


class DownloadError(Exception):
    """The address gave no whole checkpoint."""


def file_name(url: str) -> str:
    """Return a download's name. Google Drive's paths have none, so ours follow a `#`, as `mim` needs."""
    address = urlsplit(url)
    path = address.fragment if _drive_id(url) and address.fragment else address.path
    return re.sub(r"[^\w.-]", "_", Path(path).name)


def page_of(url: str) -> str:
    """Return the address that a person should open."""
    drive_id = _drive_id(url)
    return f"https://drive.google.com/file/d/{drive_id}" if drive_id else url


def download(url: str, target: Path) -> None:
    """Fetch the file once for each machine. Only a whole, readable checkpoint reaches the cache."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.parent.with_name(".mmmeta-downloads.lock")):
            if not target.is_file():  # another process may have fetched it while this one waited
                _download(url, target)
    except (OSError, HTTPException, ValueError) as error:
        raise DownloadError(str(error)) from error


def _download(url: str, target: Path) -> None:
    with TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name)
        drive_id = _drive_id(url)
        if drive_id:
            _fetch_from_drive(drive_id, partial)
        else:
            _fetch(url, partial)
        _require_digest(partial, file_name(url))
        read_checkpoint(partial, shown_as="the reply")
        partial.replace(target)


def _drive_id(url: str) -> str | None:
    address = urlsplit(url)
    ids = parse_qs(address.query).get("id")
    return ids[0] if ids and address.netloc == _DRIVE_HOST else None


def _fetch(url: str, path: Path) -> None:
    """Try again after a break, from where it came. A try that gets further does not count."""
    path.touch()
    most_bytes = 0
    failures = 0
    while True:
        try:
            return _fetch_the_rest(url, path)
        except (OSError, HTTPException) as error:
            failures = 0 if path.stat().st_size > most_bytes else failures + 1
            most_bytes = max(most_bytes, path.stat().st_size)
            if failures > RETRIES or (isinstance(error, HTTPError) and error.code < _SERVER_ERRORS):
                raise
        time.sleep(PAUSE_SECONDS * failures)


def _fetch_the_rest(url: str, path: Path) -> None:
    # torch.hub's downloader has no time-out, and hangs behind a firewall that drops packets.
    console = Console(stderr=True)
    start = path.stat().st_size
    request = Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    with urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
        size = int(reply.headers.get("Content-Length", 0))
        hidden = not (size and console.is_terminal)
        with (
            path.open("ab" if reply.status == _PARTIAL_CONTENT else "wb") as file,
            wrap_file(reply, size, description="Downloading", console=console, disable=hidden) as reader,
        ):
            shutil.copyfileobj(reader, file)
        if reply.length:  # a connection that closes early raises nothing
            raise IncompleteRead(b"", reply.length)


def _fetch_from_drive(drive_id: str, path: Path) -> None:
    import gdown

    url = DRIVE_DOWNLOAD.format(drive_id)
    quiet = not Console(stderr=True).is_terminal
    try:
        gdown.download(
            url, str(path), quiet=quiet, use_cookies=False, timeout=TIMEOUT_SECONDS, retries=RETRIES
        )
    except gdown.exceptions.DownloadError as error:
        raise DownloadError(" ".join(str(error).split())) from error


def _require_digest(path: Path, name: str) -> None:
    named = _DIGEST.search(name)
    if not named:
        return
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    if not digest.startswith(named[1]):
        raise DownloadError(f"the reply's SHA-256 starts with {digest[:8]}, and its name says {named[1]}")
