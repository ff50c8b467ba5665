"""Valid programs that a lowering could refuse, trap on, or give another meaning."""

import math

import ml_dtypes
import numpy as np
import pytest

from harness import DTYPES, assert_same_bits, call, run

pytestmark = pytest.mark.parametrize("target", ["reference", "cpu", "sm_89"])
LENGTHS = [1, 31, 32, 33, 128, 300]
ROW = "tensor<?xf32>"


def write_reductions(element, body, sizes):
    """Reduces the rows of a matrix for each of `sizes`. `body` gives %r from %a, %o."""
    row = f"tensor<2x{element}>"
    types = [f"tensor<2x{size}x{element}>" for size in sizes]
    ops = (
        f"""%y{n} = linalg.generic {{iterator_types = ["parallel", "reduction"],
            indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}}
            ins(%x{n} : {matrix}) outs(%init : {row}) {{
          ^bb0(%a: {element}, %o: {element}):
            {body}
            linalg.yield %r : {element}
        }} -> {row}"""
        for n, matrix in enumerate(types)
    )
    parameters = ", ".join(f"%x{n}: {matrix}" for n, matrix in enumerate(types))
    results = ", ".join(f"%y{n}" for n in range(len(sizes)))
    rows = ", ".join([row] * len(sizes))
    return f"""func.func @main(%init: {row}, {parameters}) -> ({rows}) {{
      {" ".join(ops)}
      return {results} : {rows} }}"""


ROW_INDEX = "%i = linalg.index 0 : index %n = arith.index_cast %i : index to i32"
# Each body has its meaning, from an element, its row and column, and the result so far.
REDUCTIONS = {
    "%c = arith.constant 3 : i32 %r = arith.addi %o, %c : i32": lambda a, i, j, o: (
        o + 3
    ),
    f"{ROW_INDEX} %r = arith.addi %n, %o : i32": lambda a, i, j, o: o + i,
    f"{ROW_INDEX} %r = arith.xori %o, %n : i32": lambda a, i, j, o: o ^ i,
    f"{ROW_INDEX.replace('index 0', 'index 1')} %r = arith.addi %o, %n : i32": (
        lambda a, i, j, o: o + j
    ),
    "%r = arith.subi %a, %o : i32": lambda a, i, j, o: a - o,
    "%r = arith.ori %a, %a : i32": lambda a, i, j, o: a,
    "%m = arith.minsi %o, %a : i32 %r = arith.addi %m, %a : i32": (
        lambda a, i, j, o: min(o, a) + a
    ),
}


@pytest.mark.parametrize("body", REDUCTIONS, ids=range(len(REDUCTIONS)))
def test_reductions_keep_their_meaning(body, target, tmp_path):
    rng, init = np.random.default_rng(0), np.array([5, -6], np.int32)
    inputs = [rng.integers(-9, 10, (2, n), np.int32) for n in [*LENGTHS, 77]]
    text = write_reductions("i32", body, [*LENGTHS, "?"])
    results = run(tmp_path, text, [init, *inputs], len(inputs), f"--target={target}")
    for x, actual in zip(inputs, results, strict=True):
        expected = init.tolist()
        for (i, j), a in np.ndenumerate(x):
            expected[i] = REDUCTIONS[body](int(a), i, j, expected[i])
        assert actual.tolist() == expected


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("op", "combine", "fill"),
    [
        ("addf", np.add, -0.0),
        ("maximumf", np.maximum, -np.inf),
        ("minimumf", np.minimum, np.inf),
        ("maxnumf", np.fmax, -np.inf),
        ("minnumf", np.fmin, np.nan),
    ],
)
def test_reductions_of_special_values(op, combine, fill, dtype, target, tmp_path):
    init, *inputs = (np.full(s, fill, DTYPES[dtype]) for s in (2, (2, 5), (2, 77)))
    for x in inputs:
        x[1, 3] = np.nan if fill == fill else 2
    text = write_reductions(dtype, f"%r = arith.{op} %o, %a : {dtype}", [5, "?"])
    results = run(tmp_path, text, [init, *inputs], 2, f"--target={target}")
    for x, actual in zip(inputs, results, strict=True):
        assert_same_bits(actual, combine.reduce(x.astype("f4"), 1, initial=fill))


