"""Runs a module through fpq-compile and a driver, here or under qemu-user."""

import functools
import io
import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from harness import DTYPES, ROOT, TIMEOUT, call, element_type, optimize

ELEMENTS = {"i8": 1, "i32": 3, "i64": 4, "f16": 5, "bf16": 6, "f32": 7, "f64": 8}


def clang(architecture, *arguments, folder):
    target = f"--target={architecture}-linux-gnu"
    command = "clang++-22", target, *arguments
    subprocess.run(command, cwd=folder, check=True, timeout=TIMEOUT)


@functools.cache
def build_driver(architecture):
    folder = tempfile.TemporaryDirectory()
    sources = ROOT / "test/support/driver.cpp", *ROOT.glob("lib/Runtime/**/*.cpp")
    clang(architecture, "-c", f"-I{ROOT}/include", *sources, folder=folder.name)
    return folder


@functools.lru_cache(4)
def stored_types(*types):
    """Returns the rank, or -1 for a scalar, and the dtype of each array."""
    split = optimize(f"func.func private @f({', '.join(types)})", "--fpq-split-tensors")
    return [
        (sizes.count("x"), DTYPES[element]) if element else (-1, np.int64)
        for sizes, element in re.findall(
            r"tensor<((?:[\d?]+x)*)(\w+)>|index|i64", split
        )
    ]


def words(*numbers):
    return np.array(numbers, np.int64).tobytes()


def link(text, folder, architecture, flags, static):
    process = call("fpq-compile", "-", *flags, "-o", folder / "m.o", text=text)
    assert process.returncode == 0 and not process.stderr.count("error"), process.stderr
    driver = Path(build_driver(architecture).name).glob("*.o")
    options = "-fuse-ld=lld", *["-static"] * static
    clang(architecture, *options, "m.o", *driver, folder=folder)
    return folder / "a.out"


def run(module, command, calls, env=None):
    """Returns the results of each call, which is a list of arrays."""
    arguments = stored_types(*(text.split(": ", 1)[1] for text in module.parameters))
    results = stored_types(*(mlir_type for _, mlir_type, _ in module.results))
    request = io.BytesIO()
    for arrays in calls:
        request.write(words(len(arguments)))
        for (rank, _), x in zip(arguments, arrays, strict=True):
            layout = ELEMENTS[element_type(x)], *x.shape, x.nbytes
            request.write(words(rank, *layout * (rank >= 0)) + x.tobytes())
        request.write(words(len(results)))
        for rank, dtype in results:
            request.write(words(rank, np.dtype(dtype).itemsize))
    process = subprocess.run(
        command,
        input=request.getvalue(),
        env=env,
        capture_output=True,
        check=False,
        timeout=TIMEOUT,
    )
    assert process.returncode == 0, (process.returncode, process.stderr[-3000:])
    reply = io.BytesIO(process.stdout)

    def read(dtype, shape):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        array = np.frombuffer(reply.read(size), dtype).reshape(shape)
        return array.astype(np.float32) if dtype == DTYPES["bf16"] else array

    return [
        [read(dtype, read(np.int64, [max(rank, 0)])) for rank, dtype in results]
        for _ in calls
    ]
