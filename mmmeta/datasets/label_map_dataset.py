"""mmseg's data set, on any of our formats of label maps or outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset, RandomCrop

from mmmeta.datasets.info import Code, Split
from mmmeta.datasets.pixel_labels import list_pairs, read_labels
from mmmeta.datasets.sources import with_sources
from mmmeta.datasets.transforms.image_loading import Sample, with_our_loader
from mmmeta.datasets.transforms.source_images import let_windows_draw
from mmmeta.utils.nodes import type_of


def _load_labels(sample: Sample) -> Sample:
    source = sample.pop("outlines", None) or Path(sample["seg_map_path"])
    sample["gt_seg_map"] = read_labels(source, sample.pop("codes"))
    sample["seg_fields"].append("gt_seg_map")
    return sample


def _with_our_labels(steps: Sequence[Any]) -> list[Any]:
    replaced = []
    for step in steps:
        if type_of(step) == "LoadAnnotations":
            step = _load_labels
        elif type_of(step) == "TestTimeAug":
            step = {**step, "transforms": list(map(_with_our_labels, step["transforms"]))}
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
        sources: Any = None,
        **options: Any,
    ) -> None:
        self.part = part
        self.as_stored = as_stored
        self.format = format
        self.origin = origin
        self.sources = sources
        self.codes = tuple(metainfo["codes"])
        steps = _with_our_labels(pipeline)
        super().__init__(pipeline=with_our_loader(steps, as_stored, metainfo), metainfo=metainfo, **options)
        let_windows_draw(self)

    def load_data_list(self) -> list[Sample]:
        image_folder = Path(self.data_prefix["img_path"])
        label_path = Path(self.data_prefix["seg_map_path"])
        split = Split("", image_folder, label_path, self.part, self.format, origin=self.origin)
        samples = []
        for member in with_sources(split, self.sources).members:
            samples += [_sample(*pair, member.codes or self.codes) for pair in list_pairs(member)]
        return samples


def _sample(image: Path, labels: Any, codes: Sequence[Code | None]) -> Sample:
    sample: Sample = {"img_path": str(image), "codes": codes, "reduce_zero_label": False, "seg_fields": []}
    if isinstance(labels, Path):
        sample["seg_map_path"] = str(labels)
    else:
        sample.update(outlines=labels, width=labels.size[0], height=labels.size[1])
    return sample


class RandomLabelTile(RandomCrop):
    """A name of its own, so that it is not taken for the crop that --size sets."""
