"""What `predict` writes: pictures, records, counts and perhaps a data set."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.datasets.checks.prelabels import RECORDS, copy_stem
from mmmeta.inference import prelabels, provenance, video
from mmmeta.inference.predictor import Predictor
from mmmeta.inference.spool import Spool, write_json
from mmmeta.tasks import Task
from mmmeta.utils.errors import UserError
from mmmeta.utils.saving import Folder
from mmmeta.utils.spreadsheets import csv_text

CLASS_LIST = "classes.txt"
COUNTS = "counts.csv"

# The files that cover all images are saved again and again, so that a kill loses little.
_SHORTEST_PAUSE = 1.0  # seconds
_SHARE_OF_TIME = 0.03


@dataclass(frozen=True)
class Wanted:
    draws: bool = True
    format: str | None = None

    def pictures(self, task: Task, name: Path) -> list[Path]:
        """Return the pictures for an input. A label map is a result, and is written in any case."""
        if self.format:
            name = Path("drawn", name)  # or they would pass for the data set's images
        names = [name.with_suffix(".mp4")] if video.is_video(name) else task.results.picture_names(name)
        return names if self.draws else names[:-1]

    def claim(self, out: Folder, task: Task, names: dict[Path, Path]) -> None:
        if self.format and not task.results.has_prelabels:
            where = RECORDS if task.results.has_records else "its label maps"
            raise UserError(f"--format is for detectors. This model's results are in {where}.")
        files: list[Any] = [picture for name in names.values() for picture in self.pictures(task, name)]
        if self.format:
            data_set = prelabels.FORMATS[self.format]
            copies = {path: prelabels.copy_name(path, name) for path, name in names.items()}
            of_images = [copy for path, copy in copies.items() if not video.is_video(path)]
            of_videos = [copy for path, copy in copies.items() if video.is_video(path)]
            files += data_set.names([*of_images, *data_set.frames_there(out, of_videos)])
        out.claim([*files, provenance.FILE, COUNTS, RECORDS if task.results.has_records else CLASS_LIST])


@dataclass(frozen=True)
class Origin:
    """An image, or a frame of a video."""

    path: Path
    name: Path  # under the output folder
    number: int  # the input's, from 1
    frame: video.Frame | None = None


class Writer(ExitStack):
    """Whatever ends the run, leaving the context saves all that has been added."""

    def __init__(self, out: Folder, predictor: Predictor, wanted: Wanted, names: dict[Path, Path]) -> None:
        super().__init__()
        self.provenance = provenance.Provenance(out, names, wanted.format)
        self.provenance.require_same_inputs(COUNTS, predictor.classes)
        self.has_results = False
        self.out = out
        self.predictor = predictor
        self.task = predictor.task
        self.wanted = wanted
        self.has_videos = any(map(video.is_video, names))
        self.totals = Counter[str]()
        self.next_saving = 0.0
        self.records = Spool()
        self.count_rows = Spool()
        self.callback(self.records.close)
        self.callback(self.count_rows.close)
        self._add_count_row("file", "frame", list(predictor.classes))
        self.data_set = None
        if wanted.format:
            self.data_set = prelabels.FORMATS[wanted.format](out, predictor.classes, predictor.category_ids)
            self.callback(self.data_set.close)
        self.open_video = ExitStack()
        self.encoder: video.Encoder | None = None
        self.callback(self._save)
        self.callback(self.end_video)

    def add(self, origin: Origin, pixels: np.ndarray, result: Any) -> None:
        """Add the result for an image of RGB `pixels`."""
        frame = origin.frame
        self.provenance.add(origin.name)
        self._add_pictures(origin, pixels, result)
        if self.data_set:
            copy = prelabels.copy_name(origin.path, origin.name)
            if frame:
                copy = copy_stem(origin.name, frame.number) + ".jpg"
            self.data_set.add(copy, None if frame else origin.path, pixels, result)
        if self.task.results.has_records:
            source = {
                "image_id": origin.number,
                "file_name": origin.name.as_posix(),
                "path": str(origin.path),
            }
            if frame:
                source["frame"] = frame.number
            for record in self.task.results.records(result, self.predictor.category_ids):
                self.records.append(source | record)
        counts = result.counts()
        self.totals.update(counts)
        by_class = [counts.get(name, 0) for name in self.predictor.classes]
        self._add_count_row(origin.name.as_posix(), frame.number if frame else "", by_class)
        self.has_results = True
        if time.monotonic() >= self.next_saving:
            self._save()

    def end_video(self) -> None:
        self.encoder = None
        self.open_video.close()

    def _add_pictures(self, origin: Origin, pixels: np.ndarray, result: Any) -> None:
        targets = self.wanted.pictures(self.task, origin.name)
        if origin.frame is None:
            for target, picture in zip(targets, self.task.results.pictures(result, pixels), strict=False):
                self.out.write(target, picture)
        elif targets:
            if self.encoder is None:
                partial = self.open_video.enter_context(self.out.writing(targets[0]))
                self.encoder = self.open_video.enter_context(video.encoding(partial))
            self.encoder.add(np.asarray(result.draw(pixels)), origin.frame)

    def _add_count_row(self, file: str, frame: int | str, by_class: list[Any]) -> None:
        row = [file, frame, *by_class] if self.has_videos else [file, *by_class]
        self.count_rows.append(csv_text([row]))

    def _save(self) -> None:
        if not self.has_results:  # every input failed, and what the folder holds stays
            return
        start = time.monotonic()
        self.provenance.save(self.predictor.classes)
        with self.out.writing(COUNTS) as partial, partial.open("wb") as file:
            file.writelines(row.encode(errors="surrogateescape") for row in self.count_rows)
        if self.task.results.has_records:
            write_json(self.out, RECORDS, self.records.as_json())
        else:
            self.out.write(CLASS_LIST, prelabels.class_list(self.predictor.classes))
        if self.data_set:
            self.data_set.save()
        end = time.monotonic()
        self.next_saving = end + max(_SHORTEST_PAUSE, (end - start) / _SHARE_OF_TIME)
