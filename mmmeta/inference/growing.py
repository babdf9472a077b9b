"""A file that grows as results come, and is whole whenever it is looked at."""

import shutil
import time
from tempfile import TemporaryFile

from mmmeta.saving import Folder

_SHORTEST_PAUSE, _SHARE_OF_TIME = 1.0, 0.03


class Growing:
    """`frame` is the text before, between and after its lists. Items wait on disk, so memory stays flat."""

    def __init__(self, out: Folder, name: str, frame: list[str], separator: str = "") -> None:
        self.out, self.name, self.frame, self.separator = out, name, frame, separator
        self.lists = [TemporaryFile() for _ in frame[1:]]  # noqa: SIM115
        self.next_saving = 0.0

    def add(self, item: str, place: int = 0) -> None:
        spool = self.lists[place]
        spool.write(_encoded((self.separator if spool.tell() else "") + item))

    def save_if_due(self) -> None:
        if (start := time.monotonic()) >= self.next_saving:
            self._save()
            self.next_saving = time.monotonic() + max(
                _SHORTEST_PAUSE, (time.monotonic() - start) / _SHARE_OF_TIME
            )

    def close(self) -> None:
        self._save()
        for spool in self.lists:
            spool.close()

    def _save(self) -> None:
        with self.out.writing(self.name) as partial, partial.open("wb") as file:
            file.write(_encoded(self.frame[0]))
            for spool, text in zip(self.lists, self.frame[1:], strict=True):
                spool.seek(0)
                shutil.copyfileobj(spool, file)
                file.write(_encoded(text))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
