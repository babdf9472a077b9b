"""Smaller numbers for an ONNX model's layers. Its input, outputs and decoding of boxes stay float32."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np


def in_half(model: Any) -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # The tracer names a node after the modules that it ran in. Decoding is in none.
    outside = [node.name for node in model.graph.node if node.name.count("/") < 2]
    converted = convert_float_to_float16(model, keep_io_types=True, node_block_list=outside)
    OnnxModel.graph_topological_sort(converted.graph)
    return converted


def in_int8(model: Any, inputs: Iterable[np.ndarray], symmetric: bool) -> Any:
    """Quantise the convolutions. The first, the last and the depthwise ones lose too much, and stay.

    TensorRT takes neither a zero point nor a quantised bias, so it needs `symmetric`. A CPU loses by that.
    """
    import onnx
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        remaining = iter(inputs)

        def get_next(self) -> Any:
            return next(({"image": image} for image in self.remaining), None)

    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    leading_on = _feeding(model, convolutions)
    chosen = []
    for node in convolutions[1:]:
        is_grouped = any(item.name == "group" and item.i != 1 for item in node.attribute)
        if node.output[0] in leading_on and not is_grouped:
            chosen.append(node.name)
    with TemporaryDirectory() as folder, _quietly():
        path = Path(folder, "model.onnx")
        quantization.quantize_static(
            _with_own_weights(model),
            path,
            Samples(),
            nodes_to_quantize=chosen,
            op_types_to_quantize=["Conv"],
            per_channel=True,
            reduce_range=True,  # with 8 bits, products overflow on CPUs that lack VNNI
            activation_type=quantization.QuantType.QInt8 if symmetric else quantization.QuantType.QUInt8,
            extra_options={"ActivationSymmetric": symmetric, "QuantizeBias": not symmetric},
        )
        return onnx.load(path)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the quantiser, which would give the root logger a handler to advise its own users."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _feeding(model: Any, nodes: list[Any]) -> set[str]:
    """Return the tensors that these nodes depend on."""
    needed = {name for node in nodes for name in node.input}
    for node in reversed(model.graph.node):
        if needed & set(node.output) and node.op_type not in ("Shape", "NonZero", "TopK", "RoiAlign"):
            needed |= set(node.input)
        elif node.op_type == "RoiAlign":
            needed.add(node.input[0])
    return needed


def _with_own_weights(model: Any) -> Any:
    """Give each user its own weights. The tracer's Identity nodes hide equal ones from the quantiser."""
    weights = {item.name: item for item in model.graph.initializer}
    for node in [
        node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in weights
    ]:
        model.graph.initializer.append(weights[node.input[0]])
        model.graph.initializer[-1].name = node.output[0]
        model.graph.node.remove(node)
    return model
