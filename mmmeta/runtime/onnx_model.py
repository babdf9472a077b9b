"""An exported file behind the hosts' interface, so that it is tested and used as any other model is."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.model import BaseModel

from mmmeta.errors import UserError
from mmmeta.hosts.lean_outputs import strongest
from mmmeta.patches import Patch, Patches, cut_out
from mmmeta.results import Classification, Detections, Result, Segmentation
from mmmeta.tasks.task import Task

_MULTIPLE = 32


class OnnxModel(BaseModel):
    inputs_seen: list[np.ndarray] | None = None  # a list collects them, for calibrating

    def __init__(self, path: Path, task: Task, cap: int | None = None, device: str = "cpu") -> None:
        import onnxruntime

        super().__init__()
        self.task, self.cap = task, cap
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # files are read beside it
        providers: list[Any] = ["CPUExecutionProvider"]
        if (
            torch.device(device).type == "cuda"
            and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        ):
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": torch.device(device).index or 0}))
        try:  # from bytes, so that it can name no other file
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
        except Exception as error:  # the runtime's own types
            raise UserError(
                f"ONNX Runtime cannot load {path}: {' '.join(str(error).split())[:200]}"
            ) from error
        self.names = [output.name for output in self.session.get_outputs()]
        self.takes_batches = self.session.get_inputs()[0].shape[0] != 1
        rule = json.loads(self.session.get_modelmeta().custom_metadata_map["resize"])
        self.filling = np.array(rule.get("pad_rgb", 0), np.float32).reshape(-1, 1, 1)
        self.stretches = rule.get("fill") == "stretch" and not task.one_size
        self.data_preprocessor.pad_size_divisor = 1 if task.one_size or self.stretches else _MULTIPLE

    def forward(self, *arguments: Any, **options: Any) -> Any:
        raise UserError("an ONNX file only predicts. To train, start from the run or its safetensors file.")

    def test_step(self, data: Any) -> list[Any]:
        inputs, samples = [self._prepared(image) for image in data["inputs"]], data["data_samples"]
        count = len(inputs) if self.takes_batches else 1
        for start in range(0, len(inputs), count):
            values = self.session.run(None, {"image": (batch := np.stack(inputs[start : start + count]))})
            if self.inputs_seen is not None:
                self.inputs_seen += np.split(batch, len(batch))
            outputs = dict(zip(self.names, values, strict=True))
            for place, sample in enumerate(samples[start : start + count]):
                self.task.put_prediction(sample, self._result(outputs, place, sample))
        return samples

    val_step = test_step

    def _prepared(self, image: torch.Tensor) -> np.ndarray:
        pixels = image.flip(0).float()
        if self.task.one_size:
            return pixels.numpy()
        full = [side + -side % _MULTIPLE for side in pixels.shape[1:]]
        if self.stretches:
            return torch.nn.functional.interpolate(pixels[None], full, mode="bilinear")[0].numpy()
        canvas = np.full((3, *full), self.filling, np.float32)
        canvas[:, : pixels.shape[1], : pixels.shape[2]] = pixels.numpy()
        return canvas

    def _result(self, outputs: dict[str, np.ndarray], place: int, sample: Any) -> Result:
        shape = tuple(sample.get("ori_shape", ())[:2])
        if "labels" not in outputs:
            return Classification(outputs["scores"][place], ())
        if "boxes" not in outputs:
            labels = torch.from_numpy(outputs["labels"][place])
            shares = ((label, (labels == label).float()) for label in labels.unique().tolist())
            return Segmentation((labels if labels.shape == shape else strongest(shares, shape)).numpy(), ())
        own = np.flatnonzero(outputs.get("image_index", np.zeros(len(outputs["labels"]))) == place)[
            : self.cap
        ]
        scale = np.array(sample.scale_factor, np.float32)
        boxes = outputs["boxes"][own] / np.tile(scale, 2)
        boxes = np.minimum(boxes, np.array(shape[::-1] * 2, np.float32))
        masks = None
        if "masks" in outputs:
            masks = Patches(
                [_enlarged(outputs["masks"][row], scale, shape) for row in own], (shape[0], shape[1])
            )
        found = Detections(boxes, outputs["scores"][own], outputs["labels"][own], masks, ())
        return found[(boxes[:, :2] < shape[::-1]).all(1)]  # any other lies in the padding


def _enlarged(mask: np.ndarray, scale: np.ndarray, shape: Sequence[int]) -> Patch:
    patch = cut_out(mask)
    corner = np.array([patch.left, patch.top])
    start = np.floor(corner / scale).astype(int)
    size = np.minimum(np.ceil((corner + patch.pixels.shape[::-1]) / scale).astype(int), shape[::-1]) - start
    if size.min() <= 0:
        return Patch(0, 0, mask[:0, :0])
    sources = np.column_stack([np.diag(scale), (start + 0.5) * scale - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(
        mask.astype(np.uint8) * 255, sources, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return Patch(int(start[1]), int(start[0]), pixels > 127)
