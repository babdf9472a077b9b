"""`test --out` and `--show-dir`: all the predictions, as a file and as pictures."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from mmmeta.config.files import stored
from mmmeta.config.format_only import is_format_only
from mmmeta.datasets.info import DatasetInfo
from mmmeta.flags import Flags
from mmmeta.report.collector import Collector
from mmmeta.results import SCORE_THRESHOLD
from mmmeta.tasks import task_of
from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import type_of, walk
from mmmeta.utils.saving import Folder, NamedFile

_PICKLES = (".pkl", ".pickle")


def prediction_writers(cfg: Config, flags: Flags, data: DatasetInfo, collector: Collector) -> list[Hook]:
    """Return the hooks that the flags ask for, and give the config's evaluator what they need."""
    inputs = [Path(cfg.load_from), *(summary.split.labels for summary in data.members())]
    metrics = list(walk(cfg.test_evaluator))
    hooks: list[Hook] = []
    if flags.show_dir:
        hooks.append(PictureWriter(Folder(flags.show_dir.expanduser(), inputs, flags.overwrite), collector))
    if flags.out is None:
        if is_format_only(cfg) and not any(
            item.get("outfile_prefix") or item.get("output_dir") for item in metrics
        ):
            raise UserError("--format-only needs --out, to say where the predictions go.")
        return hooks
    out = flags.out.expanduser()
    if task_of(cfg).results.has_records:
        if out.suffix not in (".json", *_PICKLES):
            raise UserError(f"--out {out} must end in .json or .pkl.")
        if out.name in stored.REPORT_FILES and out.parent.resolve() == Path(cfg.work_dir).resolve():
            raise UserError(f"--out {out} is one of the work directory's own files. Choose another name.")
        writer = RecordWriter if out.suffix == ".json" else PickleWriter
        return [*hooks, writer(NamedFile(out, inputs, flags.overwrite), cfg, collector)]
    writing_metric = next((item for item in metrics if type_of(item) == "IoUMetric"), None)
    if writing_metric is None or out.suffix in (".json", *_PICKLES):
        raise UserError("for a segmentor, --out is a folder, in which IoUMetric writes the label maps.")
    writing_metric.update(type="mmmeta.IoUMetric", output_dir=str(out))
    return hooks


class RecordWriter(Hook):
    priority = "LOW"  # after the collector

    def __init__(self, file: NamedFile, cfg: Config, collector: Collector) -> None:
        self.file = file
        self.collector = collector
        types = {metric.get("type") for metric in walk(cfg.test_evaluator)}
        if collector.task.results.has_score_threshold and "mmmeta.CocoMetric" not in types:
            raise UserError("--out FILE.json needs data that COCO's metric scores. Use --out FILE.pkl.")

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        if not is_main_process():
            return
        analysis = self.collector.analysis
        records = analysis.records(runner.test_evaluator.metrics, with_masks=True) if analysis else None
        if records is None:
            raise UserError(f"these predictions have no JSON form for {self.file.file}. Use --out FILE.pkl.")
        self.file.save(json.dumps(records))


class PickleWriter(Hook):
    """The framework's own metric makes the file that its tools read, but writes it in place."""

    def __init__(self, file: NamedFile, cfg: Config, collector: Collector) -> None:
        self.file = file
        self.folder = TemporaryDirectory()
        self.dumped = Path(self.folder.name, "results.pkl")
        name = "DumpDetResults" if collector.task.results.has_score_threshold else "DumpResults"
        metrics = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
        cfg.test_evaluator = [*metrics, {"type": name, "out_file_path": str(self.dumped)}]

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        with self.folder:
            if is_main_process():
                self.file.save(self.dumped.read_bytes())


class PictureWriter(Hook):
    """Each picture has the truth on the left, if there is any, and the prediction on the right."""

    def __init__(self, out: Folder, collector: Collector) -> None:
        self.out = out
        self.collector = collector

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        images = [Path(dataset.get_data_info(index)["img_path"]).absolute() for index in range(len(dataset))]
        self.root = Path(os.path.commonpath([image.parent for image in images]))
        self.has_truth = not is_format_only(runner.cfg)
        self.threshold = stored.best_threshold(Path(runner.cfg.load_from)) or SCORE_THRESHOLD
        self.out.protect(images)
        self.out.claim(map(self._name_for, images))
        barrier()  # every process has looked before one of them writes

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[Any] | None = None
    ) -> None:
        task = self.collector.task
        for sample in outputs or ():
            image = Path(sample.img_path).absolute()
            pixels = self.collector.read(image, tuple(sample.ori_shape[1::-1]))
            truth = task.results.truth_in(sample, self.collector.classes) if self.has_truth else None
            prediction = task.results.prediction_in(sample, self.collector.classes, self.threshold)
            if prediction is None:
                raise UserError("--show-dir cannot draw what this model predicts.")
            halves = [] if truth is None else [truth.draw(pixels, with_scores=False)]
            self.out.write(self._name_for(image), _side_by_side([*halves, prediction.draw(pixels)]))

    def _name_for(self, image: Path) -> Path:
        """Return a picture's name, with the image's whole name in it: two may differ only in their suffix."""
        name = image.relative_to(self.root)
        return (
            name if name.suffix.lower() in (".jpg", ".jpeg", ".png") else name.with_name(f"{name.name}.jpg")
        )


def _side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    width, height = pictures[0].size
    whole = Image.new("RGB", (width * len(pictures), height))
    for index, picture in enumerate(pictures):
        whole.paste(picture, (index * width, 0))
    return whole
