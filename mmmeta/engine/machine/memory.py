"""When a GPU's memory runs out, work on fewer images at once."""

import gc
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from mmmeta.utils.errors import OUT_OF_GPU_MEMORY
from mmmeta.utils.log import note
from mmmeta.utils.replacing import replaced

Batch = dict[str, Any]  # a list or a tensor for each key, with a row for each image
Step = Callable[[Batch], Sequence[Any]]


def is_out_of_gpu_memory(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(re.search(OUT_OF_GPU_MEMORY, str(error)))


def release_memory() -> None:
    """Call it outside the `except` block, whose traceback holds the failed step's tensors."""
    gc.collect()
    torch.cuda.empty_cache()


def images_in(batch: Any) -> int:
    """Count a batch's images. One of another form, as with several views, counts as one and is not split."""
    if not isinstance(batch, dict) or "inputs" not in batch:
        return 1
    if not all(isinstance(values, list | tuple | torch.Tensor) for values in batch.values()):
        return 1
    lengths = {len(values) for values in batch.values()}
    return lengths.pop() if len(lengths) == 1 else 1


def split_batch(batch: Batch, count: int) -> Iterator[Batch]:
    """Yield `count` parts of near-equal size, or one for each image if there are fewer."""
    size = images_in(batch)
    count = min(count, size)
    if count == 1:
        yield batch
        return
    for part in range(count):
        rows = slice(-(-size * part // count), -(-size * (part + 1) // count))
        yield {key: values[rows] for key, values in batch.items()}


class ShrinkingStep:
    """It takes the place of a model's `val_step` or `test_step`, and halves batches until they fit."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.most_images: int | None = None

    def __call__(self, batch: Batch) -> Any:
        size = images_in(batch)
        if self.most_images is not None and size > self.most_images:
            parts = split_batch(batch, -(-size // self.most_images))
            return [output for part in parts for output in self(part)]
        try:
            return self.step(batch)
        except RuntimeError as error:
            if size == 1 or not is_out_of_gpu_memory(error):
                raise
        release_memory()
        self.most_images = size // 2
        note(f"The GPU has no room for {size} images at once, so it now takes {self.most_images}.")
        return self(batch)


@contextmanager
def shrinking_steps(model: Any) -> Iterator[None]:
    """Have a built model's `val_step` and `test_step` shrink their batches while the context is open."""
    with (
        replaced(model, "val_step", ShrinkingStep(model.val_step)),
        replaced(model, "test_step", ShrinkingStep(model.test_step)),
    ):
        yield
