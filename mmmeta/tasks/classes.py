"""One class for each image."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine.config import ConfigDict

from mmmeta.data.classes import describe_classes, list_examples
from mmmeta.data.decoding import Reading, read_image
from mmmeta.data.description import IMAGES, Classes, Description, Split
from mmmeta.hosts.nodes import kind
from mmmeta.models.variants import find_arch
from mmmeta.results import Classification
from mmmeta.tasks.task import Example, Shape, Task, spread


def _paths(dataset: ConfigDict) -> tuple[str, str] | None:
    prefix = dataset.get("data_prefix") or {}
    folder = prefix if isinstance(prefix, str) else prefix.get("img_path", "")
    return None if dataset.get("ann_file") else (folder, folder)


def _examples(split: Split, found: Description, count: int) -> Iterator[Example]:
    for path, name in spread(list_examples(split), count):
        pixels = read_image(path, Reading(range=found.reading.range))
        yield path, pixels, Classification(np.array(found.classes) == name, found.classes)


def _fit_head(model: ConfigDict, name: str) -> list[str]:
    arch = find_arch(name)
    model.backbone.out_norm = False
    model.neck = {"type": "mmmeta.ClassifierNeck", "arch": name}
    model.head.in_channels = arch.widths[-1] * (4 if arch.head == "mlp" else 1)
    return [f"head in_channels {model.head.in_channels}"]


def _random_sample(shape: Shape) -> Any:
    from mmpretrain.structures import DataSample

    return DataSample().set_gt_label(0)


def _fit_metric(metric: ConfigDict, split: Split | None, found: Description) -> None:
    if kind(metric) == "Accuracy" and isinstance(metric.get("topk"), tuple | list):
        metric.topk = tuple(k for k in metric.topk if k <= len(found.classes))


def _prediction_in(sample: Any, classes: Classes, score_threshold: float) -> Classification | None:
    scores = sample.get("pred_score")
    return None if scores is None else Classification(scores.float().numpy(force=True), classes)


def _truth_in(sample: Any, classes: Classes) -> Classification | None:
    label = sample.get("gt_label")
    return None if label is None else Classification(np.arange(len(classes)) == int(label[0]), classes)


def _put_prediction(sample: Any, result: Classification) -> None:
    sample.set_pred_score(result.scores).set_pred_label(int(result.scores.argmax()))


CLASSES = Task(
    name="classes",
    base_config="cls_poolformer_s12",
    serves=lambda cfg: kind(cfg.model).endswith("Classifier"),
    labels=IMAGES,
    example_config="cls_poolformer_s12",
    datasets=("ClassFolderDataset", "CustomDataset"),
    paths=_paths,
    point_at=lambda dataset, images, labels: dataset.update(data_prefix=images),
    describe=lambda request: describe_classes(request.splits, tuple(request.trained.get("classes", ()))),
    examples=_examples,
    one_size=True,
    rgb_key="to_rgb",
    fit_head=_fit_head,
    usual_shape=lambda size: (size or 224, size or 224),
    random_sample=_random_sample,
    fit_metric=_fit_metric,
    headline="top1",
    main_score="accuracy/top1",
    put_prediction=_put_prediction,
    counted="images",
    prediction_in=_prediction_in,
    truth_in=_truth_in,
    records=lambda result, _: result._records(),
    onnx_outputs={"scores": {}},
)
