"""A plan that a user sets is followed, and computes the same within the bound."""

import pytest

from harness import optimize
from products import Products
from targets import TARGETS

STAGED = 'schedules = [#fpq.schedule<name = "staged">]'
WIDE = "schedules = [#fpq.schedule<tile = [64, 128, 128], warps = [4, 1]>]"


@pytest.mark.parametrize(
    ("target", "weights", "activations", "plan"),
    [
        ("avx2", "mxfp4", "int8", 'engine = "f32"'),
        ("avx2", "mxfp4", "int8", 'engine = "dequantize"'),
        ("avx2", "mxfp4", "int8", 'engine = "linalg"'),
        ("avx2", "mxfp4", "int8", STAGED),
        ("i8mm", "nvfp4", "int8", STAGED),
        ("sm_89", "mxfp4", "bf16", f"splits = 2, {WIDE}"),
        ("sm_89", "mxfp4", "bf16", 'engine = "linalg"'),
        ("sm_90a", "fp8_row", "fp8_row", 'engine = "bf16"'),
        ("sm_100a", "nvfp4", "nvfp4", 'engine = "bf16"'),
    ],
)
def test_a_forced_plan(target, weights, activations, plan, tmp_path):
    products = Products(weights, activations)
    products.add_random(2, 37, 300, dynamic=False)
    if target.startswith("sm"):
        pipeline = f"--fpq-lower-to-nvvm=chip={target}"
    else:
        pipeline = f"--fpq-lower-to-cpu={TARGETS[target].options}"
    default = optimize(str(products.module), pipeline)

    planned = f"fpq.matmul {{fpq.plan = #fpq.plan<{plan}>}}"
    lines = products.module.lines
    lines[:] = [line.replace("fpq.matmul", planned) for line in lines]
    assert optimize(str(products.module), pipeline) != default
    products.check(target, tmp_path)
