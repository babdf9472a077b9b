import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mmdet import datasets, evaluation
from mmdet.datasets.api_wrappers import COCO
from mmengine.logging import MMLogger

from mmmeta.data.description import Split
from mmmeta.data.formats import coco as coco_json
from mmmeta.data.objects import list_objects, renumbered
from mmmeta.data.records import Coco
from mmmeta.hosts import coco_scores
from mmmeta.hosts.images import with_our_loader
from mmmeta.hosts.masks import LoadBoxedMasks
from mmmeta.hosts.packing import PackPlanes
from mmmeta.log import note
from mmmeta.patches import Patches
from mmmeta.saving import NamedFile


class _Annotations(COCO):
    def __init__(self, records: Coco, classes: Sequence[str]) -> None:
        super().__init__()
        self.dataset = renumbered(records, classes)
        self.createIndex()
        self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs


def _quicker(step: Any) -> Any:
    """The same step, where we have a quicker class for it."""
    name = str(step.get("type")).removeprefix("mmdet.") if isinstance(step, dict) else None
    if name == "PackDetInputs" or (name == "LoadAnnotations" and step.get("with_mask")):
        options = {key: value for key, value in step.items() if key not in ("type", "_scope_")}
        return (PackPlanes if name == "PackDetInputs" else LoadBoxedMasks)(**options)
    return step


class CocoDataset(datasets.CocoDataset):
    def __init__(
        self,
        pipeline: list[Any],
        part: Any = None,
        as_stored: bool = False,
        format: str | None = None,
        **options: Any,
    ) -> None:
        self.part, self.as_stored, self.format = part, as_stored, format
        steps = [_quicker(step) for step in pipeline]
        super().__init__(pipeline=with_our_loader(steps, as_stored, options.get("metainfo")), **options)

    def COCOAPI(self, path: str) -> _Annotations:
        """mmdet's name for its reader."""
        split = Split("", Path(self.data_prefix["img"]), Path(path), self.part, self.format)
        return _Annotations(list_objects(split), self.metainfo["classes"])


