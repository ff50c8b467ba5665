"""Runs random programs on every path, and shrinks any on which two disagree."""

import argparse
import dataclasses
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from harness import DTYPES, Module, assert_same_bits, optimize, shape_prefix
from targets import TARGETS, Gpu

from ..runner import add_arguments, run_programs
from .program import Case, Program, expose

PATHS = ["folder", *(name for name in TARGETS if name != "reference")]
CONSTANT = re.compile(
    r"(%\S+) = arith.constant dense(_resource)?<(.*)> : tensor<((?:\d+x)*)(\w+)>"
)


def read_constants(text):
    """Returns what `text` returns, which must be constants alone."""
    blobs, arrays = dict(re.findall(r'(?m)^ +(\S+): "0x.{8}(\w*)"', text)), {}
    for name, is_blob, value, sizes, element in CONSTANT.findall(text):
        shape, dtype = [*map(int, sizes.split("x")[:-1])], np.dtype(DTYPES[element])
        if is_blob or not value or value.startswith('"'):
            x = np.frombuffer(
                bytes.fromhex(blobs[value] if is_blob else value[3:-1]), dtype
            )
        elif value.startswith("0x") or dtype.kind in "iu":
            x = np.array(int(value, 0)).astype(f"u{dtype.itemsize}").view(dtype)
        else:
            x = np.array(float(value)).astype(dtype)
        arrays[name] = np.broadcast_to(x, np.prod(shape, dtype=int)).reshape(shape)
    return [arrays[name] for name in re.findall(r"%\w+", text.split("return")[1])]


def fold(program, cases):
    """Returns each case's results but the product, which does not fold."""
    module = Module()
    for case in cases:
        operands = []
        for operand, x in zip((program.lhs, program.rhs), case, strict=False):
            shape = shape_prefix(x.shape)
            value = module.constant(x)
            operands.append((operand, *operand.write(module, value, shape), shape))
        expose(module, operands)
    passes = "--canonicalize", "--fpq-split-tensors", "--canonicalize"
    text = optimize(
        str(module), *passes, "--mlir-print-elementsattrs-with-hex-if-larger=0"
    )
    assert " = fpq." not in text, "not all has folded"
    arrays = read_constants(text)
    count = len(arrays) // len(cases)
    return [arrays[i : i + count] for i in range(0, len(arrays), count)]


def run(path, program, cases):
    if path == "folder":
        return fold(program, cases)
    calls = (program.list_inputs(x._replace(c=program.arrange(x.c))) for x in cases)
    with tempfile.TemporaryDirectory() as folder:
        return TARGETS[path].run_each(program.write(cases[0]), Path(folder), [*calls])


class Expected:
    """The reference's operands, and the range that the docs allow each output."""

    @np.errstate(all="ignore")
    def __init__(self, program, case, results):
        self.program, self.operands = program, results[:-1]
        a, w, c = (x.astype(float) for x in (*results[-3:-1], case.c))
        w = np.swapaxes(w, -1, -2)
        # BLAS may skip a zero, and so miss a NaN.
        is_bad = ~np.isfinite(a).all(-1, keepdims=True) | ~np.isfinite(c)
        self.is_bad = is_bad | ~np.isfinite(w).all(-2, keepdims=True)
        a, w, c = (np.nan_to_num(x, posinf=0, neginf=0) for x in (a, w, c))
        self.exact, self.weight, self.k = c + a @ w, abs(a) @ abs(w), a.shape[-1]
        self.bound = 2 * (self.k + 2) * (2.0**-24 * (abs(c) + self.weight) + 2.0**-126)
        self.is_promised = abs(c) + self.weight < 2.0**127
        rows, columns = ((x == 0) | (abs(np.log2(abs(x))) <= 100) for x in (a, w))
        self.is_moderate = rows.all(-1, keepdims=True) & columns.all(-2, keepdims=True)

    @np.errstate(all="ignore")
    def check(self, path, results):
        operands = self.operands
        if path == "folder":
            # A static type stores no length.
            operands = [x for x in operands if x.dtype != np.int64]
        for actual, expected in zip(results, operands, strict=False):
            assert_same_bits(actual, expected)
        if path == "folder":
            assert len(results) == len(operands)
            return

        program, target = self.program, TARGETS[path]
        actual = program.arrange(results[-1], back=True).astype(float)
        assert actual.shape == self.exact.shape
        assert not np.isfinite(actual[self.is_bad]).any(), "a NaN was lost"
        schemes = program.rhs.scheme, program.lhs.scheme
        rows = np.prod(actual.shape[:-1])
        slack = target.slack(*schemes, program.lhs.dtype, rows, self.k)
        info = ml_dtypes.finfo(DTYPES[program.result])
        bound = self.bound + slack * self.weight
        if program.result != "f32":
            bound += float(info.eps) / 2 * (abs(self.exact) + bound)
            bound += float(info.smallest_subnormal) / 2
        is_promised = self.is_promised & ~self.is_bad
        is_promised &= abs(self.exact) + bound < float(info.max)
        is_promised &= self.is_moderate | (not isinstance(target, Gpu))
        wrong = is_promised & ~(abs(actual - self.exact) <= bound)
        assert not wrong.any(), (
            f"at {np.argwhere(wrong)[0]}: {actual[wrong][0]} is not"
            f" {self.exact[wrong][0]} within {bound[wrong][0]}"
        )


