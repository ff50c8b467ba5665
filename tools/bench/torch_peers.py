"""The GPU benchmark's peers: PyTorch's matmuls, and a plain read."""

import sys
from collections.abc import Callable

import torch

from fpq._driver import get_device_name
from fpq.tuning.trial import count_copies

from .matmuls import MAX_ERROR
from .problem import Matrix
from .timing import Call

# With the emulator as the driver PyTorch has no GPU, and rehearses on the CPU.
DEVICE = "cpu" if get_device_name().startswith("Emulated") else "cuda"
# The blocks that share a scale, in the activations and in the weights. 0 is all.
FP8_BLOCKS = {
    "fp8 tensor": ((0, 0), (0, 0)),
    "fp8 row": ((1, 0), (1, 0)),
    "fp8 block": ((1, 128), (128, 128)),
}
INT4_GROUP = 128

Step = Callable[[torch.Tensor], torch.Tensor]


def capture(step: Step, operand: torch.Tensor, cold_bytes: int) -> tuple[Call, int]:
    """Returns a replay of `step` on copies of `operand`, and how many they are."""
    count = count_copies(operand.nbytes, cold_bytes)
    copies = [operand.clone() for _ in range(count)]

    def make_calls() -> None:
        for copy in copies:
            step(copy)

    if DEVICE == "cpu":
        return make_calls, count
    graph = torch.cuda.CUDAGraph()
    step(operand)
    with torch.cuda.graph(graph):
        make_calls()

    def replay() -> object:
        graph.replay()
        torch.cuda.synchronize()
        # The graph holds only the addresses of what this keeps alive.
        return make_calls

    return replay, count


def capture_read(size: int, cold_bytes: int) -> tuple[Call, int]:
    return capture(torch.sum, torch.ones(size // 4, device=DEVICE), cold_bytes)


def encode_fp8(x: torch.Tensor, block: tuple[int, int]) -> tuple[torch.Tensor, ...]:
    rows, columns = block[0] or x.shape[0], block[1] or x.shape[1]
    tiles = x.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    scales = tiles.abs().amax((1, 3)) / torch.finfo(torch.float8_e4m3fn).max
    codes = (tiles / scales[:, None, :, None]).to(torch.float8_e4m3fn)
    return codes.reshape(x.shape), scales


def prepare_fp8(
    name: str, x: torch.Tensor, w: torch.Tensor
) -> tuple[Step, torch.Tensor]:
    (a, a_scales), (codes, scales) = map(encode_fp8, (x, w), FP8_BLOCKS[name])
    if name == "fp8 block":
        a_scales = a_scales.T.contiguous().T
    return lambda copy: torch._scaled_mm(
        a, copy.T, a_scales, scales.T, out_dtype=torch.bfloat16
    ), codes


def prepare_int4(x: torch.Tensor, w: torch.Tensor) -> tuple[Step, torch.Tensor]:
    """The kernel decodes a code as `(code - 8) * scale + offset`."""
    groups = w.unflatten(1, (-1, INT4_GROUP))
    scales = groups.abs().amax(2) / 7
    codes = ((groups / scales[..., None]).round() + 8).flatten(1).to(torch.uint8)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    table = (
        torch.stack([scales.T, torch.zeros_like(scales.T)], 2).bfloat16().contiguous()
    )
    a = x.bfloat16()
    return lambda copy: torch._weight_int4pack_mm(a, copy, INT4_GROUP, table), packed


def prepare_bf16(x: torch.Tensor, w: torch.Tensor) -> tuple[Step, torch.Tensor]:
    a = x.bfloat16()
    return lambda copy: a @ copy.T, w.bfloat16()


def capture_matmul(
    name: str, inputs: Matrix, weights: Matrix, cold_bytes: int
) -> tuple[Call, int] | None:
    """Returns None if PyTorch has no such kernel for this chip and these sizes."""
    x, w = (torch.tensor(each, device=DEVICE) for each in (inputs, weights))
    try:
        if name in FP8_BLOCKS:
            step, operand = prepare_fp8(name, x, w)
        else:
            step, operand = (prepare_int4 if name == "int4" else prepare_bf16)(x, w)
        product = step(operand).float()
    except (RuntimeError, ValueError) as refusal:
        reason = str(refusal).partition("\n")[0][:200]
        print(f"PyTorch refuses {name} at M = {len(x)}: {reason}", file=sys.stderr)
        return None
    exact = x @ w.T
    if not (error := float((product - exact).norm() / exact.norm())) < MAX_ERROR:
        raise SystemExit(f"bench: {name} is wrong at M = {len(x)}, by {error:.2g}")
    return capture(step, operand, cold_bytes)
