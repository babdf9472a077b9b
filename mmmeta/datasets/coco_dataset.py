"""mmdet's COCO data set, on any of our formats of objects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet import datasets
from mmdet.datasets.api_wrappers import COCO

from mmmeta.datasets.formats.records import Coco
from mmmeta.datasets.info import Split
from mmmeta.datasets.object_labels import list_objects, renumbered
from mmmeta.datasets.sources import with_sources
from mmmeta.datasets.transforms.image_loading import with_our_loader
from mmmeta.datasets.transforms.mask_loading import LoadBoxedMasks
from mmmeta.datasets.transforms.packing import PackPlanes
from mmmeta.datasets.transforms.source_images import let_windows_draw


class Annotations(COCO):
    def __init__(self, records: Coco, classes: Sequence[str]) -> None:
        super().__init__()
        self.dataset = renumbered(records, classes)
        self.createIndex()
        self.img_ann_map = self.imgToAnns
        self.cat_img_map = self.catToImgs


def _with_quicker_class(step: Any) -> Any:
    """Return the same step of a pipeline, built from our quicker class where there is one."""
    if not isinstance(step, dict):
        return step
    name = str(step.get("type")).removeprefix("mmdet.")
    options = {key: value for key, value in step.items() if key not in ("type", "_scope_")}
    if name == "PackDetInputs":
        return PackPlanes(**options)
    if name == "LoadAnnotations" and step.get("with_mask"):
        return LoadBoxedMasks(**options)
    return step


class CocoDataset(datasets.CocoDataset):
    def __init__(
        self,
        pipeline: list[Any],
        part: Any = None,
        as_stored: bool = False,
        format: str | None = None,
        origin: int | None = None,
        sources: Any = None,
        **options: Any,
    ) -> None:
        self.part = part
        self.as_stored = as_stored
        self.format = format
        self.origin = origin
        self.sources = sources
        steps = [_with_quicker_class(step) for step in pipeline]
        super().__init__(pipeline=with_our_loader(steps, as_stored, options.get("metainfo")), **options)
        let_windows_draw(self)

    def COCOAPI(self, path: str) -> Annotations:
        """Read the annotations. mmdet calls this by its reader's name."""
        split = Split(
            "", Path(self.data_prefix["img"]), Path(path), self.part, self.format, origin=self.origin
        )
        return Annotations(list_objects(with_sources(split, self.sources)), self.metainfo["classes"])
