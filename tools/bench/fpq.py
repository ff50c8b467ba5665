"""fpq's side: float linalg, through --fpq-quantize and the CPU lowering."""

import ctypes
import functools
import itertools
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fpq._builder import Builder
from fpq._types import DYNAMIC

from .problem import COLD_BYTES, Matrix, Weights, count_turns
from .timing import Call


def write_matmuls(count: int, n: int, k: int, element: str = "f32") -> str:
    """Returns functions f0, f1 and so on, which multiply by the weights w0, w1..."""
    text = ""
    for i in range(count):
        b = Builder()
        # M is dynamic, so the kernel picks its schedule at run time.
        x, w = b.argument((DYNAMIC, k), element), b.resource(f"w{i}", (n, k), element)
        product = f"%r = arith.mulf %a, %b : {element}"
        text += b.finish(b.generic("mk,nk->mn", [x, w], product, element), name=f"f{i}")
    return text


class Fpq:
    def __init__(self, build: Path, cpu: str, threads: int) -> None:
        self.cpu, self.threads = cpu, threads
        self.lib = lib = ctypes.CDLL(str(build / "lib" / "libFPQBench.so"))
        lib.fpqBenchCompile.argtypes = [c_char_p, c_void_p, c_char_p, c_char_p]
        lib.fpqBenchCompile.restype = c_void_p
        lib.fpqBenchCall.argtypes = [
            *(c_void_p, c_char_p, c_void_p),
            *(c_int64, c_int64, c_void_p),
        ]
        lib.fpqBenchFree.argtypes = [c_void_p]
        lib.fpqBenchAllocate.argtypes = [c_int64]
        lib.fpqBenchAllocate.restype = c_void_p
        lib.fpqBenchRead.argtypes = [c_void_p, c_int64]
        lib.fpqBenchQuantize.argtypes = [c_char_p, c_void_p, c_int64, c_int64]
        lib.fpqBenchStoredBytes.argtypes = [c_char_p, c_int64, c_int64]
        lib.fpqBenchStoredBytes.restype = c_int64
        lib.fpqBenchEngine.restype = c_char_p
        lib.fpqBenchPeak.argtypes = [c_char_p, c_bool, c_int]
        lib.fpqBenchPeak.restype = c_int64
        lib.fpqBenchSetThreads(threads)

    @functools.cached_property
    def cold_memory(self) -> int:
        return int(self.lib.fpqBenchAllocate(COLD_BYTES))

    def reader(self, size: int) -> Call:
        """Returns a call that reads `size` bytes from memory."""
        offsets = itertools.cycle(range(0, COLD_BYTES - size + 1, size))
        return lambda: self.lib.fpqBenchRead(self.cold_memory + next(offsets), size)

    def peak(self, engine: str) -> int:
        """Runs bare multiply-adds, and returns how many operations they were."""
        only_avx2 = self.cpu != "host"
        return int(self.lib.fpqBenchPeak(engine.encode(), only_avx2, self.threads))

    def quantize(self, scheme: str, x: Matrix) -> None:
        self.lib.fpqBenchQuantize(scheme.encode(), x.ctypes.data, *x.shape)


class FpqModule:
    """Functions f0, f1 and so on, of one matrix. Their resources read `data`."""

    def __init__(
        self,
        fpq: Fpq,
        text: str,
        data: NDArray[np.generic],
        passes: str = "",
    ) -> None:
        self.lib = fpq.lib
        self.handle = self.lib.fpqBenchCompile(
            text.encode(),
            data.ctypes.data,
            passes.encode(),
            fpq.cpu.encode(),
        )
        if not self.handle:
            raise SystemExit("bench: fpq could not compile the module")

    def close(self) -> None:
        self.lib.fpqBenchFree(self.handle)

    def rotate(self, x: Matrix, count: int) -> Call:
        """Returns a call of the next of the first `count` functions."""
        names = itertools.cycle([b"f%d" % i for i in range(count)])
        address = x.ctypes.data
        return lambda: self.lib.fpqBenchCall(
            self.handle, next(names), address, *x.shape, None
        )

    def evaluate(self, x: Matrix, size: int) -> Matrix:
        """Returns the first result of f0, flat, in an array of `size` floats."""
        result = np.empty(size, np.float32)
        self.lib.fpqBenchCall(
            self.handle, b"f0", x.ctypes.data, *x.shape, result.ctypes.data
        )
        return result


class FpqMatmul(FpqModule):
    def __init__(
        self, fpq: Fpq, weights: Weights, scheme: str, activations: str
    ) -> None:
        self.n, n, k = weights.n, weights.n, weights.k
        self.stored_bytes: int = fpq.lib.fpqBenchStoredBytes(scheme.encode(), n, k)
        names = (name.encode() for name in (scheme, activations, fpq.cpu))
        self.engine: str = fpq.lib.fpqBenchEngine(*names).decode()
        self.copies = weights.count_copies(self.stored_bytes)
        text = write_matmuls(self.copies, n, k)
        # A scheme that is spelled out has spaces, which would end the option.
        value = f"{{{scheme}}}" if scheme.startswith("<") else scheme
        options = f"weights={value} activations={activations} remarks=false"
        super().__init__(fpq, text, weights.values, f"fpq-quantize{{{options}}}")

    def prepare(self, x: Matrix) -> tuple[Call, Matrix]:
        """Returns a call that multiplies by the next copy, and the first product."""
        product = self.evaluate(x, len(x) * self.n).reshape(len(x), self.n)
        return self.rotate(x, count_turns(x, self.copies)), product
