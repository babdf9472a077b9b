"""--format-only: the metrics collect the predictions, and score nothing."""

from mmengine.config import Config

from mmmeta.utils.errors import UserError
from mmmeta.utils.nodes import every_dataset, type_of, walk


def is_format_only(cfg: Config) -> bool:
    return any(metric.get("format_only") for metric in walk(cfg.get("test_evaluator")))


def set_format_only(cfg: Config) -> None:
    metrics = [item for item in walk(cfg.test_evaluator) if type_of(item) in ("CocoMetric", "IoUMetric")]
    if not metrics:
        raise UserError(
            "--format-only is for COCO's metric and for IoU. For other results, use `mmmeta predict`."
        )
    for metric in metrics:
        metric.update(type=f"mmmeta.{type_of(metric)}", format_only=True)
    for _, dataset in every_dataset(cfg, ("test",)):
        prefix = dataset.get("data_prefix") or {}
        if "img_path" in prefix and not prefix.get("seg_map_path"):  # a segmentor's images, with no labels
            dataset.pipeline = [step for step in dataset.pipeline if type_of(step) != "LoadAnnotations"]
