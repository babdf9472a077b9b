"""A model from RGB pixels to its final result, as a module that can be traced."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmmeta.tasks import DETECTION, Task
from mmmeta.tasks.task_exports import Axes
from mmmeta.weights.catalogue import IMAGENET

_SCORE_ERROR = 2e-3
_BOX_ERROR = 0.5
# Rounding can tip a threshold in NMS, and so swap a box for its neighbour.
_MATCHED_OBJECTS = 0.9
_TIED_SCORES = 1e-5


class Graph(nn.Module):
    """Returns `outputs`, and then the features, which only the self-check keeps."""

    outputs: Axes
    title: str  # for the list of what can be exported
    takes_batches = False
    folds_blocks = True
    detects = False

    @staticmethod
    def covers(model: Any) -> bool:
        """Say whether this graph is for the model. One that decodes in another way fails the self-check."""
        return False

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        """Say how `results` differ from the framework's prediction, and how many detections were compared."""
        return None, 0

    def framework_prediction(self, task: Task, image: Tensor) -> Any:
        shape = (image.shape[2], image.shape[3])
        sample = task.export.random_sample(shape)
        sample.set_metainfo({"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0)})
        return self.model.test_step({"inputs": [image[0].flip(0)], "data_samples": [sample]})[0]

    def __init__(self, model: Any, preprocessor: Any = None) -> None:
        super().__init__()
        self.model = model
        switches = ("_channel_conversion", "channel_conversion", "to_rgb")
        self.to_bgr = preprocessor is not None and not any(
            getattr(preprocessor, key, False) for key in switches
        )
        for name, identity in (("mean", 0.0), ("std", 1.0)):
            values = IMAGENET[name] if preprocessor is None else getattr(preprocessor, name, identity)
            self.register_buffer(name, torch.as_tensor(values).view(-1, 1, 1))

    def features(self, image: Tensor) -> Sequence[Tensor]:
        x = ((image.flip(1) if self.to_bgr else image) - self.get_buffer("mean")) / self.get_buffer("std")
        return getattr(self.model, "extract_feat", self.model)(x)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        features = self.features(image)
        results = self.finish(features, image)[: len(self.axes)]
        return *results, *(x.neg() for x in features)  # negated, to be values of their own

    @property
    def axes(self) -> Axes:
        """Return the outputs' names, with their dynamic axes."""
        return {
            name: axes | ({0: "batch"} if self.takes_batches else {}) for name, axes in self.outputs.items()
        }

    def of_image(self, results: Sequence[Tensor], index: int) -> Sequence[Tensor]:
        return [values[index : index + 1] for values in results]

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError


class Backbone(Graph):
    def __init__(self, backbone: Any, preprocessor: Any = None) -> None:
        super().__init__(backbone, preprocessor)
        self.outputs = {f"stride{n}": {2: f"height/{n}", 3: f"width/{n}"} for n in backbone.out_strides}

    def finish(self, features: Sequence[Tensor], image: Tensor) -> Sequence[Tensor]:
        return features


class Detector(Graph):
    outputs = DETECTION.export.onnx_outputs
    detects = True

    @property
    def axes(self) -> Axes:
        return self.outputs | ({"image_index": {0: "objects"}} if self.takes_batches else {})

    def of_image(self, results: Sequence[Tensor], index: int) -> Sequence[Tensor]:
        if self.takes_batches:
            return [values[results[-1] == index] for values in results[:-1]]
        return results

    def disagreement(self, results: Sequence[Tensor], image: Tensor) -> tuple[str | None, int]:
        wanted = self.framework_prediction(DETECTION, image).pred_instances
        return _compare_objects(results, wanted, blank=not image.any()), len(wanted)


def _compare_objects(results: Sequence[Tensor], wanted: Any, blank: bool) -> str | None:
    boxes, scores, labels, *masks = results
    counts = f"{len(scores)} and {len(wanted)} objects"
    if not len(scores) or not len(wanted):
        return counts if len(scores) + len(wanted) > 1 else None
    if blank:  # every anchor ties with its neighbours, so which box wins is open
        if abs(scores.max() - wanted.scores.max()) < 10 * _SCORE_ERROR:
            return None
        return "the best scores differ"
    same = (
        (wanted.labels[:, None] == labels)
        & ((wanted.scores[:, None] - scores).abs() < _SCORE_ERROR)
        & ((wanted.bboxes[:, None] - boxes).abs().amax(2) < _BOX_ERROR)
    )
    tied = ((wanted.scores[:, None] - wanted.scores).abs() < _TIED_SCORES * wanted.scores).sum(1) > 1
    matched = int((same.any(1) | tied).sum())
    if matched < int(_MATCHED_OBJECTS * max(len(scores), len(wanted))) or not matched:
        return f"{matched} of their {counts} match"
    if masks:
        for index in same.any(1).nonzero()[:, 0]:
            theirs = wanted.masks[index]
            if (masks[0][same[index].nonzero()[0, 0]] != theirs).sum() > 2 + 0.02 * theirs.sum():
                return "a mask differs"
    return None
