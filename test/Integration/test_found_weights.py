"""Weights that are not simply a float constant beside their matmul, against NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest

import fpq
import oracle
from harness import Module, assert_product, call, literal, quantized_type, tensor_type
from targets import CPU_TARGETS, TARGETS

F32, RNG = np.float32, np.random.default_rng(0)
INT4 = oracle.SCHEMES["int4"]
X = RNG.standard_normal((5, 64), F32)
MATMUL = """%c = arith.constant dense<0.0> : !x
    %y = linalg.matmul ins(%x, %w : !x, !w) outs(%c : !x) -> !x"""
TYPES = "!x = tensor<5x64xf32>\n!w = tensor<64x64xf32>\n"


def draw(*shape):
    return RNG.standard_normal(shape, F32)


def constant(name, array):
    return f"{name} = arith.constant {literal(array)}\n"


def multiply_by(weight, others=""):
    """Returns a module that multiplies by %w, which `weight` defines."""
    body = f"{weight}\n{MATMUL}\nreturn %y : !x"
    return f"{TYPES}{others}\nfunc.func @main(%x: !x) -> !x {{\n{body}\n}}"


def quantize(text, options="weights=int4"):
    process = call("fpq-opt", f"--fpq-quantize={options}", text=text)
    assert process.returncode == 0, process.stderr
    return process.stdout, process.stderr


def check(text, w):
    assert "linalg.matmul" not in text
    assert_product(fpq.compile(text)(X), X, w.T, np.zeros(1))


A, B = draw(64, 64), draw(64, 64)
DOWN, UP = (np.round(draw(*shape) * 4) for shape in ((64, 2), (2, 64)))
COMPUTED = {
    "concatenation": (
        constant("%a", A[:, :24].copy())
        + constant("%b", A[:, 24:].copy())
        + """%w = tensor.concat dim(1) %a, %b
            : (tensor<64x24xf32>, tensor<64x40xf32>) -> !w""",
        A,
    ),
    "pad": (
        constant("%a", A[:60])
        + """%one = arith.constant 1.0 : f32
        %w = tensor.pad %a low[1, 0] high[3, 0] {
        ^bb0(%i: index, %j: index): tensor.yield %one : f32
        } : tensor<60x64xf32> to !w""",
        np.pad(A[:60], ((1, 3), (0, 0)), constant_values=1),
    ),
    "low rank": (
        constant("%a", A)
        + constant("%down", DOWN)
        + constant("%up", UP)
        + """%z = arith.constant dense<0.0> : !w
        %b = linalg.matmul ins(%down, %up : tensor<64x2xf32>, tensor<2x64xf32>)
                           outs(%z : !w) -> !w
        %w = arith.addf %a, %b : !w""",
        A + DOWN @ UP,
    ),
    "pruned": (
        constant("%a", A)
        + constant("%b", B)
        + """%zero = arith.constant dense<0.0> : !w
        %keep = arith.cmpf ogt, %b, %zero : !w
        %mask = arith.uitofp %keep : tensor<64x64xi1> to !w
        %w = arith.mulf %a, %mask : !w""",
        A * (B > 0),
    ),
}


@pytest.mark.parametrize("name", COMPUTED)
def test_computed(name):
    weight, w = COMPUTED[name]
    check(quantize(multiply_by(weight))[0], oracle.round_trip(w.T.copy(), INT4).T)


def test_passed_through_calls():
    text = f"""{TYPES}
    func.func private @get() -> !w {{ {constant("%w", B)} return %w : !w }}
    func.func private @inner(%x: !x, %w: !w) -> !x {{ {MATMUL}\nreturn %y : !x }}
    func.func private @outer(%w: !w, %x: !x) -> !x {{
      %y = call @inner(%x, %w) : (!x, !w) -> !x
      return %y : !x
    }}
    func.func @main(%x: !x) -> (!x, !x) {{
      {constant("%a", A)}
      %b = call @get() : () -> !w
      %0 = call @outer(%a, %x) : (!w, !x) -> !x
      %1 = call @outer(%b, %x) : (!w, !x) -> !x
      return %0, %1 : !x, !x
    }}"""
    quantized, remarks = quantize(text)
    assert "2 of 2 matmuls" in remarks and "4.50 bits per weight" in remarks
    for y, w in zip(fpq.compile(quantized)(X), (A, B), strict=True):
        assert_product(y, X, oracle.round_trip(w.T.copy(), INT4), np.zeros(1))


def test_a_layer_that_the_stack_lacks():
    weight = "%w = tensor.extract_slice %s[%i, 0, 0] [1, 64, 64] [1, 1, 1]"
    weight = f"{constant('%s', np.stack([A, B]))}{weight} : tensor<2x64x64xf32> to !w"
    text = multiply_by(weight).replace("(%x: !x)", "(%x: !x, %i: index)")
    compiled = fpq.compile(quantize(text)[0])
    assert_product(compiled(X, 1), X, oracle.round_trip(B.T.copy(), INT4), np.zeros(1))
    for layer in (2, -1):
        with pytest.raises(fpq.Error, match="selects no weight of its stack"):
            compiled(X, layer)


def test_a_window_past_its_input_is_still_refused():
    x, y = "tensor<1x?x32xf32>", "tensor<1x?x4xf32>"
    text = f"""func.func @main(%x: {x}, %c: {y}) -> {y} {{
      {constant("%w", draw(3, 32, 4))}
      %y = linalg.conv_1d_nwc_wcf ins(%x, %w : {x}, tensor<3x32x4xf32>)
                                  outs(%c : {y}) -> {y}
      return %y : {y}
    }}"""
    with pytest.raises(fpq.Error, match="from 0 to 8, in a dimension of 8"):
        fpq.compile(quantize(text)[0])(draw(1, 8, 32), draw(1, 7, 4))


def test_a_table_that_was_written_twice_is_stored_once():
    lookup = f"""{constant("%table", A.T.copy())}{constant("%w", A)}
    %e = tensor.empty() : !x
    %x = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
        affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]}}
        ins(%ids : tensor<5xindex>) outs(%e : !x) {{
    ^bb0(%row: index, %unused: f32):
      %j = linalg.index 1 : index
      %value = tensor.extract %table[%row, %j] : !w
      linalg.yield %value : f32
    }} -> !x"""
    text = multiply_by(lookup).replace("(%x: !x)", "(%ids: tensor<5xindex>)")
    text = text.replace("64x64xf32>\n%w", '64x64xf32> loc("table")\n%w')
    quantized, _ = quantize(text, "weights=int4 embeddings=true")
    assert quantized.count("fpq.constant") == 1
    table, ids = oracle.round_trip(A.T.copy(), INT4), np.array([3, 0, 63, 3, 9])
    assert_product(fpq.compile(quantized)(ids), table[ids], table, np.zeros(1))


CODES = RNG.integers(-128, 128, (64, 64), np.int8)
SCALES, ZEROS = RNG.integers(1, 99, (2, 64)) / 64, RNG.integers(-9, 9, (2, 64))
PAIRS = [
    ", ".join(map("{}:{}".format, *row)) for row in zip(SCALES, ZEROS, strict=True)
]
QUANT_TYPES = {
    "i8:f32, 0.25": (CODES * 0.25, "int8_row"),
    "u8:f32, 0.25:7": ((CODES.view(np.uint8) - 7.0) * 0.25, "<ui8, block = [*]"),
    f"i8:f32:1, {{{PAIRS[0]}}}": ((CODES - ZEROS[0]) * SCALES[0], "<ui8, block = [*]"),
    f"i8:f32:{{0:32, 1:1}}, {{{{{PAIRS[0]}}}, {{{PAIRS[1]}}}}}": (
        (CODES - ZEROS.repeat(32, 0)) * SCALES.repeat(32, 0),
        "<ui8, block = [32]",
    ),
}


@pytest.mark.parametrize("element", QUANT_TYPES, ids=lambda text: text[:12])
def test_the_quant_dialect(element):
    w, scheme = QUANT_TYPES[element]
    stored = f"tensor<64x64x!quant.uniform<{element}>>"
    text = multiply_by(
        f"""{constant("%codes", CODES)}
        %q = quant.scast %codes : tensor<64x64xi8> to {stored}
        %w = quant.dcast %q : {stored} to !w"""
    )
    quantized, remarks = quantize(text)
    assert f"kept its codes, in {scheme}" in remarks
    check(quantized, w)
    assert_product(fpq.compile(text)(X), X, w.T, np.zeros(1))


def test_fp8_keeps_its_tiles():
    codes = draw(64, 64).astype(ml_dtypes.float8_e4m3fn)
    scales = np.kron(draw(2, 2), np.ones((32, 32), F32))
    text = multiply_by(
        f"""%q = arith.constant dense<"0x{codes.tobytes().hex()}">
            : tensor<64x64xf8E4M3FN>
        {constant("%s", scales)}
        %f = arith.extf %q : tensor<64x64xf8E4M3FN> to !w
        %w = arith.mulf %s, %f : !w"""
    )
    quantized, remarks = quantize(text)
    assert "kept its codes, in <f8E4M3FN, block = [32, 32], scale = f32>" in remarks
    check(quantized, codes.astype(F32) * scales)


def test_codes_that_fit_no_scheme_are_not_rounded_again():
    text = multiply_by(
        f"""{constant("%q", CODES)}
        %half = arith.constant dense<0.5> : !w
        %f = arith.sitofp %q : tensor<64x64xi8> to !w
        %p = arith.mulf %f, %half : !w
        %w = arith.addf %p, %half : !w"""
    )
    quantized, remarks = quantize(text)
    assert "left in float, since its weight is decoded from codes" in remarks
    assert_product(fpq.compile(quantized)(X), X, CODES.T / 2 + 0.5, np.zeros(1))


def test_scaled_contract():
    codes = [draw(rows, 64).astype(ml_dtypes.float8_e4m3fn) for rows in (3, 5)]
    powers = [RNG.integers(124, 130, (rows, 2), np.uint8) for rows in (3, 5)]
    operands = zip(
        (codes[0], powers[0], codes[1], powers[1]),
        ("3x64xf8E4M3FN", "3x2xf8E8M0FNU", "5x64xf8E4M3FN", "5x2xf8E8M0FNU"),
        strict=True,
    )
    lines = [
        f'%v{i} = arith.constant dense<"0x{array.tobytes().hex()}"> : tensor<{kind}>'
        for i, (array, kind) in enumerate(operands)
    ]
    indices = "m, k", "m, k floordiv 32", "n, k", "n, k floordiv 32", "m, n"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in indices)
    types = ", ".join(line.rpartition(" ")[2] for line in lines)
    text = f"""func.func @main(%c: tensor<3x5xf32>) -> tensor<3x5xf32> {{
      {" ".join(lines)}
      %y = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%v0, %v1, %v2, %v3 : {types}) outs(%c : tensor<3x5xf32>) {{
      ^bb0(%a: f8E4M3FN, %s: f8E8M0FNU, %b: f8E4M3FN, %t: f8E8M0FNU, %sum: f32):
        %0 = arith.scaling_extf %a, %s : f8E4M3FN, f8E8M0FNU to f32
        %1 = arith.scaling_extf %b, %t : f8E4M3FN, f8E8M0FNU to f32
        %2 = arith.mulf %0, %1 : f32
        %3 = arith.addf %sum, %2 : f32
        linalg.yield %3 : f32
      }} -> tensor<3x5xf32>
      return %y : tensor<3x5xf32>
    }}"""
    assert re.search("fpq.matmul.*mxfp8_e4m3", fpq.optimize(text, "fpq-import-scaled"))
    a, w = (
        q.astype(F32) * 2.0 ** (p.repeat(32, 1) - 127.0)
        for q, p in zip(codes, powers, strict=True)
    )
    c = draw(3, 5)
    assert_product(fpq.compile(text)(c), a, w, c)


@pytest.mark.parametrize("target", [*CPU_TARGETS, "sm_89", "sm_100a"])
def test_integer_products_are_exact(target, tmp_path):
    """The longest sums are past 2^24, and each row of extremes saturates a pair."""
    module, expected = Module(), []
    for m, k, limit in ((2, 70, 128), (9, 1100, 128), (2, 70, 64), (9, 2100, 64)):
        x = RNG.integers(-128, 128, (m, k), np.int8)
        w = RNG.integers(-limit, min(limit, 127) + 1, (k, 19), np.int8)
        x[0], x[1], w[:, 0], w[:, 1], x[0, 0] = -128, 127, -limit, min(limit, 127), 1
        c = RNG.integers(-99, 99, (m, 19), np.int32)
        a, b, init = module.argument(x), module.constant(w), module.argument(c)
        operands = f"ins({a}, {b} : {tensor_type(x)}, {tensor_type(w)})"
        result = tensor_type(c)
        text = f"linalg.matmul {operands} outs({init} : {result}) -> {result}"
        module.result(module.op(text), result)
        expected.append(c + x.astype(np.int32) @ w)
    assert "linalg.matmul" not in fpq.optimize(str(module), "fpq-raise-contractions")
    results = TARGETS[target].run(module, tmp_path)
    for actual, product in zip(results, expected, strict=True):
        np.testing.assert_array_equal(actual, product)


@pytest.mark.parametrize("target", ["reference", "host", "avx2", "neon", "sm_90a"])
def test_patches(target, tmp_path):
    """Runs of a row lie within a tap, across taps, and across the input's ends."""
    module, cases = Module(), []
    for channels, dilation, scheme in ((3, 1, "int8"), (32, 1, None), (20, 2, "int8")):
        x, w, c = draw(2, 7, channels), draw(5, 3 * channels), draw(2, 6, 5)
        padded = np.pad(x, ((0, 0), (2, 6), (0, 0)))
        rows = np.concatenate(
            [padded[:, t * dilation :: 2][:, :6] for t in range(3)], 2
        )
        value = module.op(
            f"fpq.patches {module.argument(x)} window [1, 3] strides [1, 2] dilations"
            f" [1, {dilation}] padding [0, 2] : {tensor_type(x)} -> {tensor_type(rows)}"
        )
        lhs = value, tensor_type(rows)
        if scheme:
            int8 = oracle.SCHEMES[scheme]
            lhs = module.quantize(value, rows, int8), quantized_type(rows, int8)
            rows = oracle.round_trip(rows, int8)
        module.matmul(lhs, module.operand(w, INT4, constant=True), c)
        cases.append((rows, oracle.round_trip(w, INT4), c))
    results = TARGETS[target].run(module, tmp_path)
    for actual, case in zip(results, cases, strict=True):
        assert_product(actual, *case)


