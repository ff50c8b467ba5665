"""Other dialects' block-scaled IR, in and out, with no value changed."""

import numpy as np
import pytest

import oracle
from harness import (
    Module,
    assert_product,
    assert_same_bits,
    optimize,
    run,
    shape_prefix,
    tensor_type,
)

F32 = np.float32
MX = ["mxfp4", "mxfp6_e3m2", "mxfp8_e4m3"]
BLOCKS = "{block_size = #tosa.block_size<BLOCK_SIZE_32>}"


def narrow(module, codes, element, constant):
    """Returns a tensor of builtin narrow floats, and its type."""
    prefix, bits = shape_prefix(codes.shape), element[1]
    result = f"tensor<{prefix}{element}>"
    if constant:
        data = codes.astype(np.uint8).tobytes().hex()
        return module.op(f'arith.constant dense<"0x{data}"> : {result}'), result
    value, stored = module.argument(codes.astype(np.uint8)), f"tensor<{prefix}i{bits}>"
    if bits != "8":
        value = module.op(f"arith.trunci {value} : tensor<{prefix}i8> to {stored}")
    return module.op(f"arith.bitcast {value} : {stored} to {result}"), result


def draw(module, rng, name, shape, constant):
    """Returns random elements and scales, as values and types, and what they mean."""
    element = oracle.SCHEMES[name].element
    codes = element.encode(rng.uniform(-1, 1, shape).astype(F32) * element.max)
    scales = rng.integers(120, 130, (*shape[:-1], shape[-1] // 32))
    parts = [(codes, element.spelling), (scales, oracle.E8M0)]
    values = element.decode(codes) * np.repeat(F32(2) ** (scales - 127), 32, -1)
    return [narrow(module, *part, constant) for part in parts], values.astype(F32)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("name", MX)
def test_tosa(name, constant, tmp_path):
    rng, module = np.random.default_rng(0), Module()
    lhs, a = draw(module, rng, name, (2, 5, 64), False)
    rhs, w = draw(module, rng, name, (1 if constant else 2, 9, 64), constant)
    c = np.zeros((2, 5, 9), F32)

    def add(op, operands, like):
        values, types = (", ".join(column) for column in zip(*operands, strict=True))
        text = f"tosa.{op} {values} {BLOCKS} : ({types}) -> {tensor_type(like)}"
        module.result(module.op(text), tensor_type(like))

    add("matmul_t_block_scaled", lhs + rhs, c)
    add("cast_from_block_scaled", rhs, w)
    x = rng.standard_normal(a.shape, F32)
    (_, data), (_, scales) = lhs
    module.lines.append(
        f"%data, %scales = tosa.cast_to_block_scaled {module.argument(x)} {BLOCKS}"
        f" : ({tensor_type(x)}) -> ({data}, {scales})"
    )
    # With another's scales, the elements must really be unpacked.
    add("cast_from_block_scaled", [("%data", data), ("%scales", scales)], x)
    add("cast_from_block_scaled", [("%data", data), lhs[1]], x)

    assert "tosa." not in optimize(str(module), "--fpq-import-scaled")
    product, decoded, rounded, rescaled = module.run(tmp_path)
    assert_product(product, a, w, c)
    assert_same_bits(decoded, w)
    scheme = oracle.SCHEMES[name]
    assert_same_bits(rounded, oracle.round_trip(x, scheme))
    parts = [oracle.quantize(x, scheme)[0], module.inputs[1]]
    assert_same_bits(rescaled, oracle.dequantize(parts, scheme, x.shape))


@pytest.mark.parametrize(
    ("weights", "activations"),
    [("mxfp4", "mxfp4"), ("mxfp6_e2m3", "mxfp8_e5m2"), ("mxfp4", None)],
)
def test_out_and_in_again(weights, activations, tmp_path):
    rng, module = np.random.default_rng(1), Module()
    a, w, c = (
        rng.standard_normal(s, F32) for s in ((3, 5, 96), (200, 96), (3, 5, 200))
    )
    schemes = oracle.SCHEMES[weights], oracle.SCHEMES.get(activations)
    rhs = module.operand(w, weights, constant=True)
    module.matmul(module.operand(a, activations), rhs, c)
    text = optimize(
        str(module), "--canonicalize", "--fpq-lower-to-linalg=scaling-extf=1"
    )
    assert (
        text.count("scaling_extf") == 1 + bool(activations) and "fpq.matmul" not in text
    )

    text = optimize(text, "--fpq-import-scaled")
    assert "scaling_extf" not in text
    assert f"!fpq.tensor<200x96xf32, {weights}>) outs" in text
    (actual,) = run(tmp_path, text, module.inputs, 1)
    w, a = map(oracle.round_trip, (w, a), schemes)
    assert_product(actual, a, w, c)
