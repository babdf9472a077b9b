"""Which inputs a folder's results are of. Results of other inputs are not ours to replace."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmmeta.datasets.images.identity import digest
from mmmeta.utils.errors import UserError, first_few
from mmmeta.utils.saving import Folder

FILE = ".mmmeta-inputs"


class Provenance:
    def __init__(self, out: Folder, names: Mapping[Path, Path], prelabels: str | None) -> None:
        self.out = out
        self.prelabels = prelabels
        self.digests = {}
        for path, name in names.items():
            with suppress(OSError):  # it is reported as it is read
                self.digests[name.as_posix()] = digest(path)
        self.earlier: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self.earlier = json.loads((out.path / FILE).read_bytes())
        self.done: dict[str, str] = {}

    def require_same_inputs(self, summary: str, classes: Sequence[str]) -> None:
        """Refuse a command that would not do again all that `summary`, a file for all inputs, holds."""
        if not (self.out.path / summary).exists():
            return
        inputs = self.earlier.get("inputs")
        lost = [name for name, content in (inputs or {}).items() if self.digests.get(name) != content]
        has_other_classes = self.earlier.get("prelabels") and self.earlier.get("classes") != list(classes)
        if has_other_classes and (not self.out.overwrite or (lost and self.earlier["prelabels"] == "yolo")):
            raise UserError(
                f"{self.out.path} holds pre-labels with other classes: {first_few(self.earlier['classes'])}. "
                "Choose another --out."
            )
        if self.out.overwrite:
            return
        if lost or inputs is None:
            which = f"other inputs, such as {first_few(lost)}" if lost else "inputs that it has no record of"
            raise UserError(
                f"{self.out.path} holds the results of {which}, and they would be lost. Choose "
                "another --out, "
                "give the earlier inputs too, or add --overwrite."
            )
        self.done = dict(inputs)

    def add(self, name: Path) -> None:
        self.done[name.as_posix()] = self.digests.get(name.as_posix(), "")

    def save(self, classes: Sequence[str]) -> None:
        content = {"inputs": self.done, "prelabels": self.prelabels, "classes": list(classes)}
        self.out.write(FILE, json.dumps(content))
