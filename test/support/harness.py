"""Builds small modules, and runs them through the tools."""

import functools
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

import gpu
from fpq._builder import Builder, Value, spell_type

ROOT = Path(__file__).resolve().parents[2]
BIN = gpu.BUILD / "bin"
# Where fpq's own tools are.
TOOLS = Path(os.environ.get("FPQ_SANITIZED", BIN))
# Of the two chips, the first converts to FP8 alone, and the second to FP4 and FP6 too.
PATHS = ["folder", "reference", "cpu", "sm_89", "sm_100a"]
# In seconds. The campaign runs outside pytest, whose own limit would not hold.
TIMEOUT = 500
DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f64": np.float64,
    "i8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}


def element_type(array):
    if array.dtype == np.int8:
        return "i8"
    return next(name for name, dtype in DTYPES.items() if array.dtype == dtype)


def shape_prefix(shape):
    return "".join(f"{size}x" for size in shape)


def typed(name, array, scheme=None, dynamic=False):
    """Returns the builder's value of `array`'s type, or of its quantized type."""
    shape = ("?",) * array.ndim if dynamic else array.shape
    element = element_type(array)
    return Value(
        name, spell_type(shape, element, scheme and str(scheme)), shape, element
    )


def tensor_type(array, dynamic=False):
    return typed("", array, None, dynamic).type


def quantized_type(array, scheme, dynamic=False):
    return typed("", array, scheme, dynamic).type


def literal(array):
    data = f'"0x{array.tobytes().hex()}"' if array.size else ""
    return f"dense<{data}> : {tensor_type(array)}"


class Module:
    """One function, with many cases in it, since compiling takes the time."""

    def __init__(self):
        self.builder, self.inputs, self.results = Builder(), [], []
        self.parameters, self.lines = self.builder.parameters, self.builder.lines

    def argument(self, array, dynamic=False):
        return self.parameter(tensor_type(array, dynamic), [array])

    def parameter(self, mlir_type, arrays):
        self.inputs += arrays
        return self.builder.parameter(mlir_type)

    def constant(self, array):
        return self.op(f"arith.constant {literal(array)}")

    def op(self, text):
        return self.builder.op(text)

    def quantize(self, value, array, scheme, dynamic=False, attributes=""):
        types = tensor_type(array, dynamic), quantized_type(array, scheme, dynamic)
        return self.op(f"fpq.quantize {value} {attributes} : {types[0]} -> {types[1]}")

    def dequantize(self, value, array, scheme, dynamic=False):
        """Decodes to f32."""
        return self.builder.dequantize(typed(value, array, scheme, dynamic)).name

    def assemble(self, parts, array, scheme, supply):
        values = ", ".join(map(supply, parts))
        types = ", ".join(map(tensor_type, parts))
        return self.op(
            f"fpq.assemble {values} : {types} -> {quantized_type(array, scheme)}"
        )

    def operand(self, array, scheme, dynamic=False, constant=False):
        """Returns `array`, quantized unless `scheme` is None, and its type."""
        value = self.constant(array) if constant else self.argument(array, dynamic)
        dynamic = dynamic and not constant
        if scheme is None:
            return value, tensor_type(array, dynamic)
        return self.quantize(value, array, scheme, dynamic), quantized_type(
            array, scheme, dynamic
        )

    def matmul(self, lhs, rhs, c, dynamic=False):
        init, result = self.argument(c, dynamic), tensor_type(c, dynamic)
        operands = (
            f"ins({lhs[0]}, {rhs[0]} : {lhs[1]}, {rhs[1]}) outs({init} : {result})"
        )
        self.result(self.op(f"fpq.matmul {operands} -> {result}"), result)

    def result(self, value, mlir_type, arrays=1):
        self.results.append((value, mlir_type, arrays))

    def __str__(self):
        results = (Value(name, kind, (), "") for name, kind, _ in self.results)
        return self.builder.finish(*results)

    def run(self, folder, *flags, env=None):
        outputs = sum(count for _, _, count in self.results)
        return run(folder, str(self), self.inputs, outputs, *flags, env=env)

    def refusal(self, folder, *flags):
        """Returns the message that the run fails with."""
        process = call(
            "fpq-run", "-", *flags, *save_inputs(folder, self.inputs), text=str(self)
        )
        assert process.returncode == 1, process.stderr
        return process.stderr


