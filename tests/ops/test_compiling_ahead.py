"""The kernels compile for each generation of card, fit its shared memory, and serve every image size."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")

SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227}  # for one block, from CUDA's programming guide


def assert_compiles(capability, dtypes, *backbones):
    script = Path(__file__).with_name("compile_ahead.py")
    found = json.loads(run_python(script, capability, dtypes, *backbones, timeout=3600).stdout)
    assert found["added"] == 0 and len(found["shared"]) == (13 if capability == 75 else 14)
    assert max(found["shared"].values()) <= SHARED_KB[capability] * 1024
    print(found)


@pytest.mark.parametrize(
    ("capability", "dtype", "backbone"),
    [
        (75, "float16", "poolformer_s12:0"),
        (86, "float32", "poolformer_s12:0"),
        (90, "bfloat16", "shiftvit_tiny:0"),
    ],
)
def test_a_first_stage(capability, dtype, backbone):
    assert_compiles(capability, dtype, backbone)


@pytest.mark.slow
@pytest.mark.parametrize("capability", SHARED_KB)
def test_every_published_width_in_every_precision(capability):
    names = (
        "poolformer_s12",
        "poolformer_m36",
        "shiftvit_tiny",
        "shiftvit_tiny_light",
        "shiftvit_base",
        "shiftvit_base_light",
    )
    dtypes = "float32,float16" + (",bfloat16" if capability >= 80 else "")
    assert_compiles(capability, dtypes, *(f"{name}:3" for name in names), "poolformer_s12:3:8")
