"""Evaluate several images in one pass where each is padded just as it would be alone, so scores stay."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmengine.device import get_device
from mmengine.runner import TestLoop, ValLoop
from mmengine.runner.amp import autocast

from mmmeta.data.images import header

LARGEST_BATCH = 8

# The pixels of one batch. A segmentor holds a map for each class, and a CPU gains only on tiny images.
_GPU_PIXELS = {
    **dict.fromkeys(("RetinaNet", "RTMDet", "FasterRCNN", "MaskRCNN"), 2**23),
    "EncoderDecoder": 2**21,
}
_CPU_PIXELS = 2**18


def is_covered(model: Any) -> bool:
    """Other models may treat a batch in another way than its images alone."""
    parts = (model, model.data_preprocessor)
    return type(model).__name__ in _GPU_PIXELS and all(
        type(p).__module__.startswith(("mmdet.", "mmseg.")) for p in parts
    )


def images_at_once(model: Any, pixels: int) -> int:
    """How many images, of one shape and of so many pixels each, go into one pass."""
    if not (
        is_covered(model)
        or type(model).__name__ == "ImageClassifier"
        or getattr(model, "takes_batches", False)
    ):
        return 1
    on_gpu = model.data_preprocessor.device.type == "cuda"
    most = _GPU_PIXELS.get(type(model).__name__, 2**23) if on_gpu else _CPU_PIXELS
    return min(max(most // pixels, 1), LARGEST_BATCH)


class ByShapeSampler(DefaultSampler):
    """Images of like proportions follow one another. They are dealt to processes as by its parent."""

    @cached_property
    def order(self) -> list[int]:
        def proportions(index: int) -> tuple[float, int]:
            info = self.dataset.get_data_info(index)  # type: ignore[attr-defined]
            width, height = (
                (info["width"], info["height"]) if "width" in info else header(info["img_path"]).size
            )
            return width / height, width

        return sorted(range(len(self.dataset)), key=proportions)

    def __iter__(self) -> Iterator[int]:
        return (self.order[place] for place in super().__iter__())


class _Batched:
    """The loader, the hooks and the metrics still see one image at a time, in the sampler's order."""

    mode: str
    runner: Any
    dataloader: Any
    evaluator: Any
    fp16: bool

    def __init__(self, model: Any, largest: int, **options: Any) -> None:
        super().__init__(**options)
        self.largest, self.multiple = largest, getattr(model.data_preprocessor, "pad_size_divisor", 1)
        self.most_pixels = _GPU_PIXELS[type(model).__name__] if get_device() == "cuda" else _CPU_PIXELS
        self.waiting: list[tuple[int, dict[str, list[Any]]]] = []

    def run_iter(self, index: int, single: dict[str, list[Any]]) -> None:
        singles = [*(item for _, item in self.waiting), single]
        if self._padded(singles[0]) != self._padded(single) or sum(map(_pixels, singles)) > self.most_pixels:
            self._run_waiting()
        self.waiting.append((index, single))
        if len(self.waiting) >= self.largest or index + 1 == len(self.dataloader):
            self._run_waiting()

    def _padded(self, single: dict[str, list[Any]]) -> list[int]:
        return [-(-side // self.multiple) for side in single["inputs"][0].shape[1:]]

    @torch.no_grad()
    def _run_waiting(self) -> None:
        waiting, self.waiting = self.waiting, []
        if not waiting:
            return
        for index, single in waiting:
            self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=index, data_batch=single)
        batch = {key: [single[key][0] for _, single in waiting] for key in waiting[0][1]}
        with autocast(enabled=self.fp16):
            outputs = getattr(self.runner.model, f"{self.mode}_step")(batch)
        for (index, single), output in zip(waiting, outputs, strict=True):
            self.evaluator.process(data_samples=[output], data_batch=single)
            self.runner.call_hook(
                f"after_{self.mode}_iter", batch_idx=index, data_batch=single, outputs=[output]
            )


def _pixels(single: dict[str, list[Any]]) -> int:
    """Masks and label maps come at the image's own size."""
    height, width = single["data_samples"][0].get("ori_shape", (0, 0))[:2]
    return max(single["inputs"][0][0].numel(), height * width)


class BatchedValLoop(_Batched, ValLoop):  # type: ignore[misc]
    mode = "val"


class BatchedTestLoop(_Batched, TestLoop):  # type: ignore[misc]
    mode = "test"
