"""A ladder of small checks, each of which needs a little more to work."""

import functools
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import fpq
from fpq._arrays import Cuda
from fpq._builder import ADD, Builder
from fpq.tuning.candidates import list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial

from .stage import IS_REHEARSAL, TORCH_DEVICE, WORKERS, check_close, check_same_bits

draw = Trial.draw


def copy() -> None:
    x = draw(3, 1000)
    check_same_bits(fpq.to_device(x).numpy(), x, "the copy")


def add() -> None:
    b, x = Builder(), draw(3, 1000)
    operand = b.argument(x.shape, "f32")
    kernel = fpq.compile(
        b.finish(b.generic("mn,mn->mn", [operand, operand], ADD)), "cuda"
    )
    check_same_bits(kernel(x).numpy(), x + x, "the sum")


def quantize() -> None:
    x = draw(5, 256)
    for scheme in ("mxfp4", "nvfp4", "fp8_row"):
        parts = (fpq.quantize(each, scheme).parts for each in (fpq.to_device(x), x))
        for actual, expected in zip(*parts, strict=True):
            check_same_bits(actual.numpy(), expected, f"{scheme}'s encoding")


def multiply(weights: str, activations: str, rows: int) -> None:
    """Checks a direct call, and then replays it as a graph."""
    candidates = list_for_shapes([(136, 512, weights, activations)], Cuda().target)
    trial = Trial(
        candidates, next(iter(candidates.matmuls)), Cuda().target, cold_bytes=1
    )
    kernel = trial.compile()
    w, x = trial.decode_operands(rows)
    first = trial.run(kernel, rows)
    check_close(first, x @ w.T, MAX_ERROR)
    trial.prepare_calls(kernel, rows)[0]()
    check_same_bits(trial.run(kernel, rows), first, "a call after the graph")


def attend(tokens: int, cache: str | None) -> None:
    b, length = Builder(), 150
    arrays = [
        draw(rows, 64).reshape(1, heads, -1, 64)
        for heads, rows in ((4, 4 * tokens), (2, 2 * length))
    ]
    q, k = (b.argument(each.shape, "f32") for each in arrays)
    k = b.quantize(k, cache) if cache else k
    offset = b.op(f"arith.constant {length - tokens} : index")
    text = b.finish(b.attention(q, k, k, f"causal({offset})", "attention"))
    check_close(
        fpq.compile(text, "cuda")(*arrays).numpy(),
        fpq.compile(text, "reference")(*arrays),
        2**-10,
    )


def call_from_torch() -> None:
    """On a card, PyTorch's graphs need each result to be in PyTorch's own pool."""
    import torch

    import fpq.torch

    model = torch.nn.Sequential(torch.nn.Linear(512, 256, bias=False)).bfloat16()
    fpq.torch.quantize_(model, "mxfp4")
    inputs = [torch.tensor(draw(4 + i, 512)[:4]).bfloat16() for i in range(4)]
    with torch.no_grad():
        expected = [model(x).float().numpy() for x in inputs]
        model.to(TORCH_DEVICE)
        options: dict[str, str] = (
            {"backend": "aot_eager"} if IS_REHEARSAL else {"mode": "reduce-overhead"}
        )
        for call in (model, torch.compile(model, fullgraph=True, **options)):  # type: ignore[call-overload]
            for x, y in zip(inputs, expected, strict=True):
                check_close(
                    call(x.to(TORCH_DEVICE)).float().cpu().numpy(), y, MAX_ERROR
                )


RUNGS: dict[str, Callable[[], None]] = {
    "a copy": copy,
    "an elementwise op": add,
    "quantizing": quantize,
    "a matmul of one row": functools.partial(multiply, "mxfp4", "bf16", 1),
    "a matmul of many rows": functools.partial(multiply, "int4", "bf16", 130),
    "an FP8 matmul": functools.partial(multiply, "fp8_block", "fp8_group", 70),
    "an FP4 matmul": functools.partial(multiply, "nvfp4", "nvfp4", 70),
    "attention for a prompt": functools.partial(attend, 70, None),
    "attention for a token, over int8": functools.partial(attend, 1, "int8"),
    f"a PyTorch layer on {TORCH_DEVICE}, eager and compiled": call_from_torch,
}


def run_apart(rung: str) -> subprocess.CompletedProcess[str]:
    """A faulty kernel ends its context, so each rung has a process."""
    command = sys.executable, "-m", "card.smoke", rung
    return subprocess.run(command, capture_output=True, text=True, check=False)


def main() -> None:
    has_failed = False
    with ThreadPoolExecutor(WORKERS) as pool:
        for rung, process in zip(RUNGS, pool.map(run_apart, RUNGS), strict=True):
            has_failed |= process.returncode != 0
            ending = (
                f"FAILED\n\n{process.stderr[-2000:]}"
                if process.returncode
                else "passed"
            )
            print(f"- {rung}: {ending}")
    sys.exit(has_failed)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    for name in sys.argv[1:]:
        RUNGS[name]()
