"""Each size, index and divisor from the caller is checked before it is used."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import call, run, save_inputs

ROW, MATRIX, INDICES = "tensor<?xf32>", "tensor<?x?xf32>", "tensor<?xi32>"
PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32"""
LEAST = -(2**31)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def integers(*values):
    return np.array(values, np.int32)


def generic(maps, inputs, output, body):
    """Returns an op of two loops, whose output is the matrix `output`."""
    maps = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in [*maps, "i, j"])
    return f"""%r = linalg.generic
        {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
        {inputs} outs({output} : {MATRIX}) {{ {body} }} -> {MATRIX}"""


@dataclass
class Case:
    parameters: str
    result: str
    # It defines %r.
    body: str
    # Arguments at the very edge of what fits, and their result.
    valid: tuple
    expected: object
    # Arguments that are refused, by what the error says.
    invalid: dict
    # Whether a GPU finds the fault in a kernel, which has no way to give sizes.
    is_on_device: bool = False

    def __str__(self):
        return f"""func.func @main({self.parameters}) -> {self.result} {{ {PRELUDE}
          {self.body}
          return %r : {self.result} }}"""


CASES = {
    "extract_slice": Case(
        f"%x: {ROW}, %offset: index, %size: index, %stride: index",
        ROW,
        f"%r = tensor.extract_slice %x[%offset][%size][%stride] : {ROW} to {ROW}",
        (floats(7), 6, 3, -3),
        [6, 3, 0],
        {
            "offset 1, size 3 and stride 3, in a dimension of 7": (floats(7), 1, 3, 3),
            "offset 5, size 3 and stride -3": (floats(7), 5, 3, -3),
            f"size 3 and stride {-(2**63)}": (floats(7), 0, 3, -(2**63)),
            "negative size.*: its sizes are -1": (floats(7), 4, -1, 1),
            f"its sizes are {2**62}": (floats(7), 0, 2**62, 0),
        },
    ),
    "insert_slice": Case(
        f"%part: {ROW}, %x: {MATRIX}, %row: index, %size: index",
        MATRIX,
        "%r = tensor.insert_slice %part into %x[%row, 1][1, %size][1, 1]"
        f" : {ROW} into {MATRIX}",
        (floats(2), floats(2, 3), 1, 2),
        [[0, 1, 2], [3, 0, 1]],
        {
            "not the size of its slice: 900 and 2": (floats(900), floats(2, 3), 1, 2),
            "not the size of its slice: 1 and 2": (floats(1), floats(2, 3), 1, 2),
            "offset -1, size 1": (floats(2), floats(2, 3), -1, 2),
            "offset 1, size 3 .* dimension of 3": (floats(3), floats(2, 3), 0, 3),
        },
    ),
    "parallel_insert_slice": Case(
        f"%part: {ROW}, %x: {MATRIX}, %rows: index, %size: index",
        MATRIX,
        f"""%r = scf.forall (%i) in (%rows) shared_outs(%o = %x) -> {MATRIX} {{
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %part into %o[%i, 0][1, %size][1, 1]
                : {ROW} into {MATRIX}
          }}
        }}""",
        (floats(2), floats(2, 2), 2, 2),
        [[0, 1], [0, 1]],
        {
            "offset 2, size 1 .* dimension of 2": (floats(2), floats(2, 2), 3, 2),
            "not the size of its slice: 9 and 2": (floats(9), floats(2, 2), 2, 2),
        },
    ),
    "extract and insert": Case(
        "%x: tensor<4xf32>, %from: index, %to: index",
        "tensor<4xf32>",
        """%v = tensor.extract %x[%from] : tensor<4xf32>
        %r = tensor.insert %v into %x[%to] : tensor<4xf32>""",
        (floats(4), 3, 0),
        [3, 1, 2, 3],
        {
            "'tensor.extract' is out of bounds: 4, .* size of 4": (floats(4), 4, 0),
            "'tensor.insert' is out of bounds: -1": (floats(4), 0, -1),
        },
    ),
    "a buffer": Case(
        "%size: index, %i: index",
        "f32",
        """%b = memref.alloc(%size) : memref<?xf32>
        memref.store %zero, %b[%i] : memref<?xf32>
        %r = memref.load %b[%i] : memref<?xf32>""",
        (3, 2),
        0,
        {"'memref.store' is out of bounds: 3": (3, 3), "negative size": (-3, 0)},
    ),
    "rows at an offset": Case(
        f"%x: {MATRIX}, %first: index, %o: {MATRIX}",
        MATRIX,
        generic(
            [],
            "",
            "%o",
            f"""^bb0(%out: f32):
            %i = linalg.index 0 : index
            %j = linalg.index 1 : index
            %row = arith.addi %first, %i : index
            %v = tensor.extract %x[%row, %j] : {MATRIX}
            linalg.yield %v : f32""",
        ),
        (floats(3, 2), 1, floats(2, 2)),
        [[2, 3], [4, 5]],
        {
            "3, where dimension 0 has a size of 3": (floats(3, 2), 2, floats(2, 2)),
            "-1, where dimension 0": (floats(3, 2), -1, floats(2, 2)),
            "4, where dimension 1 has a size of 2": (floats(3, 2), 0, floats(2, 5)),
        },
    ),
    "a lookup": Case(
        f"%x: {MATRIX}, %rows: {INDICES}, %o: {MATRIX}",
        MATRIX,
        generic(
            ["i"],
            f"ins(%rows : {INDICES})",
            "%o",
            f"""^bb0(%token: i32, %out: f32):
            %row = arith.index_cast %token : i32 to index
            %j = linalg.index 1 : index
            %v = tensor.extract %x[%row, %j] : {MATRIX}
            linalg.yield %v : f32""",
        ),
        (floats(3, 2), integers(2, 0), floats(2, 2)),
        [[4, 5], [0, 1]],
        {
            "out of bounds: 3,": (floats(3, 2), integers(0, 3), floats(2, 2)),
            "out of bounds: -1,": (floats(3, 2), integers(-1, 0), floats(2, 2)),
        },
        is_on_device=True,
    ),
    "a gather of elements": Case(
        f"%x: {ROW}, %at: {INDICES}",
        ROW,
        f"""%n = tensor.dim %at, %c0 : {INDICES}
        %r = tensor.generate %n {{
        ^bb0(%i: index):
          %place = tensor.extract %at[%i] : {INDICES}
          %index = arith.index_cast %place : i32 to index
          %v = tensor.extract %x[%index] : {ROW}
          tensor.yield %v : f32
        }} : {ROW}""",
        (floats(3), integers(2, 2, 0, 1)),
        [2, 2, 0, 1],
        {"out of bounds: 70,": (floats(3), integers(2, 70))},
        is_on_device=True,
    ),
    "a pool": Case(
        "%x: tensor<1x1x?xf32>, %w: tensor<?xf32>, %o: tensor<1x1x?xf32>",
        "tensor<1x1x?xf32>",
        """%r = linalg.pooling_ncw_max
            {strides = dense<3> : tensor<1xi64>, dilations = dense<2> : tensor<1xi64>}
            ins(%x, %w : tensor<1x1x?xf32>, tensor<?xf32>)
            outs(%o : tensor<1x1x?xf32>) -> tensor<1x1x?xf32>""",
        (floats(1, 1, 6), floats(2), floats(1, 1, 2)),
        [[[2, 5]]],
        {
            "window .* reads from 0 to 5, in a dimension of 5": (
                floats(1, 1, 5),
                floats(2),
                floats(1, 1, 2),
            )
        },
    ),
    "an index that runs backwards, and one that is divided": Case(
        f"%x: {MATRIX}, %o: {MATRIX}",
        MATRIX,
        generic(
            ["2 - i, j floordiv 2"],
            f"ins(%x : {MATRIX})",
            "%o",
            "^bb0(%v: f32, %out: f32): linalg.yield %v : f32",
        ),
        (floats(3, 2), floats(3, 4)),
        [[4, 4, 5, 5], [2, 2, 3, 3], [0, 0, 1, 1]],
        {
            "reads from -1 to 2": (floats(3, 2), floats(4, 4)),
            "reads from 0 to 2, in a dimension of 2": (floats(3, 2), floats(3, 5)),
        },
    ),
    "an index that wraps around": Case(
        f"%x: {MATRIX}, %o: {MATRIX}",
        MATRIX,
        generic(
            [f"i * {2**62}, (j * 2) mod 4"],
            f"ins(%x : {MATRIX})",
            "%o",
            "^bb0(%v: f32, %out: f32): linalg.yield %v : f32",
        ),
        (floats(1, 3), floats(1, 3)),
        [[0, 2, 0]],
        {
            "a window of": (floats(1, 3), floats(5, 3)),
            "its operand: it reads 2, in a dimension of 2": (
                floats(1, 2),
                floats(1, 3),
            ),
        },
        is_on_device=True,
    ),
    "new sizes": Case(
        "%m: index, %n: index",
        MATRIX,
        f"""%e = tensor.empty(%m, %n) : {MATRIX}
        %r = linalg.fill ins(%zero : f32) outs(%e : {MATRIX}) -> {MATRIX}""",
        (1, 2),
        [[0, 0]],
        {
            f"2\\^48 elements: its sizes are {2**32} x {2**32}": (2**32, 2**32),
            "its sizes are -2 x -3": (-2, -3),
            "its sizes are -2 x 0": (-2, 0),
            r"memory.* 11258999068426\d\d .*bytes": (2**24, 2**24),
        },
    ),
    "a pad": Case(
        f"%x: {ROW}, %low: index",
        "tensor<4xf32>",
        f"""%r = tensor.pad %x low[%low] high[1] {{
          ^bb0(%i: index): tensor.yield %zero : f32
        }} : {ROW} to tensor<4xf32>""",
        (floats(2), 1),
        [0, 0, 1, 0],
        {"its sizes are -1": (floats(5), -6), "4 and 8": (floats(5), 2)},
    ),
    "a cast of a result": Case(
        f"%x: {ROW}",
        "tensor<4xf32>",
        f"""%n = tensor.dim %x, %c0 : {ROW}
        %e = tensor.empty(%n) : {ROW}
        %y = linalg.negf ins(%x : {ROW}) outs(%e : {ROW}) -> {ROW}
        %r = tensor.cast %y : {ROW} to tensor<4xf32>""",
        (floats(4),),
        [0, -1, -2, -3],
        {"expected a size of 4: 4 and 2": (floats(2),)},
    ),
    "a reshape": Case(
        f"%x: {ROW}, %m: index, %n: index",
        "tensor<2x?xf32>",
        f"""%s = tensor.from_elements %m, %n : tensor<2xindex>
        %r = tensor.reshape %x(%s) : ({ROW}, tensor<2xindex>) -> tensor<2x?xf32>""",
        (floats(4), 2, 2),
        [[0, 1], [2, 3]],
        {
            "number of elements: 4 and 6": (floats(4), 2, 3),
            "expected a size of 2: 2 and 1": (floats(4), 1, 4),
            "negative size": (floats(4), 2, 2 - 2**63),
        },
    ),
    "an unpack": Case(
        f"%tiles: tensor<?x2xf32>, %o: {ROW}",
        ROW,
        "%r = linalg.unpack %tiles inner_dims_pos = [0] inner_tiles = [2] into %o"
        f" : tensor<?x2xf32> -> {ROW}",
        (floats(2, 2), floats(3)),
        [0, 1, 2],
        {"do not fit its tensor: 5 and 4": (floats(2, 2), floats(5))},
    ),
    "a step": Case(
        "%step: index",
        "index",
        """%end = arith.constant 9 : index
        %r = scf.for %i = %c0 to %end step %step iter_args(%last = %c0) -> index {
          scf.yield %i : index
        }""",
        (4,),
        8,
        {"the step of 'scf.for' is not positive: 0": (0,), "positive: -1": (-1,)},
    ),
    "a quotient": Case(
        f"%a: {INDICES}, %b: {INDICES}",
        INDICES,
        f"%r = arith.floordivsi %a, %b : {INDICES}",
        (integers(LEAST + 1, -7), integers(-1, 2)),
        [2**31 - 1, -4],
        {
            "'arith.floordivsi' divides by zero": (integers(1, 1), integers(1, 0)),
            "'arith.floordivsi' overflows": (integers(LEAST), integers(-1)),
        },
        is_on_device=True,
    ),
    "a remainder": Case(
        "%a: i32, %b: i32",
        "i32",
        "%r = arith.remsi %a, %b : i32",
        (LEAST, -1),
        0,
        {"'arith.remsi' divides by zero": (1, 0)},
    ),
}