def find_faults(program, cases, paths):
    """Yields each path that fails, the cases that may be to blame, and a complaint."""
    expected = None
    for path in ("reference", *paths):
        suspects = cases
        try:
            results = run(path, program, cases)
            expected = expected or [
                *map(functools.partial(Expected, program), cases, results)
            ]
            for case, wanted, actual in zip(cases, expected, results, strict=True):
                suspects = [case]
                wanted.check(path, actual)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            yield path, suspects, str(error)
            if not expected:
                return


def simplify(program, case):
    for side in ("lhs", "rhs"):
        for operand in getattr(program, side).simplify():
            yield dataclasses.replace(program, **{side: operand}), case
    for field, plain in (("linalg", ""), ("dynamic", ""), ("is_constant", False)):
        if getattr(program, field) != plain:
            yield dataclasses.replace(program, **{field: plain}), case
    for index, size in program.measure(case).items():
        unit = max(program.lhs.hadamard, program.rhs.hadamard) if index == "k" else 1
        middle = size // unit // 2 * unit
        if middle == 0:
            continue
        for half in (np.s_[:middle], np.s_[middle:]):
            arrays = (
                x[tuple(half if i == index else np.s_[:] for i in indices)].copy()
                for x, indices in zip(case, program.indices, strict=True)
            )
            yield program, Case(*arrays)
    if case.c.any():
        yield program, case._replace(c=np.zeros_like(case.c))


def shrink(program, path, cases, complaint):
    if middle := len(cases) // 2:
        attempts = (program, cases[:middle]), (program, cases[middle:])
    else:
        attempts = ((simpler, [case]) for simpler, case in simplify(program, *cases))
    for simpler, fewer in attempts:
        if fault := next(find_faults(simpler, fewer, [path]), None):
            return shrink(simpler, *fault)
    return f"{path}: {complaint}\n{program.write(cases[0])}\n{cases}"


def try_program(seed, count, paths, shrinks=True, work=None):
    """Returns a report of the first fault, or nothing.

    It raises pytest's skip on a path that this machine cannot run.
    """
    rng = np.random.default_rng(seed)
    program = Program.draw(rng)
    cases = [program.draw_case(rng, work=work)]
    cases += [program.draw_case(rng, cases[0], work) for _ in range(count - 1)]
    if not (faults := [*find_faults(program, cases, paths)]):
        return ""
    report = shrink(program, *faults[0]) if shrinks else faults[0][2]
    return f"Seed {seed} fails on {', '.join(path for path, *_ in faults)}. {report}"


def main():
    parser = argparse.ArgumentParser(prog="./run campaign", description=__doc__)
    add_arguments(parser, PATHS, cases=50)
    parser.add_argument(
        "--work", type=int, help="make products of more multiply-adds rarer"
    )
    parser.add_argument("--no-shrink", action="store_true")
    arguments = parser.parse_args()
    attempt = functools.partial(
        try_program,
        count=arguments.cases,
        shrinks=not arguments.no_shrink,
        work=arguments.work,
    )
    run_programs(arguments, attempt)


if __name__ == "__main__":
    main()