def call(tool, *arguments, text=None, env=None):
    command = [str(TOOLS / tool), *map(str, arguments)]
    chips = [word for word in command if word.startswith("--target=sm_")]
    if tool == "fpq-run" and chips and not env:
        command, env = gpu.LAUNCHER + command, gpu.environment(chips[0])
    return subprocess.run(
        command,
        env=env,
        input=text,
        capture_output=True,
        text=True,
        check=False,
        timeout=TIMEOUT,
    )


def optimize(text, *flags):
    process = call("fpq-opt", *flags, text=text)
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


@functools.cache
def named_schemes():
    refusal = call("fpq-opt", "--fpq-quantize=weights=?", text="").stderr
    return refusal.partition("the known ones are ")[2].split("\n")[0].split(", ")


def save_inputs(folder, inputs):
    for index, array in enumerate(inputs):
        if array.dtype == ml_dtypes.bfloat16:
            array = array.astype(np.float32)
        np.save(folder / f"in{index}.npy", array)
    return [f"--input={folder}/in{index}.npy" for index in range(len(inputs))]


def run(folder, text, inputs, outputs, *flags, env=None):
    """Runs `main` under fpq-run, and returns its results."""
    process = call(
        "fpq-run",
        "-",
        *flags,
        *save_inputs(folder, inputs),
        *(f"--output={folder}/out{index}.npy" for index in range(outputs)),
        text=text,
        env=env,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return [np.load(folder / f"out{index}.npy") for index in range(outputs)]


def run_on(path, module, folder):
    if path != "folder":
        return module.run(folder, f"--target={path}")
    folded = optimize(str(module), "--canonicalize")
    assert not re.search("fpq.(quantize|dequantize|hadamard)", folded)
    outputs = sum(count for _, _, count in module.results)
    return run(folder, folded, [], outputs, "--target=reference")


def awkward_values(rng, shape, dtype=np.float32):
    """Rows of every magnitude, with zeros, ties and values that are not finite."""
    x = rng.standard_normal(shape)
    x = np.where(rng.random((*shape[:-1], 1)) < 0.3, np.round(x * 8) / 8, x)
    x *= 2.0 ** rng.choice([0, 0, -9, 9, -60, 60, -128, -140, 125], (*shape[:-1], 1))
    x *= rng.random((*shape[:-1], 1)) > 0.1
    for special in (np.nan, np.inf, -np.inf, -0.0):
        x[rng.random(shape) < 0.001] = special
    with np.errstate(all="ignore"):
        return x.astype(dtype)


def assert_same_bits(actual, expected):
    """NaNs match each other; zeros match only with their sign."""
    assert actual.shape == expected.shape
    if expected.dtype.kind in "iu":
        np.testing.assert_array_equal(actual.view(expected.dtype), expected)
        return
    actual, expected = (
        np.where(np.isnan(x), np.float32("nan"), x.astype(np.float32)).view(np.uint32)
        for x in (actual, expected)
    )
    np.testing.assert_array_equal(actual, expected)


def relative_rms(actual, expected):
    error = actual.astype(np.float64) - expected
    return np.linalg.norm(error) / np.linalg.norm(expected)


def assert_product(actual, a, w, c, slack=0):
    """Checks the documented bound on `c + a * transpose(w)`, with a target's slack."""
    a, w = a.astype(np.float64), np.swapaxes(w, -1, -2).astype(np.float64)
    exact = c.astype(np.float64) + a @ w
    bound = (
        2 * (a.shape[-1] + 2) * 2.0**-24 * (np.abs(c.astype(float)) + abs(a) @ abs(w))
    )
    bound += slack * (abs(a) @ abs(w))
    if c.dtype != np.float32:
        info = ml_dtypes.finfo(c.dtype)
        bound += (
            float(info.eps) / 2 * (abs(exact) + bound)
            + float(info.smallest_subnormal) / 2
        )
    assert actual.shape == exact.shape
    excess = ~(np.abs(actual - exact) <= bound)
    assert not excess.any(), (np.argwhere(excess)[0], actual[excess], exact[excess])