AFTER_A_MATMUL = {
    "arith.remsi %i, %d": np.fmod,
    "arith.remui %i, %d": np.remainder,
    "arith.floordivsi %i, %d": np.floor_divide,
    "arith.divui %d, %i": lambda i, d: d // i,
    "math.ipowi %d, %minus": lambda i, d: d == 1,
}


@pytest.mark.parametrize("op", AFTER_A_MATMUL)
def test_lanes_past_a_row_do_not_trap(op, target, tmp_path):
    x, y, ints = "tensor<3x32xf32>", "tensor<3x5xf32>", "tensor<3x5xi32>"
    text = f"""func.func @main(%x: {x}, %d: {ints}) -> {ints} {{
      %w = arith.constant dense<1.0> : tensor<32x5xf32>
      %z = arith.constant dense<0.0> : {y}
      %minus = arith.constant dense<-1> : {ints}
      %y = linalg.matmul ins(%x, %w : {x}, tensor<32x5xf32>) outs(%z : {y}) -> {y}
      %i = arith.fptosi %y : {y} to {ints}
      %r = {op} : {ints}
      return %r : {ints} }}"""
    d = np.arange(1, 76, 5, dtype=np.int32).reshape(3, 5)
    (actual,) = run(tmp_path, text, [np.ones((3, 32)), d], 1, f"--target={target}")
    np.testing.assert_array_equal(actual, AFTER_A_MATMUL[op](32, d))


def write_map(source, target, body):
    """Maps %x into %y, by the indices that `source` and `target` give for `i`."""
    return f"""%r = linalg.generic {{iterator_types = ["parallel"], indexing_maps = [
        affine_map<(i) -> ({source})>, affine_map<(i) -> ({target})>]}}
        ins(%x : {ROW}) outs(%y : {ROW}) {{
        ^bb0(%a: f32, %o: f32): {body} }} -> {ROW}"""


