"""fpq's side: float linalg, through --fpq-quantize and the CPU lowering."""

import ctypes
import itertools
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path

import numpy as np

from .problem import COLD_BYTES, Matrix, Weights, rotation
from .timing import Call

# M is dynamic, so the kernel picks its schedule at run time.
FUNCTION = """
func.func @copy{i}(%x: tensor<?x{k}xf32>) -> tensor<?x{n}xf32> {{
  %w = arith.constant dense_resource<w{i}> : tensor<{n}x{k}xf32>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x{k}xf32>
  %empty = tensor.empty(%m) : tensor<?x{n}xf32>
  %c = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x{n}xf32>)
      -> tensor<?x{n}xf32>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<?x{k}xf32>, tensor<{n}x{k}xf32>)
      outs(%c : tensor<?x{n}xf32>) -> tensor<?x{n}xf32>
  return %y : tensor<?x{n}xf32>
}}
"""


class Fpq:
    def __init__(self, build: Path, cpu: str, threads: int) -> None:
        self.cpu, self.threads = cpu, threads
        self.lib = lib = ctypes.CDLL(str(build / "lib" / "libFPQBench.so"))
        lib.fpqBenchCompile.argtypes = [c_char_p, c_void_p, *[c_char_p] * 3, c_int]
        lib.fpqBenchCompile.restype = c_void_p
        lib.fpqBenchCall.argtypes = [
            *(c_void_p, c_char_p, c_void_p),
            *(c_int64, c_int64, c_void_p),
        ]
        lib.fpqBenchFree.argtypes = [c_void_p]
        lib.fpqBenchAllocate.argtypes = [c_int64]
        lib.fpqBenchAllocate.restype = c_void_p
        lib.fpqBenchRead.argtypes = [c_void_p, c_int64]
        lib.fpqBenchPeak.argtypes = [c_bool, c_int]
        lib.fpqBenchPeak.restype = c_int64
        self.cold_memory: int = lib.fpqBenchAllocate(COLD_BYTES)

    def reader(self, size: int) -> Call:
        """Returns a call that reads `size` bytes from memory."""
        offsets = itertools.cycle(range(0, COLD_BYTES - size + 1, size))
        return lambda: self.lib.fpqBenchRead(self.cold_memory + next(offsets), size)

    def peak(self, int8: bool) -> int:
        """Runs bare multiply-adds, and returns how many operations they were."""
        return int(self.lib.fpqBenchPeak(int8, self.threads))


class FpqMatmul:
    def __init__(
        self, fpq: Fpq, weights: Weights, scheme: str, bits: float, activations: str
    ) -> None:
        self.lib, self.n = fpq.lib, weights.n
        self.stored_bytes = int(weights.n * weights.k * bits / 8)
        self.copies = weights.count_copies(self.stored_bytes)
        text = "".join(
            FUNCTION.format(i=i, n=weights.n, k=weights.k) for i in range(self.copies)
        )
        self.handle = self.lib.fpqBenchCompile(
            text.encode(),
            weights.values.ctypes.data,
            *(option.encode() for option in (scheme, activations, fpq.cpu)),
            fpq.threads,
        )
        if not self.handle:
            raise SystemExit("bench: fpq could not compile the matmul")

    def close(self) -> None:
        self.lib.fpqBenchFree(self.handle)

    def prepare(self, x: Matrix) -> tuple[Call, Matrix]:
        """Returns a call that multiplies by the next copy, and the first product."""
        names = itertools.cycle([b"copy%d" % i for i in rotation(x, self.copies)])
        arguments = (x.ctypes.data, *x.shape)

        def call(output: int | None = None) -> None:
            self.lib.fpqBenchCall(self.handle, next(names), *arguments, output)

        product = np.empty((len(x), self.n), np.float32)
        call(product.ctypes.data)
        return call, product