@pytest.mark.parametrize("target", ["reference", "cpu", "sm_89"])
@pytest.mark.parametrize("name", CASES)
def test_checks(name, target, tmp_path):
    case, flag = CASES[name], f"--target={target}"
    (result,) = run(tmp_path, str(case), [*map(np.asarray, case.valid)], 1, flag)
    assert result.tolist() == case.expected
    for message, arguments in case.invalid.items():
        inputs = save_inputs(tmp_path, [*map(np.asarray, arguments)])
        process = call("fpq-run", "-", flag, *inputs, text=str(case))
        if case.is_on_device and target == "sm_89":
            message = message.split(":")[0]
        assert process.returncode == 1, process.stderr
        assert re.search(message, process.stderr), process.stderr


def test_a_window_of_static_sizes(tmp_path):
    """The verifier looks only at its first and last iterations."""
    body = generic(
        ["i, i - j"],
        f"ins(%x : {MATRIX})",
        "%x",
        "^bb0(%v: f32, %o: f32): linalg.yield %v : f32",
    )
    text = str(Case(f"%x: {MATRIX}", MATRIX, body, (), None, {})).replace("?", "4")
    process = call("fpq-run", "-", *save_inputs(tmp_path, [floats(4, 4)]), text=text)
    assert "it reads from -3 to 3, in a dimension of 4" in process.stderr


