"""mmseg's IoU metric, which also keeps each class's IoU and replaces none of the user's files."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmseg import evaluation

from mmmeta.utils.errors import UserError
from mmmeta.utils.saving import Folder


class IoUMetric(evaluation.IoUMetric):
    output_dir: str | None

    def __init__(self, overwrite: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.folder = Path(self.output_dir or "").resolve()
        # The record of written files stays outside: mmseg's tools take each file in there for a label map.
        self.out = Folder(self.folder.parent, overwrite=overwrite) if self.output_dir else None
        self.images_by_stem: dict[str, Path] = {}

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        if self.out is None:
            super().process(data_batch, data_samples)
            return
        for sample in data_samples:
            self.out.protect(Path(sample[key]) for key in ("img_path", "seg_map_path") if sample.get(key))
            self._require_own_name(Path(sample["img_path"]))
        # mmseg would write its label maps in place, even over the data's own.
        with TemporaryDirectory() as self.output_dir:
            super().process(data_batch, data_samples)
            for path in Path(self.output_dir).iterdir():
                self.out.write(Path(self.folder.name, path.name), path.read_bytes())

    def _require_own_name(self, image: Path) -> None:
        other = self.images_by_stem.setdefault(image.stem, image)
        if other != image:
            raise UserError(
                f"{other} and {image} would both give {image.stem}.png. `mmmeta predict` keeps folders apart."
            )

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if self.format_only:
            return {}
        if results:
            intersections = torch.stack([areas[0] for areas in results]).sum(0)
            unions = torch.stack([areas[1] for areas in results]).sum(0)
            self.per_class = {"IoU": (100 * intersections / unions).tolist()}
        return super().compute_metrics(results)
