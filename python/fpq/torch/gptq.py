"""Chooses one matrix's scales and codes for the inputs that it will see."""

import numpy as np
import torch
from torch import Tensor

from .._errors import Error
from .._scheme import Level, Scheme, build_scheme
from .._tensor import QuantizedTensor, quantize
from .._types import BYTE, F32, Array, get_tensor_type

# Errors are propagated in batches of columns, so that most of the work is a matmul.
RUN = 64


def takes(scheme: Scheme) -> bool:
    return not (
        len(scheme.block) != 1
        or scheme.has_zero_points
        or scheme.has_offsets
        or scheme.super_block
        or scheme.nested
        or scheme.element == "!fpq.af4"
    )


def verify(scheme: Scheme) -> None:
    if not takes(scheme):
        raise Error(
            "calibrated rounding takes plain scales along rows, as in mxfp4,"
            f" nvfp4, nf4 or int4, but not {scheme}"
        )


def with_f32_scales(scheme: Scheme, block: int) -> Scheme:
    """Returns the elements of `scheme` under f32 scales, which can be given."""
    return build_scheme(scheme.element, Level("f32", [block]))


def decode_scales(q: QuantizedTensor) -> Array:
    """Returns each block's whole factor, as `with_f32_scales` takes it."""
    rows, blocks = q.parts[1].shape
    scheme = q.scheme.with_blocks(block=[1])
    one = quantize(np.ones((1, 1), F32), with_f32_scales(q.scheme, 1), scale=1).codes
    scales: Array = QuantizedTensor.from_codes(
        scheme, np.broadcast_to(one, (rows, blocks)), *q.parts[1:]
    ).dequantize()
    return scales


def search_scales(
    w: Array, scheme: Scheme, importance: Array, peak: Array | None = None
) -> QuantizedTensor:
    """Takes each block's scale of least error, with the columns so weighted.

    A global scale suits `peak`, by default the largest magnitude in `w`.
    """
    length = scheme.block[0] or w.shape[1]
    factors = [0.8, 0.87, 0.93, 1.07, 1.15, 1.25, 1.35, 1.5]
    if scheme.scale == "f8E8M0FNU":
        factors = [0.5, 2]
    # As in four-over-six, the global scale leaves room for the larger ones.
    span = w if peak is None else peak.reshape(1, 1)
    outer = quantize(span * F32.type(1.75), scheme).parts[2:]
    least, best = np.full(1, np.inf, F32), None
    given, f32_scheme = outer[0] if outer else None, with_f32_scales(scheme, length)
    for factor in (1, *factors):
        trial = quantize(w * F32.type(factor), scheme, scale=given)
        rounded = quantize(w, f32_scheme, scale=decode_scales(trial))
        squares = (rounded.dequantize() - w) ** 2 * importance
        errors = np.add.reduceat(squares, range(0, w.shape[1], length), 1)
        if best is None:
            best = [rounded.codes.copy(), trial.parts[1].copy()]
        is_better = errors < least
        least = np.fmin(least, errors)
        in_better_block = is_better.repeat(length, 1)[:, : w.shape[1]]
        np.copyto(best[0].view(BYTE), rounded.codes.view(BYTE), where=in_better_block)
        np.copyto(best[1], trial.parts[1], where=is_better)
    assert best
    return QuantizedTensor.from_codes(scheme, *best, *outer)


def round_with_feedback(
    w: Tensor, start: QuantizedTensor, hessian: Tensor
) -> QuantizedTensor:
    """GPTQ: each column's error is made up for by those that are still floats.

    The scales stay those of `start`, so the weightiest columns can go first
    whatever block they are in. `hessian` must be positive definite.
    """
    order = hessian.diagonal().argsort(descending=True)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(hessian[order][:, order]))
    factor = torch.linalg.cholesky(inverse, upper=True)
    shares = (factor / factor.diagonal()[:, None]).float()
    columns = w.T[order].contiguous()
    blocks = (order // (start.scheme.block[0] or w.shape[1])).tolist()
    scales = np.ascontiguousarray(decode_scales(start).T)
    scheme = with_f32_scales(start.scheme, 1)
    column_type = get_tensor_type(scheme.spell_type(w.shape[:1]))
    for first in range(0, len(columns), RUN):
        run = columns[first : first + RUN]
        errors = torch.empty_like(columns[first : first + RUN])
        for i, column in enumerate(run.numpy()):
            parts = column_type.quantize(column, "", "", 0, scales[blocks[first + i]])
            errors[i] = torch.from_numpy(column - column_type.dequantize(parts))
            run[i + 1 :].addr_(
                shares[first + i, first + i + 1 : first + len(run)], errors[i], alpha=-1
            )
        columns[first + RUN :] -= shares[first : first + RUN, first + RUN :].T @ errors
    in_order = order.argsort().numpy()
    codes = quantize(columns, scheme, scale=scales[blocks]).codes[in_order]
    return QuantizedTensor.from_codes(start.scheme, codes.T, *start.parts[1:])
