"""The GPU benchmark's peers: cuBLAS through PyTorch, and a plain read."""

import sys
from collections.abc import Callable

import torch

from .matmuls import MAX_ERROR
from .problem import Matrix, Weights
from .timing import Call

# The blocks that share a scale, in the activations and in the weights. 0 is all.
FP8_BLOCKS = {
    "fp8 tensor": ((0, 0), (0, 0)),
    "fp8 row": ((1, 0), (1, 0)),
    "fp8 block": ((1, 128), (128, 128)),
}


def capture(
    step: Callable[[torch.Tensor], object], operand: torch.Tensor, calls: int
) -> Call:
    """Returns a replay of `step` on copies of `operand` that outgrow the cache."""
    copies = [operand.clone() for _ in range(Weights.count_copies(operand.nbytes))]
    graph = torch.cuda.CUDAGraph()
    step(operand)
    with torch.cuda.graph(graph):
        for i in range(calls):
            step(copies[i % len(copies)])

    def replay() -> object:
        graph.replay()
        torch.cuda.synchronize()
        # The graph holds only their addresses.
        return step, copies

    return replay


def capture_read(size: int, calls: int) -> Call:
    return capture(torch.sum, torch.ones(size // 4, device="cuda"), calls)


def encode_fp8(x: torch.Tensor, block: tuple[int, int]) -> tuple[torch.Tensor, ...]:
    rows, columns = block[0] or x.shape[0], block[1] or x.shape[1]
    tiles = x.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    scales = tiles.abs().amax((1, 3)) / torch.finfo(torch.float8_e4m3fn).max
    codes = (tiles / scales[:, None, :, None]).to(torch.float8_e4m3fn)
    return codes.reshape(x.shape), scales


def capture_matmul(name: str, x: Matrix, weights: Weights, calls: int) -> Call | None:
    """Returns None if PyTorch has no such kernel for this chip and these sizes."""
    a, w = (torch.from_numpy(v).cuda() for v in (x, weights.values[: weights.n]))
    if name in FP8_BLOCKS:
        (a, a_scales), (w, w_scales) = map(encode_fp8, (a, w), FP8_BLOCKS[name])
        if name == "fp8 block":
            a_scales = a_scales.T.contiguous().T
    else:
        a, w = a.bfloat16(), w.bfloat16()

    def multiply(copy: torch.Tensor) -> torch.Tensor:
        if name not in FP8_BLOCKS:
            return a @ copy.T
        scales = a_scales, w_scales.T
        return torch._scaled_mm(a, copy.T, *scales, out_dtype=torch.bfloat16)

    try:
        product = multiply(w).float().cpu().numpy()
    except (RuntimeError, ValueError) as refusal:
        print(f"PyTorch refuses {name} at M = {len(x)}: {refusal}", file=sys.stderr)
        return None
    if not (error := weights.error(x, product)) < MAX_ERROR:
        raise SystemExit(f"bench: {name} is wrong at M = {len(x)}, by {error:.2g}")
    return capture(multiply, w, calls)
