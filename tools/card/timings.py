"""Llama's matmuls, with and without a residual, beside PyTorch's."""

from concurrent.futures import ThreadPoolExecutor

from bench.gpu import HEADER, ROWS, Contest

from .stage import COLD_BYTES, IS_REHEARSAL, WORKERS

PAIRINGS = [
    "mxfp4 x bf16",
    "fp8_row x fp8_row",
    "fp8_block x fp8_group",
    "nvfp4 x nvfp4",
]
SHAPES = [(4096, 4096), (14336, 4096), (4096, 14336)]
COUNTS = [1, 16, 64, 256, 4096]
if IS_REHEARSAL:
    PAIRINGS, SHAPES, COUNTS = PAIRINGS[:2], [(128, 256)], [16]


def main() -> None:
    rows = [row for row in ROWS if str(row) in PAIRINGS]
    with ThreadPoolExecutor(WORKERS) as pool:
        contests = [
            pool.submit(Contest, n, k, row, COUNTS, COLD_BYTES)
            for row in rows
            for n, k in SHAPES
        ]
    print(HEADER)
    for contest in contests:
        for m in COUNTS:
            print(contest.result().time(m, rounds=1))


if __name__ == "__main__":
    main()
