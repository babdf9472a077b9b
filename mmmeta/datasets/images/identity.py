"""Which images are the same, whatever they are called."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mmmeta.datasets.cache import cached

DIGITS = 12
_SAMPLED_BYTES = 4096
_BLOCK_BYTES = 2**20


def digest(path: Path) -> str:
    """Hash a file's whole content."""

    def read() -> str:
        content = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                content.update(block)
        return content.hexdigest()[:DIGITS]

    return cached(("digest", path), read)


def sample_digest(path: Path) -> str:
    """Hash a file's size and three samples. Stored runs know their images by this, and splits follow it."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        parts = [os.fsencode(str(size))]
        for start in (0, size // 2, max(0, size - _SAMPLED_BYTES)):
            file.seek(start)
            parts.append(file.read(_SAMPLED_BYTES))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:DIGITS]


@dataclass(frozen=True)
class SeenImages:
    """The images that some weights were trained on."""

    digests: frozenset[str] = frozenset()
    sample_digests: frozenset[str] = frozenset()
    some_names: frozenset[str] = frozenset()  # all that the first runs kept
    is_lost: bool = False  # the weights are an exported model, which says nothing of its images

    def __len__(self) -> int:
        return len(self.digests) + len(self.sample_digests)

    def __contains__(self, path: Path) -> bool:
        if self.digests and digest(path) in self.digests:
            return True
        return bool(self.sample_digests) and sample_digest(path) in self.sample_digests

    def with_files(self, files: Iterable[Path]) -> "SeenImages":
        return replace(self, digests=self.digests.union(map(digest, files)))