class CocoMetric(evaluation.CocoMetric):
    """Scores a model that detects nothing as 0, where mmdet reports nothing. Keeps each class's AP.

    `max_detections` is how many detections of one class in one image count. COCO counts 100.
    With `in_tiles`, the head has applied that cap to each tile, so all count.
    """

    _coco_api: Any
    cat_ids: list[int] | None
    metrics: list[str]
    classwise: bool
    has_said_cap = False

    def __init__(
        self,
        ann_file: str | None = None,
        images: str | None = None,
        part: Any = None,
        format: str | None = None,
        max_detections: int | None = None,
        in_tiles: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.in_tiles, caps = in_tiles, list(self.proposal_nums)
        self.cap = max_detections or (100 if 100 in caps else max(caps))  # without 100, mmdet's mAP is -1
        self.caps = (
            caps if self.cap == 100 and 100 in caps else [min(1, self.cap), min(10, self.cap), self.cap]
        )
        self.split = Split("", Path(images or ""), Path(ann_file), part, format) if ann_file else None
        if self.split:
            self.truth = list_objects(self.split) if images else coco_json.read(self.split, with_images=False)
        self.dumps: dict[str, NamedFile] = {}
        if self.split and (prefix := options.get("outfile_prefix")):
            self.outfile_prefix = None  # mmdet would write there in place, and with its own ids
            self.dumps = {
                task: NamedFile(Path(f"{prefix}.{task}.json"), _is_dump) for task in ("bbox", "segm")
            }
        self.per_class: dict[str, list[float]] = {}
        self.predictions: list[Any] = []  # of the last evaluation, for the report
        self.evaluations: dict[str, Any] = {}

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        if self._coco_api is None and self.split:  # the classes are not known until now
            self._coco_api = _Annotations(self.truth, self.dataset_meta["classes"])
            del self.truth
        for found in (sample["pred_instances"] for sample in data_samples):
            if isinstance(found.get("masks"), Patches):
                found["masks"] = found["masks"].run_length_codes()
        super().process(data_batch, data_samples)

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        tasks, classwise, classes = self.metrics, self.classwise, self.dataset_meta["classes"]
        self.predictions, self.evaluations = [prediction for _, prediction in results], {}
        if self.in_tiles:
            self.cap = max(self.cap, 101, *(len(item["scores"]) for item in self.predictions))
            self.caps = [1, 10, self.cap]
        if not self.format_only and not any(len(prediction["scores"]) for _, prediction in results):
            note("The model detected nothing, so every AP is 0.")
            items = self.metric_items or coco_scores.ITEMS
            self.per_class = {f"{task} AP": [0.0] * len(classes) for task in tasks}
            return {f"{task}_{item}": 0.0 for task in tasks if task in ("bbox", "segm") for item in items}
        self._say_if_capped(self.predictions)
        scores: dict[str, float] = {}
        quick = [task for task in tasks if self._suits_hotcoco(task, results[0][1])]
        for task in quick:
            scores |= self._score_quickly(task, self.predictions)
        # One at a time, since mmdet gives every task's class scores the same keys.
        for task in (task for task in tasks if task not in quick):
            self.metrics, self.classwise = [task], True
            scores |= super().compute_metrics(results)
            take = scores.__getitem__ if classwise else scores.pop
            if f"{classes[0]}_precision" in scores:
                self.per_class[f"{task} AP"] = [float(take(f"{name}_precision")) for name in classes]
        self.metrics, self.classwise = tasks, classwise
        if self.dumps:
            self._dump(self.predictions)
        return scores

    def _say_if_capped(self, predictions: list[Any]) -> None:
        if self._coco_api is None or self.has_said_cap or self.in_tiles:
            return
        objects = [len(self._coco_api.imgToAnns.get(item["img_id"], ())) for item in predictions]
        if crowded := sum(count > self.cap for count in objects):
            self.has_said_cap = True
            note(
                f"{crowded:,} images have more objects than the cap of {self.cap} detections, up to "
                f"{max(objects):,}, which lowers the score. --max-detections raises the cap."
            )

    def _suits_hotcoco(self, task: str, prediction: dict[str, Any]) -> bool:
        is_usual = len(self.caps) == 3 and self.caps == sorted(set(self.caps))
        return (
            (task == "bbox" or (task == "segm" and "masks" in prediction))
            and self.split is not None
            and not self.format_only
            and set(self.metric_items or ()) <= set(coco_scores.ITEMS)
            and (is_usual or self.cap != 100)
        )

    def _score_quickly(self, task: str, predictions: list[Any]) -> dict[str, float]:
        found = coco_scores.score(
            self._coco_api.dataset, predictions, task, self.iou_thrs, self.caps, self.cap
        )
        MMLogger.get_current_instance().info(f"COCO's scores for {task}:\n{found.table}")
        self.evaluations[task] = found.evaluation
        # NumPy's rounding, as in mmdet.
        self.per_class[f"{task} AP"] = by_class = np.round(found.by_class, 3).tolist()
        names = [f"{name}_precision" for name in self.dataset_meta["classes"]] if self.classwise else []
        items = self.metric_items or coco_scores.ITEMS
        overall = {f"{task}_{item}": float(np.round(found.overall[item], 3)) for item in items}
        return dict(zip(names, by_class, strict=False)) | overall

    def _dump(self, predictions: list[Any]) -> None:
        self.cat_ids = [category["own_id"] for category in self._coco_api.dataset["categories"]]
        with TemporaryDirectory() as folder:
            files = self.results2json(predictions, f"{folder}/results")
            for task in self.dumps.keys() & files.keys():
                self.dumps[task].save(Path(files[task]).read_bytes())
        self.cat_ids = None


def _is_dump(path: Path) -> bool:
    records = json.loads(path.read_bytes())
    return isinstance(records, list) and all("score" in record for record in records)
