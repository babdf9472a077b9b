"""Compile kernels for a GPU that is not there: compile_ahead.py CAPABILITY DTYPE,... BACKBONE:LAST_STAGE...

A backbone may end in :OUTPUT_STRIDE.
Prints the most shared memory of each kernel, and how many binaries further image sizes added.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction, MockTensor

import mmmeta
from mmmeta.benchmark.counts import from_shapes
from mmmeta.ops import precision
from mmmeta.ops.focal import focal_loss
from mmmeta.ops.pixel_loss import pixel_loss

capability, dtypes, backbones = int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3:]
binaries, run = {}, JITFunction.run


class AbsentGpu:
    get_current_device = staticmethod(lambda: 0)
    get_current_stream = staticmethod(lambda _: 0)
    get_current_target = staticmethod(lambda: GPUTarget("cuda", capability, 32))


class Pointer(MockTensor):
    def __init__(self, tensor):
        super().__init__(tensor.dtype)
        self.data_ptr = lambda: 256 + tensor.storage_offset() * tensor.element_size()


def build(kernel, arguments, options):
    arguments = [Pointer(item) if torch.is_tensor(item) else item for item in arguments]
    binary = run(kernel, *arguments, **{**options, "warmup": True})
    assert "atom." not in binary.asm["ptx"]
    binaries[binary.hash] = (kernel.__name__, binary.metadata.shared)


def everything(models, dtype, samples, height, width):
    with from_shapes(build), torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        logits = torch.empty(samples, 150, height // 4, width // 4, dtype=dtype, requires_grad=True)
        labels = torch.empty(samples, height, width, dtype=torch.long)
        anchors = torch.empty(samples, *logits.shape[2:], 3, dtype=torch.long)
        loss = pixel_loss(logits, labels, None, 255, False)[0] + focal_loss(logits, anchors, 0.25, 2.0)
        torch.autograd.grad(loss, logits)
        for model in models:
            image = torch.empty(samples, 3, height, width)
            torch.autograd.grad(model.train()(image)[0].sum(), model.stem.conv.weight)
            with torch.no_grad():
                model.eval()(image)


triton.runtime.driver.set_active(AbsentGpu())
precision.is_ampere_or_later = lambda device: capability >= 80
models = [
    mmmeta.MetaFormer(
        name, depths=[2] * 4, out_indices=[int(stage)], drop_path_rate=0.1, output_stride=int(stride)
    )
    for name, stage, stride in (f"{item}:32".split(":")[:3] for item in backbones)
]
added = 0
for dtype in (getattr(torch, name) for name in dtypes):
    everything(models, dtype, 2, 256, 256)
    before = len(binaries)
    for shape in ((1, 32, 32), (3, 203, 317), (16, 800, 1344)):
        everything(models, dtype, *shape)
    added += len(binaries) - before
print(json.dumps({"added": added, "shared": dict(sorted(binaries.values()))}))
