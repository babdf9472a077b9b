"""mmdet's data preprocessor, without its waits for the device."""

from mmdet import models

from mmmeta.models.accelerated.preprocessing import FlipsChannels
from mmmeta.registry import FasterTwin


class DetDataPreprocessor(FasterTwin, FlipsChannels, models.DetDataPreprocessor):
    switch = "_channel_conversion"
