"""What a model is for. A task has four parts, and other code asks the one that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config

from mmmeta.tasks import task_configs, task_data, task_exports, task_results
from mmmeta.utils.errors import UserError


@dataclass(frozen=True)
class Task:
    name: str  # also that of its config in configs/auto
    data: task_data.TaskData
    config: task_configs.TaskConfig
    results: task_results.TaskResults
    export: task_exports.TaskExport

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")


DETECTION = Task(
    "detection",
    task_data.DetectionData(),
    task_configs.DetectionConfig(),
    task_results.DetectionResults(),
    task_exports.DetectionExport(),
)
INSTANCE_SEGMENTATION = Task(
    "instance_segmentation",
    task_data.InstanceSegmentationData(),
    task_configs.InstanceSegmentationConfig(),
    task_results.InstanceSegmentationResults(),
    task_exports.InstanceSegmentationExport(),
)
SEMANTIC_SEGMENTATION = Task(
    "semantic_segmentation",
    task_data.SemanticSegmentationData(),
    task_configs.SemanticSegmentationConfig(),
    task_results.SemanticSegmentationResults(),
    task_exports.SemanticSegmentationExport(),
)
CLASSIFICATION = Task(
    "classification",
    task_data.ClassificationData(),
    task_configs.ClassificationConfig(),
    task_results.ClassificationResults(),
    task_exports.ClassificationExport(),
)

# The first that fits is taken, so the most general comes last.
TASKS: tuple[Task, ...] = (SEMANTIC_SEGMENTATION, CLASSIFICATION, INSTANCE_SEGMENTATION, DETECTION)


def task_of(cfg: Config) -> Task:
    return next(task for task in TASKS if task.config.serves(cfg))


def task_named(name: str) -> Task:
    """Return the task of a name as --task takes it."""
    return next(task for task in TASKS if task.name == name.replace("-", "_"))


def task_reading(labels: str) -> Task:
    """Return the most general task for this kind of labels."""
    return next(task for task in reversed(TASKS) if task.data.labels == labels)


def task_for_all(tasks: Mapping[Path, Task]) -> Task:
    """Return the one, among the sources' own tasks, that can learn from all of them."""
    kinds = {task.data.labels for task in tasks.values()}
    for task in reversed(TASKS):
        if task in tasks.values() and kinds <= {task.data.labels, *task.data.other_labels}:
            return task
    each = "; ".join(f"{source} is for {task.title}" for source, task in tasks.items())
    raise UserError(f"the sources must be for one task, but {each}.")
