"""Every schedule at full and ragged sizes, against PyTorch and against itself."""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from fpq._arrays import Cuda
from fpq._errors import Error
from fpq._types import Array
from fpq.tuning.candidates import Candidates, Matmul, list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial
from fpq.tuning.worker import Settings, Worker

from .stage import (
    IS_REHEARSAL,
    TORCH_DEVICE,
    WORKERS,
    Mismatch,
    check_close,
    check_same_bits,
)

# Between them, they take every table of schedules on each chip.
PAIRINGS = [
    ("mxfp4", "bf16"),
    ("fp8_block", "fp8_group"),
    ("nvfp4", "nvfp4"),
    ("int4", "f16"),
]
# N, K, and each M. The second shape ends inside a tile along each of them.
SHAPES: list[tuple[int, int, tuple[int, ...]]] = [
    (4096, 4096, (16, 512)),
    (4099, 4000, (1, 333)),
]
REPEATS = 50
if IS_REHEARSAL:
    PAIRINGS, SHAPES, REPEATS = PAIRINGS[1:2], [(128, 256, (16,)), (131, 300, (3,))], 2


@functools.cache
def multiply_in_torch(trial: Trial, rows: int) -> Array:
    w, x = (
        torch.tensor(each, device=TORCH_DEVICE) for each in trial.decode_operands(rows)
    )
    return (x @ w.T).cpu().numpy()


def check_plan(trial: Trial, plan: str, counts: tuple[int, ...]) -> None:
    kernel = trial.compile(plan)
    for rows in counts:
        try:
            first = trial.run(kernel, rows)
            check_close(first, multiply_in_torch(trial, rows), MAX_ERROR)
            for repeat in range(REPEATS):
                check_same_bits(trial.run(kernel, rows), first, f"repeat {repeat + 1}")
        except Mismatch as mismatch:
            raise Error(f"at M = {rows} {mismatch}") from None


def check_matmul(
    candidates: Candidates, matmul: Matmul, counts: tuple[int, ...]
) -> bool:
    """Prints a line for each schedule, and returns whether all have passed."""
    has_passed = True
    with Worker(
        candidates, matmul, Settings(Cuda().target, cold_bytes=1, seconds=0)
    ) as worker:
        for schedule in matmul.schedules:
            ending = "passed"
            try:
                worker.call(
                    check_plan, matmul.spell_plan({schedule: schedule.max_rows}), counts
                )
            except Error as error:
                has_passed, ending = False, f"FAILED: {error}"
            sys.stdout.write(f"- {matmul.key}, {schedule}: {ending}\n")
    return has_passed


def main() -> None:
    checks = []
    with ThreadPoolExecutor(WORKERS) as pool:
        for n, k, counts in SHAPES:
            candidates = list_for_shapes(
                [(n, k, *each) for each in PAIRINGS], Cuda().target
            )
            checks += [
                pool.submit(check_matmul, candidates, matmul, counts)
                for matmul in candidates.matmuls
            ]
    sys.exit(not (checks and all(check.result() for check in checks)))


if __name__ == "__main__":
    main()
