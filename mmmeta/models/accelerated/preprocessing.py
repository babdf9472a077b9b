"""What our data preprocessors for mmdet and mmseg share."""

from typing import Any

from torch import Tensor


class FlipsChannels:
    """The stock preprocessors swap channels by a list of indices, which waits for a GPU once an image."""

    switch: str  # the parent's attribute that says whether to turn BGR into RGB
    device: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._non_blocking = True

    def forward(self, data: dict[str, Any], training: bool = False) -> Any:
        images = data["inputs"]
        swaps_channels = getattr(self, self.switch)
        if swaps_channels and isinstance(images, list) and all(len(image) == 3 for image in images):
            data = {**data, "inputs": [self._flipped(image) for image in images]}
            setattr(self, self.switch, False)
        try:
            return super().forward(data, training)  # type: ignore[misc]
        finally:
            setattr(self, self.switch, swaps_channels)

    def _flipped(self, image: Tensor) -> Tensor:
        return image.to(self.device, non_blocking=True).flip(0)
