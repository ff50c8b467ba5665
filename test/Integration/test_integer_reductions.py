"""Sums of widened bytes, which LLVM turns into a chip's own dot products."""

import numpy as np
import pytest

from harness import Module, tensor_type
from targets import CPU_TARGETS, TARGETS

# Whole vectors, and vectors with a remainder that is a power of two or not.
LENGTHS = [4, 8, 16, 32, 33, 48, 55, 64, 300]
# Each term %t has its meaning, from an unsigned byte %u and a signed byte %s.
TERMS = {
    "%t = arith.ori %u, %u : i32": lambda u, s: u,
    "%t = arith.muli %u, %s : i32": lambda u, s: u * s,
    "%t = arith.muli %s, %s : i32": lambda u, s: s * s,
    "%c = arith.constant 127 : i32 %t = arith.muli %s, %c : i32": lambda u, s: s * 127,
    "%c = arith.constant -3 : i32 %t = arith.muli %u, %c : i32": lambda u, s: u * -3,
    "%v = arith.extui %b : i8 to i32 %d = arith.subi %u, %v : i32"
    " %t = math.absi %d : i32": lambda u, s: abs(u - s % 256),
}


def add_sum(module, term, operands, init):
    result = tensor_type(init)
    sums = module.op(
        f"""linalg.generic {{iterator_types = ["parallel", "reduction"],
            indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>,
                             affine_map<(i, j) -> (i)>]}}
            ins({operands}) outs({module.constant(init)} : {result}) {{
          ^bb0(%a: i8, %b: i8, %sum: i32):
            %u = arith.extui %a : i8 to i32
            %s = arith.extsi %b : i8 to i32
            {term}
            %r = arith.addi %sum, %t : i32
            linalg.yield %r : i32
        }} -> {result}"""
    )
    module.result(sums, result)


@pytest.mark.parametrize("target", ["reference", "host", *CPU_TARGETS, "sm_89"])
def test_every_lane_is_summed(target, tmp_path):
    module, rng, expected = Module(), np.random.default_rng(0), {}
    init = np.array([5, -6], np.int32)
    for length, is_dynamic in [*((n, False) for n in LENGTHS), (43, True)]:
        a = rng.integers(0, 256, (2, length), np.uint8)
        b = rng.integers(-128, 128, (2, length), np.int8)
        names = ", ".join(module.argument(x, is_dynamic) for x in (a, b))
        matrix = tensor_type(a, is_dynamic)
        for term, meaning in TERMS.items():
            add_sum(module, term, f"{names} : {matrix}, {matrix}", init)
            terms = meaning(a.astype(int), b.astype(int))
            expected[term, length] = (init + terms.sum(1)).tolist()
    results = TARGETS[target].run(module, tmp_path)
    assert dict(zip(expected, (x.tolist() for x in results), strict=True)) == expected