LANES = "vector<4xf32>"
VECTOR_READS = {
    "transfer_read": "vector.transfer_read %x[%i], %zero, %mask {in_bounds = [true]}"
    f" : {ROW}, {LANES}",
    "mask": "vector.mask %mask { vector.transfer_read %x[%i], %zero"
    f" {{in_bounds = [true]}} : {ROW}, {LANES} }} : vector<4xi1> -> {LANES}",
    "gather": f"vector.gather %x[%i][%steps], %mask, %zeros"
    f" : {ROW}, vector<4xindex>, vector<4xi1>, {LANES} into {LANES}",
    "maskedload": "vector.maskedload %buffer[%i], %mask, %zeros"
    f" : memref<?xf32>, vector<4xi1>, {LANES} into {LANES}",
}


@pytest.mark.parametrize("op", VECTOR_READS)
def test_lanes_that_a_mask_takes(op, tmp_path):
    body = f"""%mask = vector.create_mask %n : vector<4xi1>
      %steps = vector.step : vector<4xindex>
      %zeros = vector.broadcast %zero : f32 to {LANES}
      %buffer = bufferization.to_buffer %x read_only : {ROW} to memref<?xf32>
      %v = {VECTOR_READS[op]}
      %r = vector.reduction <add>, %v : {LANES} into f32"""
    text = str(Case(f"%x: {ROW}, %i: index, %n: index", "f32", body, (), None, {}))
    assert run(tmp_path, text, [floats(5), np.array(3), np.array(2)], 1) == [7]
    inputs = save_inputs(tmp_path, [floats(5), np.array(3), np.array(3)])
    errors = call("fpq-run", "-", *inputs, text=text).stderr
    assert "is out of bounds: its vector starts at 3, in a size of 5" in errors


def test_an_empty_op_reads_nothing(tmp_path):
    lookup, pool = CASES["a lookup"], CASES["a pool"]
    arguments = [floats(0, 0), integers(5), floats(1, 0)]
    assert run(tmp_path, str(lookup), arguments, 1)[0].shape == (1, 0)
    arguments = [floats(1, 1, 1), floats(3), floats(1, 1, 0)]
    assert run(tmp_path, str(pool), arguments, 1)[0].shape == (1, 1, 0)
