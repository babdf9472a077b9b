"""`--compile`: `torch.compile` for a backbone, with code that serves every image size."""

import shutil

import torch
from torch import nn

from mmmeta.models.backbones.fast_block import FastBlock
from mmmeta.utils.errors import UserError


def require_compiler() -> None:
    try:
        from torch.fx.experimental._config import use_duck_shape  # noqa: F401
    except ImportError as error:
        raise UserError(
            f"--compile needs a newer torch: {torch.__version__} would compile again for each image size. "
            "Leave the flag out."
        ) from error
    from torch._inductor import config

    if not any(shutil.which(name) for name in config.cpp.cxx if name):
        raise UserError("--compile needs a C++ compiler. Install one, name it in CXX, or leave the flag out.")


def compile_backbone(backbone: nn.Module) -> None:
    """Compile block by block, so that a stage's blocks share their code. One graph takes far longer."""
    require_compiler()
    _keep_sizes_dynamic()
    blocks = [module for module in backbone.modules() if isinstance(module, FastBlock)]
    # Features are channels-last already, and Inductor's own layout fails on ConvFormer's dynamic sizes.
    compiled = torch.compile(FastBlock.run_halves, dynamic=True, options={"layout_optimization": False})
    for block in blocks:
        block.compiled_halves = compiled
    if not blocks:
        backbone.compile(dynamic=True)


def _keep_sizes_dynamic() -> None:
    # Inductor takes seconds to import, and most runs never need it.
    from torch._inductor import lowering
    from torch.fx.experimental import _config as shape_config

    shape_config.use_duck_shape = False  # a first map that happens to be square must not tie H to W
    # All blocks count as one function: four stages, training and evaluating, small features and large.
    torch._dynamo.config.cache_size_limit = 64
    # Inductor's own rule for this op fixes the map's size, and then calls torch's kernel anyway.
    op = torch.ops.aten.convolution_backward.default
    lowering.lowerings[op] = lowering.fallback_handler(op)
