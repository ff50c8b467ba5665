"""Compares random attentions on every target with exact arithmetic."""

import argparse
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import oracle
from attention import Attention
from targets import CPU_TARGETS, TARGETS, Gpu

from ..matmuls.program import WIDE, draw_scheme, draw_size, pick
from ..runner import add_arguments, run_programs

PATHS = ["reference", "host", *CPU_TARGETS, "sm_89"]
CACHES = ["e4m3", "fp8_row", "fp8_tensor", "int8", "mxfp4", "nvfp4"]


def draw_storage(rng):
    named = oracle.NAMED[pick(rng, *CACHES)]
    return pick(rng, pick(rng, *WIDE), named, named, draw_scheme(rng))


def can_slice(storage):
    if isinstance(storage, str):
        return True
    blocks = (storage.block or ())[:-1]
    return not storage.nested and all(size == oracle.WHOLE for size in blocks)


def draw_attention(rng):
    def chance(probability):
        return bool(rng.random() < probability)

    keys = draw_storage(rng)
    values = pick(rng, keys, draw_storage(rng))
    depth = pick(rng, 32, 64, 80, 128, int(rng.integers(1, 70)))
    is_causal = chance(0.6)
    return Attention(
        batch=pick(rng, (), (), (1,), (2,), (2, 1)),
        key_heads=pick(rng, 1, 2, 3),
        group=pick(rng, 1, 1, 2, 3, 4, 5, 7, 13),
        depth=depth,
        width=pick(rng, depth, depth, int(rng.integers(1, 70))),
        dtype=pick(rng, "f32", *WIDE),
        keys=keys,
        values=values,
        mask=pick(rng, "", "", "", "s", "ts", "bs", "hts", "bhts"),
        is_causal=is_causal,
        window=int(150 ** rng.random()) if is_causal and chance(0.4) else None,
        scale=pick(rng, None, 0.25, -0.125),
        soft_cap=pick(rng, None, None, None, 2.0, 50.0),
        has_sinks=chance(0.25),
        nan_if_all_masked=chance(0.2),
        dynamic=pick(rng, "ts", "ts", "ts", "s", "bts", "bhts", ""),
        is_sliced=can_slice(keys) and can_slice(values) and chance(0.5),
    )


def draw_cases(rng, attention, count, longest):
    """Static sizes are those of the first case."""
    cases = []
    for _ in range(count):
        if not cases or "t" in attention.dynamic:
            tokens = pick(rng, 1, draw_size(rng, 8), draw_size(rng, longest // 4))
        if not cases or "s" in attention.dynamic:
            length = draw_size(rng, longest)
        offset = pick(rng, None, None, None, 0, int(rng.integers(-9, length + 9)))
        cases.append(attention.draw_case(rng, tokens, length, offset))
    return cases


def try_program(seed, count, paths, longest=700):
    """Returns a report of the first fault, or nothing."""
    rng = np.random.default_rng(seed)
    attention = draw_attention(rng)
    drawn = draw_cases(rng, attention, count, longest)
    for path in paths:
        cases = drawn
        if isinstance(TARGETS[path], Gpu):
            # The emulator is slow.
            cases = draw_cases(np.random.default_rng(seed), attention, 3, 200)
        case = cases[0]
        try:
            with tempfile.TemporaryDirectory() as folder:
                results = attention.run(TARGETS[path], Path(folder), cases)
            for case, actual in zip(cases, results, strict=True):
                attention.check(case, actual)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            sizes = f"{case.q.shape} by {case.k.shape}, at offset {case.offset}"
            return f"Seed {seed} fails on {path}: {error}\n{attention}\n{sizes}"
    return ""


def main():
    parser = argparse.ArgumentParser(
        prog="./run campaign attention", description=__doc__
    )
    add_arguments(parser, PATHS, cases=12)
    arguments = parser.parse_args()
    run_programs(arguments, functools.partial(try_program, count=arguments.cases))


if __name__ == "__main__":
    main()
