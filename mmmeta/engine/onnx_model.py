"""An exported file behind the frameworks' interface, so that it is tested and used as any other model is."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel

from mmmeta.tasks import Task
from mmmeta.utils.errors import UserError

_MULTIPLE = 32


def session_options() -> Any:
    """Give ONNX Runtime as many threads as torch, and have it log only errors."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    return options


class OnnxModel(BaseModel):
    inputs_seen: list[np.ndarray] | None = None  # a list collects them, for calibrating

    def __init__(
        self, path: Path, task: Task, max_detections: int | None = None, device: str = "cpu"
    ) -> None:
        import onnxruntime

        super().__init__()
        self.task = task
        self.max_detections = max_detections
        options = session_options()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # files are read beside it
        providers: list[Any] = ["CPUExecutionProvider"]
        if (
            torch.device(device).type == "cuda"
            and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        ):
            index = torch.device(device).index
            if index is None:  # each process of a job has made its own GPU the current one
                index = torch.cuda.current_device()
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": index}))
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
        self.stretches = rule.get("fill") == "stretch" and task.config.fill is not None
        self.data_preprocessor.pad_size_divisor = (
            1 if task.config.fill is None or self.stretches else _MULTIPLE
        )

    def forward(self, *arguments: Any, **options: Any) -> Any:
        raise UserError("an ONNX file only predicts. To train, start from the run or its safetensors file.")

    def test_step(self, data: Any) -> list[Any]:
        inputs = [self._prepared(image) for image in data["inputs"]]
        samples = data["data_samples"]
        count = len(inputs) if self.takes_batches else 1
        for start in range(0, len(inputs), count):
            batch = np.stack(inputs[start : start + count])
            values = self.session.run(None, {"image": batch})
            if self.inputs_seen is not None:
                self.inputs_seen += np.split(batch, len(batch))
            outputs = dict(zip(self.names, values, strict=True))
            for index, sample in enumerate(samples[start : start + count]):
                self.task.results.put_prediction(
                    sample, self.task.export.result_from_onnx(outputs, index, sample, self.max_detections)
                )
        return samples

    val_step = test_step

    def _prepared(self, image: torch.Tensor) -> np.ndarray:
        pixels = image.flip(0).float()
        if self.task.config.fill is None:
            return pixels.numpy()
        full = [side + -side % _MULTIPLE for side in pixels.shape[1:]]
        if self.stretches:
            return torch.nn.functional.interpolate(pixels[None], full, mode="bilinear")[0].numpy()
        canvas = np.full((3, *full), self.filling, np.float32)
        canvas[:, : pixels.shape[1], : pixels.shape[2]] = pixels.numpy()
        return canvas
