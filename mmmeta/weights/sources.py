"""A published name, a hub id, a URL or a path -> a file on this machine."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from mmmeta.utils.errors import UserError, suggestion
from mmmeta.utils.log import note
from mmmeta.weights.catalogue import PUBLISHED, UNPUBLISHED
from mmmeta.weights.downloading import DownloadError, download, file_name, page_of

REMEDY = (
    "Give a file with --weights PATH, or train from scratch with --weights none "
    "(in a config: the backbone's init_cfg)."
)
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_HUB_SCHEME = "hf://"
# A mistyped path must not be sent to the hub as a name.
_HUB_ID = re.compile(r"[\w-]+/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.tar)(?<!\.bin)(?<!\.ckpt)(?<!\.safetensors)")


def cache_folder() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints")


def cache_path(url: str) -> Path:
    name = file_name(url)
    if all(url != published.url for published in PUBLISHED.values()):
        # Many addresses end in the same file name.
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{name}"
    return cache_folder() / name


def locate(source: str) -> Path:
    """Return the local file for `source`, downloaded first if need be."""
    copies: Sequence[str] = ()
    if source in PUBLISHED:
        copies = PUBLISHED[source].copies
        source = PUBLISHED[source].url
    if _is_url(source):
        return _from_any(source, copies)
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():  # as timm and transformers save a model
        files = [path / name for name in _HUB_FILES if (path / name).is_file()]
        if files:
            return files[0]
        raise UserError(f"the folder {source} holds no {' or '.join(_HUB_FILES)}. {REMEDY}")
    if source.startswith(_HUB_SCHEME) or (_HUB_ID.fullmatch(source) and not path.parent.is_dir()):
        hub_id = source.removeprefix(_HUB_SCHEME)
        try:
            return _from_hub(hub_id)
        except DownloadError as error:
            raise UserError(
                f"{hub_id} is no file, and the hub did not supply it: {error}\n{REMEDY}"
            ) from error
    if source in UNPUBLISHED:
        raise UserError(f"the authors published no weights for {source}. {REMEDY}")
    raise UserError(
        f"weights {source} are neither a file nor a published name.{suggestion(source, PUBLISHED)} {REMEDY}"
    )


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def _from_any(url: str, copies: Sequence[str]) -> Path:
    """Take the first address that has been fetched before, or else the first that answers."""
    addresses = (url, *copies)
    cached = next(filter(None, map(_cached, addresses)), None)
    if cached:
        return cached
    failures = []
    for address in addresses:
        try:
            path = _fetched(address)
        except DownloadError as error:
            failures.append(f"could not download {page_of(address)}: {error}")
            continue
        if failures:
            note(f"{page_of(url)} did not answer with the weights, so they come from {address}.")
        return path
    remedy = f"Open {page_of(url)} in a browser, and save the file as {cache_path(url)}. {REMEDY}"
    raise UserError("\n".join([*failures, remedy]))


def _cached(address: str) -> Path | None:
    if _is_url(address):
        return cache_path(address) if cache_path(address).is_file() else None
    with suppress(DownloadError):
        return _from_hub(address, local_files_only=True)
    return None


def _fetched(address: str) -> Path:
    if not _is_url(address):
        return _from_hub(address)
    download(address, cache_path(address))
    return cache_path(address)


def _from_hub(hub_id: str, **options: bool) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(hub_id, _HUB_FILES[0], **options))  # type: ignore[call-overload]
        return Path(hf_hub_download(hub_id, _HUB_FILES[1], **options))  # type: ignore[call-overload]
    except Exception as error:  # the client's own errors, and those of whichever HTTP library it uses
        raise DownloadError(str(error).strip().partition("\n")[0]) from error
