"""Every scheme on every target, against the reference, on seeded random cases.

The named schemes are those that fpq lists, and the targets are the rows of
`targets.TARGETS`, so a new one of either needs nothing here.
"""

import functools
import os
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import oracle
from harness import (
    DTYPES,
    Module,
    assert_product,
    assert_same_bits,
    call,
    named_schemes,
    quantized_type,
    tensor_type,
)
from targets import CPU_TARGETS, KERNEL_TARGETS, TARGETS

SCHEMES = {name: name for name in named_schemes()} | oracle.SPELLED_OUT


def build(name, few, many, as_reference):
    """Multiplies by the scheme on each side. The reference decodes the operands."""
    rng, module = np.random.default_rng(zlib.crc32(name.encode())), Module()
    products = []

    def add_operand(rows, k, dtype, scheme, supply):
        x = rng.standard_normal((rows, k)) * 2.0 ** rng.integers(-6, 6, (rows, 1))
        x = x.astype(DTYPES[dtype])
        value, mlir_type = supply(x), tensor_type(x)
        if scheme is None:
            scheme = "<f32>" if dtype == "f32" else dtype
            stored = module.quantize(value, x, scheme)
        else:
            stored = value = module.quantize(value, x, scheme)
            mlir_type = quantized_type(x, scheme)
        module.result(module.dequantize(stored, x, scheme), f"tensor<{rows}x{k}xf32>")
        return value, mlir_type

    few, many = rng.choice(few), rng.choice(many)
    pairings = [
        (few, name, "int8", "f32"),
        (many, name, None, rng.choice(["f32", "bf16", "f16"])),
        (rng.choice([few, many]), rng.choice(named_schemes()), name, "f32"),
    ]
    if many > 16:
        # Tensor cores take no f32, and may take the scheme on both sides.
        half, other = rng.permutation(["bf16", "f16"])
        pairings[:2] = (few, name, None, half), (many, name, None, other)
        pairings += [(rng.choice([few, many]), name, name, "f32")]
    for m, weights, activations, dtype in pairings:
        n, k = rng.choice([1, 5, 37, 67]), rng.choice([3, 64, 131, 263])
        lhs = add_operand(m, k, dtype, SCHEMES.get(activations), module.argument)
        rhs = add_operand(n, k, dtype, SCHEMES[weights], module.constant)
        c = rng.standard_normal((m, n), np.float32)
        schemes = map(oracle.SCHEMES.get, (weights, activations))
        products.append((c, (*schemes, dtype, m, k)))
        if not as_reference:
            module.matmul(lhs, rhs, c)
    return module, products


@functools.cache
def decode_by_reference(*case):
    with tempfile.TemporaryDirectory() as folder:
        return TARGETS["reference"].run(build(*case, True)[0], Path(folder))


def list_cases():
    """CI runs each scheme on every other target, and `./run compare` on all.

    Under sanitizers each scheme takes one target, in turn.
    """
    for row, name in enumerate(SCHEMES):
        for column, target in enumerate(KERNEL_TARGETS):
            if (row + column) % 2 and not os.environ.get("FPQ_ALL_KERNELS"):
                continue
            is_left_out = row % len(KERNEL_TARGETS) != column
            yield pytest.param(
                name, target, marks=[pytest.mark.unsanitized] * is_left_out
            )


@pytest.mark.parametrize(("name", "target"), [*list_cases()])
def test_against_the_reference(name, target, tmp_path):
    target = TARGETS[target]
    module, products = build(name, target.few, target.many, False)
    results = iter(target.run(module, tmp_path))
    operands = iter(decode_by_reference(name, target.few, target.many))
    for c, pairing in products:
        a, w = next(operands), next(operands)
        assert_same_bits(next(results), a)
        assert_same_bits(next(results), w)
        assert_product(next(results), a, w, c, target.slack(*pairing))


@pytest.mark.parametrize("target", CPU_TARGETS)
def test_a_pairing_of_names_is_remarked_only_if_it_takes_f32(target):
    """Each name rounds the activations, and has a kernel as the weights."""
    module, x = Module(), np.zeros((8, 8), np.float32)
    types = [quantized_type(x, name) for name in named_schemes()]
    operands = [(module.parameter(mlir_type, []), mlir_type) for mlir_type in types]
    for lhs in operands:
        for rhs in operands:
            module.matmul(lhs, rhs, x)
    flags = f"--fpq-set-processor={TARGETS[target].options}", "--fpq-plan"
    process = call("fpq-opt", *flags, text=str(module))
    assert process.returncode == 0, process.stderr
    engines = re.findall(r'engine = "(\w+)"', process.stdout)
    assert len(engines) == len(types) ** 2
    assert set(engines) <= {"int8", "int16", "bf16", "f32"}
    remarks = re.findall("remark: (.*)", process.stderr)
    assert len(remarks) == engines.count("f32")
    assert all("still multiplied in f32" in remark for remark in remarks)
