"""Results wait on disk until their file is saved, so that memory stays flat over any number of images."""

import json
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any

import rapidjson

from mmmeta.utils.saving import Folder


class Spool:
    def __init__(self) -> None:
        self.file = TemporaryFile("a+", encoding="ascii")  # noqa: SIM115

    def append(self, item: Any) -> None:
        self.file.write(json.dumps(item) + "\n")

    def __iter__(self) -> Iterator[Any]:
        self.file.seek(0)
        return map(json.loads, self.file)

    def as_json(self) -> Iterator[Any]:
        """Return a list for `write_json`, without parsing its items."""
        self.file.seek(0)
        return map(rapidjson.RawJSON, self.file)

    def close(self) -> None:
        self.file.close()


def write_json(out: Folder, name: str, content: Any) -> None:
    """Write with rapidjson, which unlike Python's encoder writes an iterator one item at a time."""
    with out.writing(name) as partial, partial.open("wb") as file:
        rapidjson.dump(content, file)
