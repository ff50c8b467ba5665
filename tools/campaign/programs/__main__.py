"""Runs random functions on the reference target, the CPU and an emulated GPU.

Each must give what NumPy does, and leave the arguments that it does not update.
"""

import argparse
import ctypes
import functools
import multiprocessing
import os
import signal
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import fpq
import gpu

from .in_iree import run_in_iree
from .program import Program

TARGETS = ["reference", "cpu", "pass", "sm_89"]
# "pass" is the CPU after `--fpq-quantize`, to a scheme that rounds nothing.
PASS_OPTIONS = "weights=<f32> embeddings=true remarks=false"
# A program takes about a second. The second limit is for one that waits.
PROCESSOR_SECONDS, SECONDS = 60, 600


def find_difference(actual, expected):
    actual = np.asarray(actual)
    if actual.shape != expected.data.shape:
        return f"{expected} has the shape {actual.shape}, not {expected.data.shape}"
    wrong = actual != expected.data
    if expected.bound is not None:
        distance = abs(actual.astype(float) - expected.data.astype(float))
        wrong = ~(distance <= expected.bound)
    if not wrong.any():
        return ""
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"{expected} at {at} is {actual[at]}, not {expected.data[at]}"


def compile_for(text, target):
    if target == "pass":
        return fpq.compile(text, quantize=PASS_OPTIONS)
    return fpq.compile(text, target)


def run_in_process(program, target):
    """Returns each result and argument beside its expected value."""
    is_gpu = target.startswith("sm")

    def to_target(value):
        if value.shape is None:
            return value.data.item()
        return fpq.to_device(value.data.copy()) if is_gpu else value.data.copy()

    def to_host(x):
        return x.numpy() if isinstance(x, fpq.DeviceArray) else x

    arguments = [*map(to_target, program.arguments)]
    results = compile_for(program.text, target)(*arguments)
    results = [results] if len(program.results) == 1 else [*(results or ())]
    actual = map(to_host, results + arguments)
    expected = program.results + program.arguments_after
    return zip(actual, expected, strict=True)


def check(program, target):
    """Returns what is wrong with the program's results, or nothing."""
    try:
        is_iree = target == "iree"
        pairs = run_in_iree(program) if is_iree else run_in_process(program, target)
    except fpq.Error as error:
        return str(error)
    return next(filter(None, (find_difference(*pair) for pair in pairs)), "")


def check_apart(program, targets):
    """Returns the first target that fails and why, even by a crash or a hang."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def check_each():
        signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
        signal.alarm(SECONDS)
        for target in targets:
            sender.send(check(program, target))

    child = context.Process(target=check_each)
    child.start()
    sender.close()
    try:
        for target in targets:
            if complaint := receiver.recv():
                return target, complaint
    except EOFError:
        child.join()
        return target, f"the process ended with status {child.exitcode}"
    finally:
        child.kill()
        child.join()
    return None


def try_program(seed, ops, targets, shrinks):
    """Returns a report on the shortest start of the program that fails, or nothing."""
    program = Program.draw(seed, ops)
    if not (fault := check_apart(program, targets)):
        return ""
    if not shrinks:
        return f"Seed {seed} fails on {fault[0]}: {fault[1]}"
    for fewer in range(1, ops):
        shorter = Program.draw(seed, fewer)
        if smaller := check_apart(shorter, fault[:1]):
            program, fault = shorter, smaller
            break
    scalars = [f"{x} = {x.data}" for x in program.arguments if x.shape is None]
    return f"Seed {seed} fails on {fault[0]}: {fault[1]}\n{program.text}\n{scalars}"


def prepare_worker(targets):
    """Has the emulator stand in for the driver, unless a card is to be used."""
    warnings.simplefilter("ignore", fpq.Remark)
    # No program comes twice, so none is worth keeping.
    os.environ["FPQ_CACHE_DIR"] = os.devnull
    for target in targets:
        if target.startswith("sm") and not gpu.DEVICE:
            os.environ.update(gpu.emulating(gpu.capability(target)))
            ctypes.CDLL(gpu.EMULATOR)
        # Each child would otherwise set LLVM up again.
        if target != "iree":
            compile_for("func.func @main() { return }", target)


def main():
    parser = argparse.ArgumentParser("./run campaign programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first program's")
    parser.add_argument("--programs", type=int, default=100)
    parser.add_argument("--ops", type=int, default=6, help="drawn for each program")
    parser.add_argument(
        "--targets", nargs="+", default=TARGETS, help="one GPU at most; also iree"
    )
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--jobs", type=int, help="by default, one for each processor")
    options = parser.parse_args()
    attempt = functools.partial(
        try_program,
        ops=options.ops,
        targets=options.targets,
        shrinks=not options.no_shrink,
    )
    seeds, failures = range(options.seed, options.seed + options.programs), 0
    with ProcessPoolExecutor(
        options.jobs, initializer=prepare_worker, initargs=[options.targets]
    ) as pool:
        for seed, report in zip(seeds, pool.map(attempt, seeds), strict=True):
            print(report or f"Seed {seed} passes.", flush=True)
            failures += bool(report)
    print(
        f"{failures} of {len(seeds)} programs failed on {', '.join(options.targets)}."
    )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
