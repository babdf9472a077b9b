"""What a model is for: boxes, masks, pixels or classes. Code elsewhere asks the record."""

from mmengine.config import Config

from mmmeta.tasks.classes import CLASSES
from mmmeta.tasks.objects import BOXES, MASKS
from mmmeta.tasks.pixels import SEGMENTATION
from mmmeta.tasks.task import Task

TASKS = (SEGMENTATION, CLASSES, MASKS, BOXES)  # a config's is the first that serves it


def task_of(cfg: Config) -> Task:
    return next(task for task in TASKS if task.serves(cfg))
