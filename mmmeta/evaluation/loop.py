"""The one evaluation loop. Validation, tests, the scoring of an export and --minutes all run it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmengine.runner import TestLoop, ValLoop
from mmengine.runner.amp import autocast

from mmmeta.datasets.images.image_files import header
from mmmeta.evaluation.batching import Packed, ShapeBatcher, collate

Single = dict[str, Any]  # a loader's batch of one image
Step = Callable[[dict[str, Any]], list[Any]]


class Observer:
    """It hears of each image, in the loader's order, whatever batch the image went into."""

    def before_image(self, index: int, single: Single) -> None:
        pass

    def after_image(self, index: int, single: Single, output: Any) -> None:
        pass


@torch.no_grad()
def run_evaluation(
    singles: Iterable[Single], step: Step, batcher: ShapeBatcher, observer: Observer | None = None
) -> None:
    observer = observer or Observer()
    for batch in batcher.batches(enumerate(singles), lambda item: _unpacked(item[1])):
        for index, single in batch:
            observer.before_image(index, single)
        if len(batch) == 1:
            outputs = step(batch[0][1])
        else:
            outputs = step(collate([_unpacked(single) for _, single in batch]))
        for (index, single), output in zip(batch, outputs, strict=True):
            observer.after_image(index, single, output)


def _unpacked(single: Single) -> Packed:
    return {key: values[0] for key, values in single.items()}


class _BatchedLoop(Observer):
    """MMEngine's loop of the same mode, with the same calls of hooks."""

    mode: str
    runner: Any
    dataloader: Any
    evaluator: Any
    fp16: bool

    def __init__(self, model: Any, largest_batch: int, **options: Any) -> None:
        super().__init__(**options)
        self.model = model
        self.largest_batch = largest_batch

    def run(self) -> dict[str, Any]:
        self.runner.call_hook(f"before_{self.mode}")
        self.runner.call_hook(f"before_{self.mode}_epoch")
        self.runner.model.eval()
        run_evaluation(self.dataloader, self._step, ShapeBatcher(self.model, self.largest_batch), self)
        metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
        self.runner.call_hook(f"after_{self.mode}_epoch", metrics=metrics)
        self.runner.call_hook(f"after_{self.mode}")
        return metrics

    def _step(self, batch: dict[str, Any]) -> list[Any]:
        with autocast(enabled=self.fp16):
            return getattr(self.runner.model, f"{self.mode}_step")(batch)

    def before_image(self, index: int, single: Single) -> None:
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=index, data_batch=single)

    def after_image(self, index: int, single: Single, output: Any) -> None:
        self.evaluator.process(data_samples=[output], data_batch=single)
        self.runner.call_hook(f"after_{self.mode}_iter", batch_idx=index, data_batch=single, outputs=[output])


class BatchedValLoop(_BatchedLoop, ValLoop):  # type: ignore[misc]
    mode = "val"


class BatchedTestLoop(_BatchedLoop, TestLoop):  # type: ignore[misc]
    mode = "test"


class ByShapeSampler(DefaultSampler):
    """Images of like proportions follow one another. They are dealt to processes as by its parent."""

    @cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.dataset)), key=self._proportions)

    def __iter__(self) -> Iterator[int]:
        return (self.order[index] for index in super().__iter__())

    def _proportions(self, index: int) -> tuple[float, int]:
        info = self.dataset.get_data_info(index)  # type: ignore[attr-defined]
        if "width" in info:
            return info["width"] / info["height"], info["width"]
        width, height = header(info["img_path"]).size
        return width / height, width
