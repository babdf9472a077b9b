"""The hosts' preprocessors without their waits for the device."""

from typing import Any

# Each class's switch for turning BGR into RGB.
_SWITCHES = {"DetDataPreprocessor": "_channel_conversion", "SegDataPreProcessor": "channel_conversion"}


class Preprocess:
    """Stands in for `forward`, which swaps channels by a list of indices and so waits for every image."""

    def __init__(self, preprocessor: Any) -> None:
        self.preprocessor, self.switch = preprocessor, _SWITCHES[type(preprocessor).__name__]
        preprocessor._non_blocking = True

    @staticmethod
    def covers(preprocessor: Any) -> bool:
        kind = type(preprocessor)
        return kind.__name__ in _SWITCHES and kind.__module__.startswith(("mmdet.", "mmseg."))

    def __call__(self, data: dict[str, Any], training: bool = False) -> Any:
        host, images, swaps = self.preprocessor, data["inputs"], getattr(self.preprocessor, self.switch)
        if swaps and isinstance(images, list) and all(len(image) == 3 for image in images):
            data = {**data, "inputs": [image.to(host.device, non_blocking=True).flip(0) for image in images]}
            setattr(host, self.switch, False)
        try:
            return type(host).forward(host, data, training)
        finally:
            setattr(host, self.switch, swaps)
