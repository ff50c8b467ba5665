"""Runs a matmul's plans on random operands."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._arrays import HOST
from .._builder import ADD, Builder
from .._driver import Stream
from .._kernels import Product, pack
from .._tensor import quantize
from .._types import DYNAMIC, ELEMENTS, F32, Array
from .candidates import Candidates, Matmul, add_product, get_input_type

# No result may be further than this from the exact one, in units of their RMS.
# Rounding to bf16 gives a quarter of it, and a misplaced element far more.
MAX_ERROR = 2**-4
# Past this M the arithmetic takes longer than reading the weights.
MAX_COLD_ROWS = 64
MAX_COPIES = 64

get_stream = functools.cache(Stream)


def count_copies(size: int, cold_bytes: int) -> int:
    """Returns how many copies of `size` bytes calls rotate through."""
    return min(max(-(-cold_bytes // size), 1), MAX_COPIES)


def measure_largest_error(actual: Array, exact: Array) -> float:
    """Returns the largest error of any element, over the RMS. It may be NaN."""
    return float(np.abs(actual - exact).max() / np.sqrt(np.mean(exact**2)))


class Trial:
    """A matmul on `target`, whose weights are read from `cold_bytes` of copies.

    With `has_residual`, another tensor is added to its result.
    """

    def __init__(
        self,
        candidates: Candidates,
        matmul: Matmul,
        target: str,
        cold_bytes: int,
        has_residual: bool = False,
    ) -> None:
        self.candidates, self.matmul, self.target = candidates, matmul, target
        self.place = get_stream() if target.startswith("sm") else HOST
        self.element, self.has_residual = (
            get_input_type(matmul.activations, target),
            has_residual,
        )
        weight = quantize(self.draw(matmul.n, matmul.k), matmul.weights)
        self.weight_values = weight.dequantize()
        activations = "" if matmul.activations == self.element else matmul.activations
        stored, parts = pack(weight, Product("", self.element, activations), target)
        self.weight_bytes = sum(part.nbytes for part in parts)
        count = count_copies(self.weight_bytes, cold_bytes)
        self.copies = [[*map(self.upload, parts)] for _ in range(count)]

        b = Builder()
        y = add_product(b, stored, matmul.k, matmul.activations, target)
        if has_residual:
            residual = b.convert(b.argument((DYNAMIC, matmul.n), self.element), "f32")
            y = b.generic("mn,mn->mn", [y, residual], ADD)
        self.source = b.finish(b.convert(y, self.element)).encode()
        self.inputs: dict[int, tuple[list[Array], list[Any]]] = {}
        self.references: dict[int, Array] = {}

    @staticmethod
    def draw(rows: int, columns: int) -> Array:
        return np.random.default_rng([rows, columns]).standard_normal(
            (rows, columns), F32
        )

    def upload(self, array: Array) -> Any:
        return self.place.lend(self.place.upload(array.copy()))

    def compile(self, plan: str | None = None) -> _native.Module:
        """Returns the kernel of `plan`, or the default one."""
        module = _native.Module(self.source)
        if plan:
            module.attach_plans(
                self.candidates.write_file({self.matmul.key: plan}), "a candidate"
            )
        module.compile(self.target, None)
        return module

    def get_inputs(self, rows: int) -> tuple[list[Array], list[Any]]:
        """Returns the input and any residual, on the host and on the target."""
        if rows not in self.inputs:
            sizes = [self.matmul.k, self.matmul.n][: 1 + self.has_residual]
            arrays = [
                self.draw(rows + 1, size)[1:].astype(ELEMENTS[self.element])
                for size in sizes
            ]
            self.inputs[rows] = arrays, [*map(self.upload, arrays)]
        return self.inputs[rows]

    def decode_operands(self, rows: int) -> list[Array]:
        """Returns what the weights, the input and any residual stand for, in f32."""
        x, *residual = self.get_inputs(rows)[0]
        if self.matmul.activations != self.element:
            x = quantize(x, self.matmul.activations).dequantize()
        return [np.asarray(each, F32) for each in (self.weight_values, x, *residual)]

    def multiply(self, kernel: _native.Module, rows: int, copy: int = 0) -> Any:
        x, *residual = self.get_inputs(rows)[1]
        return self.place.call(kernel, [x, *self.copies[copy], *residual])[0]

    def run(self, kernel: _native.Module, rows: int) -> Array:
        return self.place.download(self.place.take(self.multiply(kernel, rows))).astype(
            F32
        )

    def measure_error(self, kernel: _native.Module, rows: int) -> float:
        """Returns the largest error of any result, over their RMS. It may be NaN."""
        if rows not in self.references:
            w, x, *residual = self.decode_operands(rows)
            self.references[rows] = sum(residual, x @ w.T)
        return measure_largest_error(self.run(kernel, rows), self.references[rows])

    def prepare_calls(
        self, kernel: _native.Module, rows: int
    ) -> tuple[Callable[[], None], int]:
        """Returns what makes some calls and waits for them, and how many they are."""
        count = len(self.copies) if rows <= MAX_COLD_ROWS else min(len(self.copies), 4)

        def make_calls() -> None:
            for copy in range(count):
                self.multiply(kernel, rows, copy)

        self.get_inputs(rows)
        # A graph hides the time that launching takes.
        return self.place.capture(make_calls) if isinstance(
            self.place, Stream
        ) else make_calls, count

    def time(self, kernel: _native.Module, rows: int, seconds: float) -> float:
        """Returns the median time of a call, over three rounds or about `seconds`."""
        make_calls, count = self.prepare_calls(kernel, rows)
        make_calls()
        times: list[float] = []
        while len(times) < 3 or sum(times) < seconds:
            start = time.perf_counter()
            make_calls()
            times.append(time.perf_counter() - start)
        return statistics.median(times) / count
