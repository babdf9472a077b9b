from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmseg import evaluation
from mmseg.datasets import BaseSegDataset, RandomCrop
from mmseg.models import losses

from mmmeta.data.description import Code, Split
from mmmeta.data.images import opened
from mmmeta.data.pixels import list_pairs, read_labels
from mmmeta.hosts.images import Sample, with_our_loader
from mmmeta.hosts.nodes import kind
from mmmeta.saving import NamedFile


@dataclass
class _LoadLabels:
    codes: Sequence[Code | None]

    def __call__(self, sample: Sample) -> Sample:
        sample["gt_seg_map"] = read_labels(
            sample.pop("outlines", None) or Path(sample["seg_map_path"]), self.codes
        )
        sample["seg_fields"].append("gt_seg_map")
        return sample


class LabelMapDataset(BaseSegDataset):
    def __init__(
        self,
        pipeline: list[Any],
        metainfo: dict[str, Any],
        part: Any = None,
        as_stored: bool = False,
        format: str | None = None,
        **options: Any,
    ) -> None:
        self.part, self.as_stored, self.format = part, as_stored, format
        steps = [
            _LoadLabels(metainfo["codes"]) if kind(step) == "LoadAnnotations" else step for step in pipeline
        ]
        super().__init__(pipeline=with_our_loader(steps, as_stored, metainfo), metainfo=metainfo, **options)

    def load_data_list(self) -> list[Sample]:
        folders = [Path(self.data_prefix[key]) for key in ("img_path", "seg_map_path")]
        return [
            {
                "img_path": str(image),
                **(
                    {"seg_map_path": str(labels)}
                    if isinstance(labels, Path)
                    else {"outlines": labels, "width": labels.size[0], "height": labels.size[1]}
                ),
                "reduce_zero_label": False,
                "seg_fields": [],
            }
            for image, labels in list_pairs(Split("", folders[0], folders[1], self.part, self.format))
        ]


class RandomLabelTile(RandomCrop):
    """A name of its own, so that it is not taken for the crop that --size sets."""


class IoUMetric(evaluation.IoUMetric):
    """Keeps each class's IoU."""

    output_dir: str | None

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        """mmseg would write its label maps in place, even over the data's own."""
        if (wanted := self.output_dir) is None:
            return super().process(data_batch, data_samples)
        inputs = [Path(item.get(key) or "") for item in data_samples for key in ("img_path", "seg_map_path")]
        with TemporaryDirectory() as self.output_dir:
            super().process(data_batch, data_samples)
            for path in Path(self.output_dir).iterdir():
                NamedFile(Path(wanted, path.name), _is_grey, inputs).save(path.read_bytes())
        self.output_dir = wanted

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if results:
            overlap, union = (torch.stack([areas[index] for areas in results]).sum(0) for index in (0, 1))
            self.per_class = {"IoU": (100 * overlap / union).tolist()}
        return super().compute_metrics(results)


def _is_grey(path: Path) -> bool:
    with opened(path) as image:
        return image.mode == "L"


class LovaszLoss(losses.LovaszLoss):
    """One loss for the batch. mmseg's is empty, and so averages to NaN, when every pixel is ignored."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__(reduction="none", loss_weight=loss_weight)

    def forward(self, *inputs: Any, **options: Any) -> torch.Tensor:
        return super().forward(*inputs, **options).sum()
