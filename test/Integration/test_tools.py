"""fpq-run and fpq-opt as users meet them: files, flags and mistakes."""

import io
import json

import ml_dtypes
import numpy as np
import pytest

from harness import call, run

X = np.arange(6, dtype=np.float32).reshape(2, 3) / 4

DOUBLE = """
func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %y = arith.addf %x, %x : tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}"""


def identity(*types):
    parameters = ", ".join(f"%x{i}: {t}" for i, t in enumerate(types))
    values, listed = ", ".join(f"%x{i}" for i in range(len(types))), ", ".join(types)
    return (
        f"func.func @main({parameters}) -> ({listed}) {{ return {values} : {listed} }}"
    )


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def run_files(folder, text, contents, *flags):
    inputs = [folder / f"x{index}.npy" for index in range(len(contents))]
    for path, content in zip(inputs, contents, strict=True):
        path.write_bytes(content)
    (folder / "model.mlir").write_text(text)
    flags = *flags, *(f"--input={path}" for path in inputs), f"--output={folder}/y.npy"
    return call("fpq-run", folder / "model.mlir", *flags)


def assert_refused(folder, text, contents, message, *flags):
    (folder / "y.npy").write_text("precious")
    process = run_files(folder, text, contents, *flags)
    assert process.returncode == 1, process.stderr
    assert message in process.stderr
    assert (folder / "y.npy").read_text() == "precious"
    assert not list(folder.glob("y.npy?*"))


SAVINGS = {
    "fortran": saved(np.asfortranarray(X)),
    "float64": saved(X.astype(np.float64)),
    "float16": saved(X.astype(np.float16)),
    "big endian": saved(np.asfortranarray(X.astype(">f8"))),
    "version 2": saved(X, (2, 0)),
    "version 3": saved(X, (3, 0)),
    "python 2": saved(X).replace(b"(2, 3), }  ", b"(2L, 3L), }"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_arrays_as_numpy_saves_them(saving, tmp_path):
    assert run_files(tmp_path, DOUBLE, [SAVINGS[saving]]).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * X, strict=True)


def test_every_kind_of_argument(tmp_path):
    cube = np.asfortranarray(np.arange(24, dtype=np.int32).reshape(2, 3, 4))
    # Rounded through f32, this would be a tie, and go down to 1.
    above_tie = np.array([1 + 2**-8 + 2**-40])
    cases = {
        "tensor<2x?x4xi64>": (cube, cube.astype(np.int64)),
        "tensor<1xbf16>": (above_tie, np.array([1 + 2**-7], np.float32)),
        "tensor<3xi1>": (np.array([True, False, True]),) * 2,
        "tensor<2xi8>": (np.array([255, 1], np.uint8), np.array([-1, 1], np.int8)),
        "tensor<0x3xf16>": (np.zeros((0, 3), np.float16),) * 2,
        "tensor<f64>": (np.array(0.1),) * 2,
        "f32": (np.array(2.5, np.float32),) * 2,
        "index": (np.array(-7),) * 2,
    }
    inputs, expected = zip(*cases.values(), strict=True)
    results = run(tmp_path, identity(*cases), inputs, len(cases))
    for actual, array in zip(results, expected, strict=True):
        np.testing.assert_array_equal(actual, array, strict=True)


def test_bfloat16_as_ml_dtypes_saves_it(tmp_path):
    content = saved(X.astype(ml_dtypes.bfloat16))
    assert run_files(tmp_path, identity("tensor<2x3xbf16>"), [content]).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X, strict=True)


BAD_ARRAYS = {
    "x0.npy': is truncated: its shape needs 24 bytes of data, but it has 20": saved(X)[
        :-4
    ],
    "is truncated in its header": saved(X)[:20],
    "holds more than one array": saved(X) * 2,
    "is empty": b"",
    "is no .npy file": b"1,2,3\n",
    "is an archive": b"PK\x03\x04",
    "has the unknown .npy version 9": b"\x93NUMPY\x09" + saved(X)[7:],
    "has a malformed header": saved(X).replace(b"shape", b"sh@pe"),
    "has shape [3, 2], but tensor<?x3xf32> is expected": saved(X.T),
    "has shape [6], but": saved(X.ravel()),
    "holds int64, but tensor<?x3xf32> is expected": saved(X.astype(np.int64)),
    "has dtype '<c8'": saved(X.astype(np.complex64)),
    "holds records": saved(np.zeros(2, [("a", "f4")])),
    "the value at [0, 1] does not fit f32": saved(X.astype(float) * 1e300),
    "has a shape that is too large": saved(X).replace(
        b"(2, 3), }" + b" " * 18, b"(9000000000000000000, 3), }"
    ),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays(message, tmp_path):
    assert_refused(tmp_path, DOUBLE, [BAD_ARRAYS[message]], message)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--entry=forward", "has no function 'forward'; it has main"),
        ("--cpu=pentium9", "unknown processor 'pentium9'"),
        ("--triple=riscv64-linux-gnu", "this machine cannot run code for riscv64"),
        ("--target=tpu", "tpu"),
        ("--threads=0", "expected 1 to 1024 threads, but got 0"),
        ("--input=x0.npy", "needs 1 --input (tensor<?x3xf32>), but got 2"),
        ("--output=z.npy", "needs 1 --output"),
    ],
)
def test_bad_flags(flag, message, tmp_path):
    assert_refused(tmp_path, DOUBLE, [saved(X)], message, flag)


