"""mmpretrain's data set, on class folders."""

from pathlib import Path
from typing import Any

from mmpretrain.datasets import BaseDataset

from mmmeta.datasets.class_labels import list_examples
from mmmeta.datasets.info import Split
from mmmeta.datasets.sources import with_sources
from mmmeta.datasets.transforms.image_loading import with_our_loader


class ClassFolderDataset(BaseDataset):
    def __init__(
        self,
        pipeline: list[Any],
        part: Any = None,
        format: str | None = None,
        sources: Any = None,
        **options: Any,
    ) -> None:
        self.part = part
        self.format = format
        self.sources = sources
        super().__init__(
            ann_file="", pipeline=with_our_loader(pipeline, False, options.get("metainfo")), **options
        )

    def load_data_list(self) -> list[dict[str, Any]]:
        folder = Path(self.img_prefix)
        labels = {name: label for label, name in enumerate(self.CLASSES)}
        split = with_sources(Split("", folder, folder, self.part, self.format), self.sources)
        examples = [example for member in split.members for example in list_examples(member)]
        return [{"img_path": str(path), "gt_label": labels[name]} for path, name in examples]