def gather(result, table, indices, rows, table_type, sizes=""):
    """Returns the op that takes rows of a matrix, or matrices of a stack."""
    inner = table_type.removeprefix("tensor<").split("x")[1:-1]
    kind = f"tensor<{'x'.join([rows, *inner])}xf32>"
    dims = ", ".join(f"d{dim}" for dim in range(1 + len(inner)))
    loops = range(1, 1 + len(inner))
    return f"""{result}_empty = tensor.empty({sizes}) : {kind}
    {result} = linalg.generic {{
        indexing_maps = [affine_map<({dims}) -> (d0)>,
                         affine_map<({dims}) -> ({dims})>],
        iterator_types = [{", ".join(['"parallel"'] * (1 + len(inner)))}]}}
        ins({indices} : tensor<{rows}xi32>) outs({result}_empty : {kind}) {{
    ^bb0(%id: i32, %out: f32):
      %row = arith.index_cast %id : i32 to index
      {" ".join(f"%d{dim} = linalg.index {dim} : index" for dim in loops)}
      %value = tensor.extract {table}[%row, {", ".join(f"%d{dim}" for dim in loops)}]
          : {table_type}
      linalg.yield %value : f32
    }} -> {kind}
    """


def test_a_lookup_of_a_lookup():
    codes, table = RNG.integers(-8, 8, (16, 64), np.int8), "tensor<16x64xf32>"
    text = f"""func.func @main(%i: tensor<8xi32>, %j: tensor<2xi32>)
        -> tensor<2x64xf32> {{
      {constant("%codes", codes)}
      %half = arith.constant dense<0.5> : {table}
      %units = arith.sitofp %codes : tensor<16x64xi8> to {table}
      %w = arith.mulf %units, %half : {table}
      {gather("%first", "%w", "%i", "8", table)}
      {gather("%second", "%first", "%j", "2", "tensor<8x64xf32>")}
      return %second : tensor<2x64xf32>
    }}"""
    i, j = np.arange(15, 7, -1, np.int32), np.array([6, 1], np.int32)
    assert np.array_equal(fpq.compile(text)(i, j), codes[i][j] / 2)