# Each takes %x, %y and %n, and gives %r from [1, 2], [5, 6, 7] and 2.
BODIES = {
    "a choice of sizes": (
        f"""%c = arith.cmpi eq, %n, %c0 : index
        %r = scf.if %c -> {ROW} {{ scf.yield %x : {ROW} }}
             else {{ scf.yield %y : {ROW} }}""",
        [5, 6, 7],
    ),
    "a loop that grows": (
        f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %y) -> {ROW} {{
          %b = tensor.concat dim(0) %a, %x : ({ROW}, {ROW}) -> {ROW}
          scf.yield %b : {ROW} }}""",
        [5, 6, 7, 1, 2, 1, 2],
    ),
    "a loop that swaps": (
        f"""%r, %s, %t = scf.while (%a = %x, %b = %y, %i = %c0)
            : ({ROW}, {ROW}, index) -> ({ROW}, {ROW}, index) {{
          %c = arith.cmpi sle, %i, %n : index
          scf.condition(%c) %a, %b, %i : {ROW}, {ROW}, index
        }} do {{
        ^bb0(%a: {ROW}, %b: {ROW}, %i: index):
          %d = arith.addf %a, %a : {ROW}
          %j = arith.addi %i, %c1 : index
          scf.yield %b, %d, %j : {ROW}, {ROW}, index }}""",
        [10, 12, 14],
    ),
    "a switch": (
        f"""%r = scf.index_switch %n -> {ROW}
        case 2 {{ %a = arith.negf %y : {ROW} scf.yield %a : {ROW} }}
        default {{ scf.yield %x : {ROW} }}""",
        [-5, -6, -7],
    ),
    "an affine loop": (
        f"""%r = affine.for %i = 0 to %n iter_args(%a = %y) -> {ROW} {{
          %b = arith.addf %a, %y : {ROW}
          affine.yield %b : {ROW} }}""",
        [15, 18, 21],
    ),
    "a loop of branches": (
        f"""cf.br ^head(%x, %c0 : {ROW}, index)
        ^head(%r: {ROW}, %i: index):
          %c = arith.cmpi slt, %i, %n : index
          cf.cond_br %c, ^body, ^end
        ^body:
          %a = arith.addf %r, %r : {ROW}
          %j = arith.addi %i, %c1 : index
          cf.br ^head(%a, %j : {ROW}, index)
        ^end:""",
        [4, 8],
    ),
    "a lookup at a constant index": (
        f"""%one = arith.constant dense<1> : tensor<i32>
        %r = linalg.generic {{iterator_types = ["parallel"],
            indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>]}}
            ins(%one : tensor<i32>) outs(%y : {ROW}) {{
        ^bb0(%a: i32, %o: f32):
          %i = arith.index_cast %a : i32 to index
          %v = tensor.extract %x[%i] : {ROW}
          linalg.yield %v : f32 }} -> {ROW}""",
        [2, 2, 2],
    ),
    "a stride of the output": (
        write_map("i", "i * 2", "linalg.yield %a : f32"),
        [1, 6, 2],
    ),
    "a stride of the output, added to": (
        write_map("i", "i * 2", "%s = arith.addf %a, %o : f32 linalg.yield %s : f32"),
        [6, 6, 9],
    ),
    "the size of an output that is written in part": (
        write_map("i", "1 - i", "linalg.yield %a : f32").replace("%r", "%p")
        + f" %r = arith.addf %p, %y : {ROW}",
        [7, 7, 14],
    ),
    "an index whose bounds are not reached": (
        write_map("(i * 4) mod 4 + i mod 2", "i", "linalg.yield %a : f32"),
        [1, 2, 1],
    ),
    "the last of no terms": (
        f"""%e = tensor.empty(%c0) : {ROW}
        %r = linalg.generic {{iterator_types = ["parallel", "reduction"],
            indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>]}}
            ins(%e : {ROW}) outs(%y : {ROW}) {{
        ^bb0(%a: f32, %o: f32): linalg.yield %a : f32 }} -> {ROW}""",
        [5, 6, 7],
    ),
    "a padding that crops": (
        f"""%zero = arith.constant 0.0 : f32
        %low = arith.subi %c0, %n : index
        %r = tensor.pad %y low[%low] high[1] {{
          ^bb0(%i: index): tensor.yield %zero : f32 }} : {ROW} to {ROW}""",
        [7, 0],
    ),
    "a padding that shifts": (
        f"""%zero = arith.constant 0.0 : f32
        %fixed = tensor.cast %y : {ROW} to tensor<3xf32>
        %p = tensor.pad %fixed low[-1] high[1] {{
          ^bb0(%i: index): tensor.yield %zero : f32 }} : tensor<3xf32> to tensor<3xf32>
        %r = tensor.cast %p : tensor<3xf32> to {ROW}""",
        [6, 7, 0],
    ),
    "a case past 32 bits": (
        f"""%r = scf.index_switch %n -> {ROW}
        case {2**32 + 2} {{ scf.yield %x : {ROW} }}
        default {{ scf.yield %y : {ROW} }}""",
        [5, 6, 7],
    ),
    "a constant of a padded width": (
        f"""%table = arith.constant dense<[1, 2, 3]> : tensor<3xi24>
        %sized = tensor.cast %table : tensor<3xi24> to tensor<?xi24>
        %narrow = arith.fptosi %y : {ROW} to tensor<?xi24>
        %sum = arith.addi %sized, %narrow : tensor<?xi24>
        %r = arith.sitofp %sum : tensor<?xi24> to {ROW}""",
        [6, 8, 10],
    ),
    "an op that folds to a constant": (
        f"""%i = tensor.bitcast %y : {ROW} to tensor<?xi32>
        %z = arith.subi %i, %i : tensor<?xi32>
        %r = arith.sitofp %z : tensor<?xi32> to {ROW}""",
        [0, 0, 0],
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_bodies(name, target, tmp_path):
    body, expected = BODIES[name]
    text = f"""func.func @main(%x: {ROW}, %y: {ROW}, %n: index) -> {ROW} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
      return %r : {ROW} }}"""
    inputs = [np.array([1.0, 2]), np.array([5.0, 6, 7]), np.array(2)]
    assert run(tmp_path, text, inputs, 1, f"--target={target}")[0].tolist() == expected


@pytest.mark.parametrize(("before", "after"), [("?x?x0", "?x?"), ("2x3x0", "2x0")])
def test_a_collapse_of_no_elements(before, after, target, tmp_path):
    x, y = f"tensor<{before}xf32>", f"tensor<{after}xf32>"
    text = f"""func.func @main(%x: {x}) -> {y} {{
      %r = tensor.collapse_shape %x [[0], [1, 2]] : {x} into {y}
      return %r : {y} }}"""
    (actual,) = run(tmp_path, text, [np.zeros((2, 3, 0))], 1, f"--target={target}")
    assert actual.shape == (2, 0)


def test_a_callee_returns_one_tensor_twice(target, tmp_path):
    text = f"""!t = {ROW}
      func.func private @twice(%x: !t) -> (!t, !t) {{
        %y = arith.addf %x, %x : !t
        return %y, %y : !t, !t }}
      func.func @main(%x: !t) -> (!t, !t) {{
        %a, %b = call @twice(%x) : (!t) -> (!t, !t)
        %c = linalg.add ins(%b, %x : !t, !t) outs(%b : !t) -> !t
        %c0 = arith.constant 0 : index
        %seven = arith.constant 7.0 : f32
        %d = tensor.insert %seven into %a[%c0] : !t
        return %c, %d : !t, !t }}"""
    results = run(tmp_path, text, [np.array([1.0, 2])], 2, f"--target={target}")
    assert [x.tolist() for x in results] == [[3, 6], [7, 4]]


@pytest.mark.parametrize("shape", ["3x4", "?x?"])
def test_a_slice_of_dynamic_size_leaves_its_function(shape, target, tmp_path):
    """It is returned, passed to a callee, updated there, and returned by one."""
    text = f"""!m = tensor<{shape}xf32>  !s = tensor<2x?xf32>
      func.func private @double(%s: !s) -> !s {{
        %y = linalg.add ins(%s, %s : !s, !s) outs(%s : !s) -> !s
        return %y : !s }}
      func.func private @cut(%a: !m, %n: index) -> !s {{
        %s = tensor.extract_slice %a[0, 0] [2, %n] [1, 1] : !m to !s
        return %s : !s }}
      func.func @main(%x: !m, %sizes: {ROW}) -> (!s, !s, !s, !m) {{
        %c0 = arith.constant 0 : index
        %n = tensor.dim %sizes, %c0 : {ROW}
        %a = arith.mulf %x, %x : !m
        %b = arith.negf %x : !m
        %s = tensor.extract_slice %a[0, 0] [2, %n] [1, 1] : !m to !s
        %t = tensor.extract_slice %b[0, 0] [2, %n] [1, 1] : !m to !s
        %d = call @double(%s) : (!s) -> !s
        %c = call @cut(%x, %n) : (!m, index) -> !s
        %e = call @double(%t) : (!s) -> !s
        %u = tensor.insert_slice %e into %b[0, 0] [2, %n] [1, 1] : !s into !m
        return %s, %d, %c, %u : !s, !s, !s, !m }}"""
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    for n in (3, 4):
        results = run(tmp_path, text, [x, x[0, :n]], 4, f"--target={target}")
        cut, updated = x[:2, :n], -x
        updated[:2, :n] *= 2
        expected = cut**2, 2 * cut**2, cut, updated
        assert [y.tolist() for y in results] == [y.tolist() for y in expected]


@pytest.mark.parametrize("size", ["3", "?"])
def test_one_window_of_a_longer_input(size, target, tmp_path):
    x, y = f"tensor<1x1x{size}xf32>", "tensor<1x1x1xf32>"
    text = f"""func.func @main(%x: {x}, %w: tensor<2xf32>, %o: {y}) -> {y} {{
      %r = linalg.pooling_ncw_sum {{strides = dense<2> : tensor<1xi64>}}
          ins(%x, %w : {x}, tensor<2xf32>) outs(%o : {y}) -> {y}
      return %r : {y} }}"""
    inputs = [np.array([[[1.0, 2, 4]]]), np.zeros(2), np.zeros((1, 1, 1))]
    assert run(tmp_path, text, inputs, 1, f"--target={target}")[0].item() == 3


def test_remainders_of_floats_are_exact(target, tmp_path):
    values = [1e30, -7e20, 5, -0.0, 0.1, 3e-42, 1e-45, 0, np.inf, np.nan]
    a, b = (x.ravel().astype("f4") for x in np.meshgrid(values, values))
    text = f"""func.func @main(%a: {ROW}, %b: {ROW}) -> {ROW} {{
      %r = arith.remf %a, %b : {ROW}
      return %r : {ROW} }}"""
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b)
    assert_same_bits(run(tmp_path, text, [a, b], 1, f"--target={target}")[0], expected)


@pytest.mark.parametrize(
    ("mode", "steps"),
    [
        ("to_nearest_even", [0, 0, 1, 0, 0]),
        ("to_nearest_away", [0, 1, 1, 1, 0]),
        ("toward_zero", [0, 0, 0, 0, 0]),
        ("upward", [1, 1, 1, 0, 0]),
        ("downward", [0, 0, 0, 1, 0]),
    ],
)
def test_rounding_modes(mode, steps, target, tmp_path):
    text = f"""func.func @main(%x: {ROW}) -> tensor<?xf16> {{
      %r = arith.truncf %x {mode} : {ROW} to tensor<?xf16>
      return %r : tensor<?xf16> }}"""
    signs, ulp = np.array([1, 1, 1, -1, -1]), 2.0**-10
    x = signs * (1 + np.array([0.25, 0.5, 0.75, 0.5, 0]) * ulp)
    (actual,) = run(tmp_path, text, [x], 1, f"--target={target}")
    np.testing.assert_array_equal(actual, signs * (1 + np.array(steps) * ulp))


def test_f64_is_rounded_once(target, tmp_path):
    text = """func.func @main(%x: tensor<4xf64>) -> tensor<4xbf16> {
      %r = arith.truncf %x : tensor<4xf64> to tensor<4xbf16>
      return %r : tensor<4xbf16> }"""
    tie, ulp = 1 + 2.0**-8, float(ml_dtypes.finfo(ml_dtypes.bfloat16).eps)
    x = np.array([tie, math.nextafter(tie, 2), -math.nextafter(tie + ulp, 0), 1e300])
    (actual,) = run(tmp_path, text, [x], 1, f"--target={target}")
    assert actual.tolist() == [1, 1 + ulp, -1 - ulp, np.inf]


@pytest.mark.parametrize(
    ("declaration", "op", "words"),
    [
        ("", "tosa.abs %x : (!t) -> !t", "'tosa.abs' of the tosa dialect has no"),
        ("func.func private @f(!t) -> !t", "call @f(%x) : (!t) -> !t", "'f' returns"),
    ],
)
def test_what_has_no_lowering_is_named(declaration, op, words, target):
    text = f"""!t = tensor<4xf32> {declaration}
      func.func @main(%x: !t) -> !t {{ %r = {op} return %r : !t }}"""
    process = call("fpq-compile", "-", "--emit=llvm", f"--target={target}", text=text)
    assert process.returncode == 1 and words in process.stderr


def test_a_buffer_is_read_after_its_tensor_is_reused(target, tmp_path):
    """torch-mlir's loops read such buffers, and CSE shares the tensors behind them."""
    text = """func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, f32) {
      %c0 = arith.constant 0 : index
      %empty = tensor.empty() : tensor<4xf32>
      %squares = linalg.mul ins(%x, %x : tensor<4xf32>, tensor<4xf32>)
                            outs(%empty : tensor<4xf32>) -> tensor<4xf32>
      %buffer = bufferization.to_buffer %squares : tensor<4xf32> to memref<4xf32>
      %sums = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>)
                         outs(%empty : tensor<4xf32>) -> tensor<4xf32>
      %first = memref.load %buffer[%c0] : memref<4xf32>
      return %sums, %first : tensor<4xf32>, f32
    }"""
    sums, first = run(
        tmp_path, text, [np.full(4, 3, np.float32)], 2, f"--target={target}"
    )
    assert sums.tolist() == [6] * 4 and first == 9


@pytest.mark.parametrize(("columns", "low"), [(0, 0), (3, -3)])
def test_a_padding_that_crops_to_nothing(columns, low, target, tmp_path):
    text = f"""func.func @main(%x: tensor<4x{columns}xf32>) -> tensor<3x5xf32> {{
      %seven = arith.constant 7.0 : f32
      %y = tensor.pad %x low[0, {low}] high[-1, 5] {{
      ^bb0(%i: index, %j: index):
        tensor.yield %seven : f32
      }} : tensor<4x{columns}xf32> to tensor<3x5xf32>
      return %y : tensor<3x5xf32> }}"""
    x = np.ones((4, columns), np.float32)
    (y,) = run(tmp_path, text, [x], 1, f"--target={target}")
    assert y.tolist() == [[7] * 5] * 3
