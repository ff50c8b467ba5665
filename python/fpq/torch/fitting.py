"""Fits a quantized layer to what the float model computes on sample inputs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import Error
from .._operators import ops
from .._operators.launch import select_device
from .._recipe import Choice
from .._scheme import Scheme
from .._tensor import QuantizedTensor, quantize
from .._types import F32, Array
from ..checkpoint.adaptation import get_shared_scale
from . import gptq
from .curvature import Curvature
from .grid import SCALE_FACTORS, Grid
from .inputs import Inputs
from .layers import get_rows, is_conv1d
from .method import Method
from .quantization import verify_finite
from .weight import Encoded, Matrix, Weight


def split_off(w: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Returns the bf16 factors `up` and `down` of the best approximation."""
    u, strengths, v = torch.linalg.svd(w, full_matrices=False)
    up, down = u[:, :rank] * strengths[:rank], v[:rank]
    return up.bfloat16().float(), down.bfloat16().float()


def round_matrix(w: Tensor, choice: Choice, peak: Array | None) -> QuantizedTensor:
    """Rounds to nearest, as `quantize_` does."""
    scheme, rule = choice.weights, choice.scale_rule
    scale = None if peak is None else get_shared_scale(scheme, peak, rule)
    with select_device(w.device):
        return quantize(w, scheme, scale_rule=rule, scale=scale).to("cpu")


def create_search_grid(w: Tensor, scheme: Scheme, peak: Array | None) -> Grid:
    """As in four-over-six, the global scale leaves room for the larger block scales."""
    amax = w.abs().max().item() if peak is None else peak.item()
    row = np.full((1, w.shape[1]), amax * SCALE_FACTORS[-1], F32)
    return Grid(quantize(row, scheme), w.device)


def round_for_inputs(
    w: Tensor,
    inputs: Inputs,
    choice: Choice,
    method: Method,
    peak: Array | None,
    curvature: Curvature | None,
) -> QuantizedTensor:
    if method.search:
        grid, scales = create_search_grid(w, choice.weights, peak), None
    else:
        plain = round_matrix(w, choice, peak)
        if not method.gptq:
            return plain
        grid = Grid(plain, w.device)
        scales = grid.find_scales(plain)
    if not method.gptq:
        importance = inputs.hessian.diagonal().float()
        return grid.encode(grid.round(w, gptq.search_scales(w, grid, importance)))
    fisher = curvature.damp() if curvature else None
    return grid.encode(
        gptq.round_with_feedback(w, grid, inputs.hessian, fisher, scales)
    )


def fit_matrix(
    name: str,
    w: Tensor,
    inputs: Inputs,
    choice: Choice,
    method: Method,
    rank: int,
    peak: Array | None = None,
    curvature: Curvature | None = None,
) -> Matrix:
    """`w` is [N, K], in f32. The result is on the host."""
    if not inputs.hessian.isfinite().all():
        raise Error(f"the samples give '{name}' inputs that are not finite")
    smoothing, hadamard, how = inputs.preparation
    residual = w if smoothing is None else w / smoothing
    has_branch = 0 < rank < min(w.shape)
    up, down = split_off(residual, rank) if has_branch else (w[:, :0], w[:0])
    residual = ops.rotate(residual - up @ down, hadamard)
    if inputs.cross is not None:
        # The weight that best maps these rounded inputs to the float model's outputs.
        wanted = w.double() @ inputs.cross + residual * inputs.damping
        if has_branch:
            wanted -= up.double() @ inputs.correlate_branch(down)
        residual = torch.linalg.solve(inputs.hessian, wanted.T).T.float()

    return Matrix.create(
        round_for_inputs(residual, inputs, choice, method, peak, curvature),
        how,
        hadamard=hadamard,
        smoothing=None if smoothing is None else smoothing.cpu(),
        down=Matrix.create(quantize(down.cpu(), "bf16")) if has_branch else None,
        up=Matrix.create(quantize(up.cpu(), "bf16")) if has_branch else None,
    )


def wrap(matrix: Matrix, transposed: bool, like: Tensor) -> Weight:
    """Returns a parameter with the dtype and the device of `like`."""
    encoded = Encoded((matrix,), transposed).pack(like.dtype, like.device)
    return Weight.wrap(encoded, like.dtype).as_parameter()


def fit(
    name: str,
    layer: Any,
    inputs: Inputs,
    choice: Choice,
    method: Method,
    rank: int,
    peak: Array | None = None,
    curvature: Curvature | None = None,
) -> Weight:
    """`peak` is the largest value of the layers that share its global scale."""
    w = get_rows(layer).detach()
    verify_finite(f"{name}.weight", w)
    matrix = fit_matrix(name, w.float(), inputs, choice, method, rank, peak, curvature)
    return wrap(matrix, is_conv1d(layer), w)