ANY = "tensor<?x?xf32>"
MISFITS = {
    "the operands of a matmul disagree on": f"""
      %y = fpq.matmul ins(%a, %b : {ANY}, {ANY}) outs(%a : {ANY}) -> {ANY}""",
    "the operands of 'linalg.matmul' disagree on a size": f"""
      %y = linalg.matmul ins(%a, %b : {ANY}, {ANY}) outs(%a : {ANY}) -> {ANY}""",
    "the operands of 'arith.addf' disagree on a size": f"""
      %y = arith.addf %a, %b : {ANY}""",
    "'tensor.cast' expected a size of 9": f"""
      %z = tensor.cast %a : {ANY} to tensor<9x9xf32>
      %y = tensor.cast %z : tensor<9x9xf32> to {ANY}""",
    "a slice runs past its tensor": f"""
      %z = tensor.extract_slice %a[1, 0] [2, 2] [1, 1] : {ANY} to tensor<2x2xf32>
      %y = tensor.cast %z : tensor<2x2xf32> to {ANY}""",
    "'tensor.concat' disagree on a size": f"""
      %y = tensor.concat dim(0) %a, %b : ({ANY}, {ANY}) -> {ANY}""",
}


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("message", MISFITS)
def test_dynamic_sizes_that_disagree(message, target, tmp_path):
    text = f"""func.func @main(%a: {ANY}, %b: {ANY}) -> {ANY} {{ {MISFITS[message]}
      return %y : {ANY} }}"""
    contents = [saved(X), saved(X.T)]
    assert_refused(tmp_path, text, contents, message, f"--target={target}")


def test_assertion_in_a_parallel_loop(tmp_path):
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %zero = arith.constant 0.0 : f32
      %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>)
        (%value: f32, %_: f32) {
          %fine = arith.cmpf oeq, %value, %zero : f32
          cf.assert %fine, "100% wrong"
          linalg.yield %value : f32
        }
      return %y : tensor<?xf32>
    }"""
    x = np.zeros(1_000_000, np.float32)
    x[-1] = 1
    assert_refused(tmp_path, text, [saved(x)], "model.mlir:6:11: 100% wrong")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @main(", "model.mlir:1:"),
        (identity("memref<2x3xf32>"), "has a 'memref<2x3xf32>' in its signature"),
        (
            DOUBLE.replace(
                "arith.addf %x, %x :", "func.call @gone(%x) : (tensor<?x3xf32>) ->"
            )
            + "func.func private @gone(tensor<?x3xf32>) -> tensor<?x3xf32>",
            "gone",
        ),
        (
            """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
              %w = arith.constant dense_resource<lost> : tensor<2x3xf32>
              return %w : tensor<2x3xf32> }""",
            "the blob of constant 'lost' is missing",
        ),
    ],
)
def test_bad_modules(text, message, tmp_path):
    assert_refused(tmp_path, text, [saved(X)], message)


def test_benchmark_leaves_its_input_alone(tmp_path):
    process = run_files(tmp_path, DOUBLE, [saved(X)], "--benchmark")
    (line,) = process.stdout.splitlines()
    timing = json.loads(line)
    assert timing["compile_ms"] > 0 and 0 < timing["best_ms"] <= timing["median_ms"]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * X)


def test_fpq_opt_keeps_the_old_output_on_failure(tmp_path):
    output = tmp_path / "out.mlir"
    output.write_text("precious")
    process = call("fpq-opt", "--fpq-quantize=weights=fp5", "-o", output, text=DOUBLE)
    assert process.returncode == 1
    assert output.read_text() == "precious"
    assert list(tmp_path.iterdir()) == [output]


def test_bytecode_of_a_later_version_is_refused(tmp_path):
    path = tmp_path / "q.mlirbc"
    text = identity("!fpq.tensor<4xf32, mxfp4>")
    assert call("fpq-opt", "--emit-bytecode", "-o", path, text=text).returncode == 0
    # The dialect's version section: its id, its length, and 1, as varints.
    content = path.read_bytes()
    assert content.count(b"\x07\x03\x03") == 1
    path.write_bytes(content.replace(b"\x07\x03\x03", b"\x07\x03\x63"))
    process = call("fpq-opt", path)
    assert process.returncode == 1
    assert "has version 49 of the fpq dialect" in process.stderr
