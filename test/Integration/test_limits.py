"""Input past a limit is refused by name, with little time and memory to do it in."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest

from harness import BIN, Module, quantized_type, save_inputs, tensor_type

pytestmark = pytest.mark.unsanitized

BINDS = """func.func @main(%x: tensor<?xf32>) -> tensor<4xui8> {
  %w = arith.constant dense_resource<w> : tensor<4xui8>
  return %w : tensor<4xui8> }"""


def call_capped(folder, tool, *arguments, text=BINDS):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    process = subprocess.run(
        [BIN / tool, "-", *arguments],
        input=text,
        cwd=folder,
        preexec_fn=cap,
        capture_output=True,
        text=True,
        check=False,
    )
    return process.returncode, process.stderr


TYPES = {
    "a rank of at most 16": f"{'1x' * 5000}f32, mxfp4",
    "at most 2^48 elements": f"{2**24}x{2**24}x2xf32, mxfp4",
    "a block size of 1 to 1048576": "4xf32, <i4, block = [1048577], scale = f32>",
    "256": f"4xf32, <!fpq.codebook<{[*map(float, range(100_000))]}>>",
}


@pytest.mark.parametrize("message", TYPES)
def test_types(message, tmp_path):
    text = f"func.func private @f(!fpq.tensor<{TYPES[message]}>)"
    status, errors = call_capped(tmp_path, "fpq-opt", text=text)
    assert status == 1 and message in errors.splitlines()[0]


def test_the_largest_types_are_taken(tmp_path):
    codebook = f"!fpq.codebook<{[*map(float, range(256))]}>"
    scheme = f"<{codebook}, block = [1048576], scale = f32>"
    text = (
        f"func.func private @f(!fpq.tensor<{'1x' * 14}{2**24}x{2**24}xf32, {scheme}>)"
    )
    flags = f"--fpq-quantize=weights={{{scheme}}} remarks=false", "--fpq-split-tensors"
    assert call_capped(tmp_path, "fpq-opt", *flags, text=text) == (0, "")


def test_a_huge_splat_is_not_expanded(tmp_path):
    x, w = "tensor<1x65536xf32>", "tensor<65536x65536xf32>"
    text = f"""func.func @main(%x: {x}) -> {x} {{
      %w = arith.constant dense<1.0> : {w}
      %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%x : {x}) -> {x}
      return %y : {x} }}"""
    status, errors = call_capped(tmp_path, "fpq-opt", "--fpq-quantize", text=text)
    assert status == 0 and "more than 2^31 elements" in errors


LONG_AND_EMPTY = [(2**40, 0), (0, 2**40), (2**20, 2**20, 0), (2**20, 0, 2**20)]


@pytest.mark.parametrize("shape", LONG_AND_EMPTY, ids=str)
def test_empty_tensors_fold_at_once(shape, tmp_path):
    x, module = np.empty(shape, np.float32), Module()
    half = x[: len(x) // 2]
    for scheme in ("e2m1", "mxfp4", "nvfp4", "fp8_tensor"):
        value, whole = module.operand(x, scheme, constant=True)
        box, part = f"{[0] * x.ndim} {[*half.shape]}", quantized_type(half, scheme)
        value = module.op(f"fpq.slice {value}{box} : {whole} -> {part}")
        module.result(module.dequantize(value, half, scheme), tensor_type(half))
    flags = "--canonicalize", "-o", "folded"
    assert call_capped(tmp_path, "fpq-opt", *flags, text=str(module)) == (0, "")
    assert "fpq." not in (tmp_path / "folded").read_text()


@pytest.mark.parametrize("shape", LONG_AND_EMPTY, ids=str)
def test_empty_tensors_run_at_once(shape, tmp_path):
    x, module = np.empty(shape, np.float32), Module()
    for scheme in ("e2m1", "mxfp4", "nvfp4", "nf4_dq", "fp8_tensor"):
        value, _ = module.operand(x, scheme, dynamic=True)
        module.result(module.dequantize(value, x, scheme, True), tensor_type(x, True))
    if x.ndim == 2:
        w = np.empty((0, shape[1]), np.float32)
        operands = module.operand(x, "int8", True), module.operand(w, "mxfp4", True)
        module.matmul(*operands, np.empty((len(x), 0), np.float32), dynamic=True)
    inputs = save_inputs(tmp_path, module.inputs)
    assert call_capped(tmp_path, "fpq-run", *inputs, text=str(module)) == (0, "")


def prefix_length(text):
    return len(text).to_bytes(8, "little") + text


def describe(*ranges):
    fields = ({"dtype": "U8", "shape": [4], "data_offsets": each} for each in ranges)
    return prefix_length(json.dumps(dict(zip("wx", fields, strict=False))).encode())


NESTED, GIB = b'{"a":' + b"[" * 500_000, 1 << 30
WEIGHTS = "fpq-compile", "--emit=llvm", "--weights=file"
RECIPE = "fpq-opt", "--fpq-quantize=recipe=file"
FILES = {
    "a header past the limit of 10000 bytes": (
        ("fpq-run", "--input=file"),
        b"\x93NUMPY\x02\x00" + GIB.to_bytes(4, "little"),
    ),
    "a header past the limit of 100000000 bytes": (WEIGHTS, GIB.to_bytes(8, "little")),
    "file': is nested deeper than the limit of 64": (WEIGHTS, prefix_length(NESTED)),
    "does not start where the one before it ends": (WEIGHTS, describe([0, 4], [2, 6])),
    "larger than the limit of 100000000 bytes": (RECIPE, b"{"),
    "is nested deeper than the limit of 64": (RECIPE, NESTED),
}


@pytest.mark.parametrize("message", FILES)
def test_files(message, tmp_path):
    command, start = FILES[message]
    (tmp_path / "file").write_bytes(start)
    os.truncate(tmp_path / "file", 2 * GIB if "bytes" in message else 1 << 20)
    status, errors = call_capped(tmp_path, *command)
    assert status == 1 and message in errors


def test_unsigned_weights_bind(tmp_path):
    (tmp_path / "file").write_bytes(describe([0, 4]) + bytes(4))
    assert call_capped(tmp_path, *WEIGHTS) == (0, "")