def test_a_slice_of_gathered_experts():
    w, x, y = draw(4, 32, 8), "tensor<?x2x32xf32>", "tensor<?x2x8xf32>"
    text = f"""func.func @main(%i: tensor<?xi32>, %x: {x}, %c: {y}) -> {y} {{
      {constant("%w", w)}
      %c0 = arith.constant 0 : index
      %n = tensor.dim %i, %c0 : tensor<?xi32>
      %m = tensor.dim %x, %c0 : {x}
      {gather("%all", "%w", "%i", "?", "tensor<4x32x8xf32>", "%n")}
      %some = tensor.extract_slice %all[0, 0, 0] [%m, 32, 8] [1, 1, 1]
          : tensor<?x32x8xf32> to tensor<?x32x8xf32>
      %y = linalg.batch_matmul ins(%x, %some : {x}, tensor<?x32x8xf32>)
                               outs(%c : {y}) -> {y}
      return %y : {y}
    }}"""
    i, rows = np.array([3, 0, 2, 1, 1], np.int32), draw(3, 2, 32)
    actual = fpq.compile(text)(i, rows, np.zeros((3, 2, 8), F32))
    assert np.allclose(actual, rows @ w[i[:3]], atol=1e-4)


def test_widened_fp8():
    codes = A.astype(ml_dtypes.float8_e4m3fn)
    weight = f"""%q = arith.constant dense<"0x{codes.tobytes().hex()}">
        : tensor<64x64xf8E4M3FN>
    %w = arith.extf %q : tensor<64x64xf8E4M3FN> to !w"""
    check(quantize(multiply_by(weight))[0], codes.astype(F32))


def test_true_is_minus_one():
    weight = f"""{constant("%a", A)}
    %true = arith.constant dense<true> : tensor<64x64xi1>
    %sign = arith.sitofp %true : tensor<64x64xi1> to !w
    %w = arith.mulf %a, %sign : !w"""
    assert_product(fpq.compile(multiply_by(weight))(X), X, -A.T, np.zeros(1))


def test_a_recursion_is_copied_once():
    calls = "\n".join(f"%{i} = call @f(%x, %w) : (!x, !w) -> !x" for i in range(3))
    text = f"""{TYPES}
    func.func private @f(%x: !x, %w: !w) -> !x {{ {calls}\n{MATMUL}\nreturn %y : !x }}
    func.func @main(%x: !x) -> !x {{
      {constant("%w", A)}
      %y = call @f(%x, %w) : (!x, !w) -> !x
      return %y : !x
    }}"""
    assert fpq.optimize(text, "fpq-expose-weights").count("func.func") == 3
