from copy import deepcopy

import pytest
import torch
from support import randomise, relative_error
from torch._dynamo.utils import counters
from torch._inductor import lowering
from torch.fx.experimental import _config as shape_config

import mmmeta
from mmmeta.engine.machine.compiling import compile_backbone


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    op = torch.ops.aten.convolution_backward.default
    monkeypatch.setitem(lowering.lowerings, op, lowering.lowerings[op])
    torch._dynamo.reset()
    counters.clear()
    with torch._dynamo.config.patch(cache_size_limit=8), shape_config.patch(use_duck_shape=True):
        yield


def step(model, image):
    torch.manual_seed(1)
    (output,) = model(image)
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(output, weights, torch.randn(output.shape))
    return output, torch.cat([gradient.flatten() for gradient in gradients])


def assert_compiles_once(name, graphs=1):
    eager = randomise(mmmeta.MetaFormer(name, out_indices=(0,)))
    for index, block in enumerate(eager.stages[0].blocks):
        block.drop_path = 0.2 + 0.05 * index
    compiled = deepcopy(eager)
    compile_backbone(compiled)
    for size in ((96, 96), (64, 128), (97, 75)):
        image = torch.randn(3, 3, *size)
        for found, wanted in zip(step(compiled, image), step(eager, image), strict=True):
            assert relative_error(found, wanted) < 1e-4
        assert counters["stats"]["unique_graphs"] == graphs
    assert not counters["graph_break"]


@pytest.mark.parametrize("name", ["poolformer_s12", "shiftvit_tiny"])
def test_one_graph_serves_every_block_of_a_stage_and_every_size(name):
    with torch.compiler.set_stance(force_backend=lambda graph, *_, **__: graph):
        assert_compiles_once(name)


# A stem that ends in LayerNorm hands the first block a view, which gets its own graph.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "graphs"),
    [("poolformer_s12", 1), ("shiftvit_tiny", 1), ("poolformerv2_s12", 2), ("convformer_s18", 2)],
)
def test_inductor_fixes_no_size_in_the_backward_pass(name, graphs):
    assert_compiles_once(name, graphs)


def test_a_copy_of_a_compiled_backbone_uses_its_own_weights():
    model = randomise(mmmeta.PoolFormer("s12", out_indices=(0,))).eval()
    compile_backbone(model)
    copy, image = deepcopy(model), torch.randn(1, 3, 64, 64)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        (before,) = copy(image)
        model.stages[0].blocks[0].layer_scale_2.add_(1)
        assert torch.equal(copy(image)[0], before)
        assert not torch.equal(model(image)[0], before)
