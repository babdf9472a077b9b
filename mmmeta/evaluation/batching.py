"""Put images into one batch only where each is padded just as it would be alone, so that results stay."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from mmmeta.registry import stock_class
from mmmeta.utils.errors import UserError
from mmmeta.utils.packages import package_of

LARGEST_BATCH = 8

# The pixels of one batch. A segmentor holds a map for each class, and a CPU gains only on tiny images.
_GPU_PIXELS = 2**23
_GPU_PIXELS_OF_A_SEGMENTOR = 2**21
_CPU_PIXELS = 2**18

# Other models may treat a batch in another way than its images alone.
_PADDING_MODELS = ("RetinaNet", "RTMDet", "MaskedRTMDet", "FasterRCNN", "MaskRCNN", "EncoderDecoder")

Packed = dict[str, Any]  # one image as a pipeline leaves it: `inputs` and `data_samples`
_Item = TypeVar("_Item")


def pads_each_image_alike(model: Any) -> bool:
    classes = (stock_class(model), stock_class(model.data_preprocessor))
    is_known = all(package_of(item) in ("mmdet", "mmseg", "mmmeta") for item in classes)
    return is_known and classes[0].__name__ in _PADDING_MODELS


def collate(images: Sequence[Packed]) -> dict[str, list[Any]]:
    return {key: [image[key] for image in images] for key in images[0]}


class ShapeBatcher:
    """It groups neighbours in a stream, and keeps their order."""

    def __init__(self, model: Any, largest: int = LARGEST_BATCH) -> None:
        name = type(model).__name__
        takes_batches = getattr(model, "takes_batches", name == "ImageClassifier")
        self.largest = largest if takes_batches or pads_each_image_alike(model) else 1
        self.multiple = getattr(model.data_preprocessor, "pad_size_divisor", 1)
        if model.data_preprocessor.device.type != "cuda":
            self.max_pixels = _CPU_PIXELS
        elif name == "EncoderDecoder":
            self.max_pixels = _GPU_PIXELS_OF_A_SEGMENTOR
        else:
            self.max_pixels = _GPU_PIXELS

    def batches(
        self, items: Iterable[_Item], image_of: Callable[[_Item], Any] = lambda item: item
    ) -> Iterator[list[_Item]]:
        """Yield each batch as soon as it is full. An item whose image is None joins the batch around it."""
        batch: list[_Item] = []
        images: list[Packed] = []
        try:
            for item in items:
                image = image_of(item)
                if image is not None and images and not self._has_room(images, image):
                    yield batch
                    batch = []
                    images = []
                batch.append(item)
                if image is not None:
                    images.append(image)
                if not images or not self._has_room(images, images[-1]):
                    yield batch
                    batch = []
                    images = []
        except UserError:
            if batch:  # those before a bad image still get their results
                yield batch
            raise
        if batch:
            yield batch

    def _has_room(self, images: Sequence[Packed], new: Packed) -> bool:
        if len(images) >= self.largest or self._padded_shape(images[0]) != self._padded_shape(new):
            return False
        return sum(map(_pixels, [*images, new])) <= self.max_pixels

    def _padded_shape(self, image: Packed) -> list[int]:
        return [math.ceil(side / self.multiple) for side in image["inputs"].shape[1:]]


def _pixels(image: Packed) -> int:
    """Count an image's pixels at its original size, at which masks and label maps come, if that is larger."""
    height, width = image["data_samples"].get("ori_shape", (0, 0))[:2]
    return max(image["inputs"][0].numel(), height * width)
