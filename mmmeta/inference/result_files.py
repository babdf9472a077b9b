"""What `predict` writes: pictures, records, counts and perhaps a data set."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmmeta.errors import UserError
from mmmeta.inference import prelabels, video
from mmmeta.inference.growing import Growing
from mmmeta.inference.predictor import Predictor
from mmmeta.inference.released_output import CLASS_LIST, COUNTS, RECORDS
from mmmeta.report.files import csv_text
from mmmeta.saving import Folder
from mmmeta.tasks.task import Task


@dataclass(frozen=True)
class Wanted:
    draws: bool = True
    format: str | None = None

    def pictures(self, task: Task, name: Path) -> list[Path]:
        """A label map is a result, and is written in any case."""
        place = Path("drawn", name) if self.format else name  # or they would pass for the data set's images
        if video.is_video(name):
            return [place.with_suffix(".mp4")] * self.draws
        return task.picture_names(place)[: None if self.draws else -1]

    def claim(self, out: Folder, task: Task, names: dict[Path, Path]) -> None:
        if self.format and task.counted != "objects":
            place = RECORDS if task.records else "its label maps"
            raise UserError(f"--format is for detectors. This model's results are in {place}.")
        pictures = [picture for name in names.values() for picture in self.pictures(task, name)]
        copies = (prelabels.copy_name(path, name) for path, name in names.items() if not video.is_video(path))
        of_the_set = prelabels.FORMATS[self.format].names(copies) if self.format else []
        out.claim([*pictures, *of_the_set, COUNTS, RECORDS if task.records else CLASS_LIST])


@dataclass(frozen=True)
class Origin:
    """An image, or a frame of a video."""

    path: Path
    name: Path  # under the output folder
    number: int  # the input's, from 1
    frame: video.Frame | None = None


class Writer(ExitStack):
    """Whatever ends the run, leaving the context saves all that has been added."""

    def __init__(self, out: Folder, predictor: Predictor, wanted: Wanted, has_videos: bool) -> None:
        super().__init__()
        self.out, self.predictor, self.task, self.wanted = out, predictor, predictor._task, wanted
        self.totals, self.has_videos = Counter[str](), has_videos
        heading = csv_text([["file", *["frame"] * has_videos, *predictor.classes]])
        self.counts = Growing(out, COUNTS, [heading, ""])
        self.records = Growing(out, RECORDS, ["[\n", "\n]\n"], ",\n") if self.task.records else None
        if self.records is None:
            out.write(CLASS_LIST, prelabels.class_list(predictor.classes))
        form = prelabels.FORMATS.get(wanted.format or "")
        self.data_set = form(out, predictor.classes, predictor.category_ids) if form else None
        self.growing = [
            self.counts,
            *filter(None, [self.records]),
            *(self.data_set.growing if self.data_set else ()),
        ]
        self.film = ExitStack()
        self.encoder: video.Encoder | None = None
        for file in self.growing:
            self.callback(file.close)
        self.callback(self.end_video)

    def add(self, origin: Origin, pixels: np.ndarray, result: Any) -> None:
        """`pixels` are RGB."""
        targets, frame = self.wanted.pictures(self.task, origin.name), origin.frame
        if frame is None:
            for target, picture in zip(targets, self.task.pictures(result, pixels), strict=False):
                self.out.write(target, picture)
        elif targets:
            self._film(targets[0]).add(np.asarray(result.draw(pixels)), frame)
        if self.data_set:
            copy = prelabels.copy_name(origin.path, origin.name)
            copy = f"{Path(copy).stem}.frame{frame.number:06}.jpg" if frame else copy
            self.data_set.add(copy, None if frame else origin.path, pixels, result)
        source = {"image_id": origin.number, "file_name": origin.name.as_posix(), "path": str(origin.path)}
        source |= {"frame": frame.number} if frame else {}
        if self.records and self.task.records:
            for record in self.task.records(result, self.predictor.category_ids):
                self.records.add(json.dumps(source | record))
        self.totals.update(counts := result.counts())
        row = [source["file_name"], *[source.get("frame", "")] * self.has_videos]
        self.counts.add(csv_text([[*row, *(counts.get(name, 0) for name in self.predictor.classes)]]))
        for file in self.growing:
            file.save_if_due()

    def end_video(self) -> None:
        self.encoder = None
        self.film.close()

    def _film(self, target: Path) -> video.Encoder:
        if self.encoder is None:
            partial = self.film.enter_context(self.out.writing(target))
            self.encoder = self.film.enter_context(video.encoding(partial))
        return self.encoder
