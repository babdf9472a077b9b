"""The one way to write files. A file is whole or absent, and none of the user's is ever replaced."""

import json
import os
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image

from mmmeta.utils.errors import UserError, first_few

RECORD = ".mmmeta-written"  # a line of JSON for each file: its name and a digest
PARTIAL = ".mmmeta-{}.partial"

_DIGESTED_BYTES = 2**26

Name = str | Path


class Folder:
    """An output folder. It replaces a file only if the record shows that mmmeta left it as it is now."""

    def __init__(self, path: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
        self.path = path
        self.overwrite = overwrite
        self._inputs: set[object] = set()
        self.protect(inputs)
        self._digests: dict[str, set[str]] = defaultdict(set)
        self._unrecorded: list[tuple[str, str]] = []
        self._bytes_read = 0

    def protect(self, inputs: Iterable[Path]) -> None:
        """Keep these files from being replaced, under whatever name or link."""
        self._inputs.update(_identity(path) for path in inputs if os.path.exists(path))

    def is_input(self, name: Name) -> bool:
        path = self.path / name
        return path.exists() and _identity(path) in self._inputs

    def claim(self, names: Iterable[Name]) -> None:
        """Refuse, before work starts, to replace anything that is not ours."""
        foreign = []
        for name in names:
            path = self.path / name
            if not os.path.lexists(path):
                continue
            if self.is_input(name):
                raise UserError(f"{path} is an input, and would be replaced. Write elsewhere.")
            if not path.is_file():
                raise UserError(f"{path} is in the way, and is not a file. Move it, or write elsewhere.")
            # An empty file holds nothing to lose, unless it is ours and was emptied on purpose.
            if (path.stat().st_size or self.has_written(name)) and not self.owns(name):
                foreign.append(name)
        if foreign and not self.overwrite:
            raise UserError(
                f"this would replace {first_few([self.path / name for name in foreign])}, which mmmeta did "
                "not write, or which changed since. Write elsewhere, or add --overwrite."
            )
        self.adopt(foreign)

    def has_written(self, name: Name) -> bool:
        """Say whether the record has the name, whatever the file holds now."""
        with suppress(OSError), (self.path / RECORD).open("rb") as record:  # other processes add to it too
            record.seek(self._bytes_read)
            for line in record:
                with suppress(ValueError, TypeError):  # a kill may have cut a line
                    written, digest = json.loads(line)
                    self._digests[written].add(digest)
                    self._bytes_read = record.tell()
        return Path(name).as_posix() in self._digests

    def written_names(self) -> list[str]:
        self.has_written("")  # which reads the record
        return list(self._digests)

    def owns(self, name: Name) -> bool:
        return self.has_written(name) and _digest(self.path / name) in self._digests[Path(name).as_posix()]

    def adopt(self, names: Iterable[Name]) -> None:
        """Take those of the files that exist as ours. The record hears of it when something is written."""
        for name in names:
            if (self.path / name).is_file():
                self._note(name, self.path / name)

    @contextmanager
    def writing(self, name: Name) -> Iterator[Path]:
        """Yield a path to write to, which takes the name once it is on disk."""
        path = self.path / name
        partial = path.with_name(PARTIAL.format(uuid.uuid4().hex[:12]))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield partial
                _flush(partial, os.O_RDWR)
                self.claim([name])
                self._note(name, partial)
                self._record()  # first, so that a kill leaves no file of ours unknown
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            cause = error.strerror or error
            raise UserError(f"cannot write {path}: {cause}. Make room, or write elsewhere.") from error
        # The new name must be on disk before an older file goes. Windows cannot promise that.
        with suppress(OSError):
            _flush(path.parent, os.O_RDONLY)

    def write(self, name: Name, content: bytes | str | Image.Image) -> None:
        with self.writing(name) as partial:
            if isinstance(content, Image.Image):
                content.save(partial, Image.registered_extensions()[Path(name).suffix.lower()], quality=92)
            elif isinstance(content, str):
                partial.write_bytes(content.encode(errors="surrogateescape"))
            else:
                partial.write_bytes(content)

    def remove(self, name: Name) -> None:
        """Delete the file, but only if it is ours."""
        if (self.path / name).is_file() and self.owns(name):
            (self.path / name).unlink()

    def _note(self, name: Name, content: Path) -> None:
        key = Path(name).as_posix()
        digest = _digest(content)
        if not self.has_written(name) or digest not in self._digests[key]:
            self._digests[key].add(digest)
            self._unrecorded.append((key, digest))

    def _record(self) -> None:
        if self._unrecorded:
            with (self.path / RECORD).open("a") as record:
                record.write("".join(f"\n{json.dumps(entry)}" for entry in self._unrecorded))
            _flush(self.path / RECORD, os.O_RDWR)
            self._unrecorded.clear()


class NamedFile(Folder):
    """One file that the user named. It is claimed at once."""

    def __init__(self, file: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
        super().__init__(file.parent, inputs, overwrite)
        self.file = file
        self.is_stream = file.is_fifo() or file.is_char_device()  # such as /dev/stdout
        if not self.is_stream:
            self.claim([file.name])

    def save(self, content: bytes | str | Image.Image) -> None:
        if self.is_stream and isinstance(content, str):
            self.file.write_text(content)
        else:
            self.write(self.file.name, content)


def _identity(path: Path) -> object:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _digest(path: Path) -> str:
    """Hash the content, so that the record holds in a copy of the folder."""
    size = path.stat().st_size
    with path.open("rb") as file:
        return f"{size}:{zlib.crc32(file.read(min(size, _DIGESTED_BYTES))):08x}"


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
