"""mmseg's data set, on any of our formats of label maps or outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset, RandomCrop

from mmmeta.datasets.info import Code, Split
from mmmeta.datasets.pixel_labels import list_pairs, read_labels
from mmmeta.datasets.transforms.image_loading import Sample, with_our_loader
from mmmeta.utils.nodes import type_of


@dataclass
class _LoadLabels:
    codes: Sequence[Code | None]

    def __call__(self, sample: Sample) -> Sample:
        sample["gt_seg_map"] = read_labels(
            sample.pop("outlines", None) or Path(sample["seg_map_path"]), self.codes
        )
        sample["seg_fields"].append("gt_seg_map")
        return sample


def _with_our_labels(steps: Sequence[Any], codes: Sequence[Code | None]) -> list[Any]:
    replaced = []
    for step in steps:
        if type_of(step) == "LoadAnnotations":
            step = _LoadLabels(codes)
        elif type_of(step) == "TestTimeAug":
            step = {**step, "transforms": [_with_our_labels(stage, codes) for stage in step["transforms"]]}
        replaced.append(step)
    return replaced


class LabelMapDataset(BaseSegDataset):
    def __init__(
        self,
        pipeline: list[Any],
        metainfo: dict[str, Any],
        part: Any = None,
        as_stored: bool = False,
        format: str | None = None,
        origin: int | None = None,
        **options: Any,
    ) -> None:
        self.part = part
        self.as_stored = as_stored
        self.format = format
        self.origin = origin
        steps = _with_our_labels(pipeline, metainfo["codes"])
        super().__init__(pipeline=with_our_loader(steps, as_stored, metainfo), metainfo=metainfo, **options)

    def load_data_list(self) -> list[Sample]:
        image_folder = Path(self.data_prefix["img_path"])
        label_path = Path(self.data_prefix["seg_map_path"])
        samples = []
        for image, labels in list_pairs(
            Split("", image_folder, label_path, self.part, self.format, origin=self.origin)
        ):
            sample: Sample = {"img_path": str(image), "reduce_zero_label": False, "seg_fields": []}
            if isinstance(labels, Path):
                sample["seg_map_path"] = str(labels)
            else:
                sample.update(outlines=labels, width=labels.size[0], height=labels.size[1])
            samples.append(sample)
        return samples


class RandomLabelTile(RandomCrop):
    """A name of its own, so that it is not taken for the crop that --size sets."""
