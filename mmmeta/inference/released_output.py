"""Know the output of `predict` in a release that kept no record, so that the command can be repeated."""

import csv
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from mmmeta.data.decoding import read_image
from mmmeta.data.images import opened
from mmmeta.drawing import palette
from mmmeta.errors import UserError
from mmmeta.saving import Folder
from mmmeta.tasks.objects import BOXES
from mmmeta.tasks.pixels import OVERLAY

RECORDS, CLASS_LIST, COUNTS = "predictions.json", "classes.txt", "counts.csv"

_DECODER_ERROR = 0.1  # grey levels, on average


def adopt_released_output(out: Folder, names: Mapping[Path, Path]) -> None:
    """`names` has each input's name under `out`."""
    was_known = any(map(out.has_written, (RECORDS, CLASS_LIST)))
    if not out.has_written(CLASS_LIST) and (out.path / CLASS_LIST).is_file():
        for overlay in out.path.rglob(f"*{OVERLAY}.jpg"):
            if _is_label_map(labels := overlay.with_name(f"{overlay.stem.removesuffix(OVERLAY)}.png")):
                out.adopt([overlay.relative_to(out.path), labels.relative_to(out.path)])
                out.adopt([] if out.has_written(CLASS_LIST) else [CLASS_LIST])
    if not out.has_written(RECORDS) and (listed := _pictures_in_records(out.path / RECORDS)) is not None:
        out.adopt([RECORDS, *listed])
        for source, name in names.items():  # an image with no detection has no record, and nothing drawn
            if (picture := BOXES.picture_names(name)[0]) not in listed and _is_copy(
                out.path / picture, source
            ):
                out.adopt([picture])
    if (
        not was_known
        and any(map(out.has_written, (RECORDS, CLASS_LIST)))
        and _is_our_table(out.path / COUNTS, names)
    ):
        out.adopt([COUNTS])


def _is_our_table(path: Path, names: Mapping[Path, Path]) -> bool:
    with suppress(OSError, ValueError, IndexError, csv.Error):
        first, *files = (row[0] for row in csv.reader(path.read_text(encoding="utf-8").splitlines()))
        return first == "file" and set(files) <= {name.as_posix() for name in names.values()}
    return False


def _is_label_map(path: Path) -> bool:
    with suppress(UserError), opened(path) as image:
        return image.getpalette() == palette().flatten().tolist()
    return False


def _pictures_in_records(path: Path) -> set[Path] | None:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        records = json.loads(text := path.read_bytes())
        is_ours = all({"file_name", "path", "class_name"} <= record.keys() for record in records)
        if is_ours and text.splitlines()[0] == b"[" and text.splitlines()[-1] == b"]":
            return {BOXES.picture_names(Path(record["file_name"]))[0] for record in records}
    return None


def _is_copy(picture: Path, source: Path) -> bool:
    with suppress(UserError):
        found, again = read_image(picture), io.BytesIO()
        kind = Image.registered_extensions()[picture.suffix.lower()]
        Image.fromarray(read_image(source)[..., ::-1]).save(again, kind, quality=92)
        wanted = np.asarray(Image.open(again), np.int16)[..., ::-1]
        return found.shape == wanted.shape and np.abs(found - wanted).mean() < _DECODER_ERROR
    return False
