"""The products that run on fpq's kernels, however a layer spells them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._errors import Error
from .encoded import Encoded, View
from .tensor import FUNCTIONS, OPERATORS, Handler, Weight

aten = torch.ops.aten


class Operand(NamedTuple):
    """A weight that shows all its rows, or those of one expert."""

    encoded: Encoded
    dtype: torch.dtype
    expert: int | None = None

    @property
    def is_stack(self) -> bool:
        return len(self.encoded.row_shape) == 3 and self.expert is None

    def multiply(
        self, x: Tensor, bias: Tensor | None = None, sizes: Tensor | None = None
    ) -> Tensor:
        """Returns `x @ rows.T + bias`."""
        # Each call into PyTorch takes as long as a small kernel, so these are few.
        shape, dtype = self.encoded.row_shape, x.dtype
        *batch, length = x.shape or (0,)
        if length != shape[-1] or not dtype.is_floating_point:
            raise Error(
                f"cannot multiply {tuple(x.shape)} in {dtype} by the transpose of"
                f" {shape[-2:]}"
            )
        is_matrix = len(batch) == 1
        rows = x if is_matrix else x.reshape(math.prod(batch), length)
        if self.expert is not None:
            sizes = torch.zeros(shape[0], dtype=torch.int64, device=x.device)
            sizes[self.expert] = rows.shape[0]
        # The packed layout suits only one type of input.
        if dtype != self.dtype:
            rows = rows.to(self.dtype)
        y = self.encoded.multiply(rows, None if bias is None else bias.float(), sizes)
        if not is_matrix:
            y = y.view(*batch, shape[-2])
        return y if dtype == self.dtype else y.to(dtype)


def is_trained(weight: Weight) -> bool:
    autograd = torch._C.DispatchKey.AutogradFunctionality
    with torch._C.DisableTorchFunctionSubclass():
        is_wanted = weight.requires_grad
    return is_wanted and not torch._C._dispatch_tls_is_dispatch_key_excluded(autograd)


def find_operand(weight: Any, *, transposed: bool) -> Operand | None:
    """Matches a weight that shows its rows, or if `transposed` their transpose."""
    if not isinstance(weight, Weight):
        return None
    encoded, view = weight.shared.contents, weight.window
    if not isinstance(encoded, Encoded):
        return None
    # Autograd must see the op on a weight that is trained. It then comes back below it.
    if torch.is_grad_enabled() and is_trained(weight):
        return None
    if transposed != encoded.transposed:
        view = view.transpose()
    whole = encoded.whole
    if view == whole:
        return Operand(encoded, weight.element)
    expert, rest = divmod(view.offset, whole.stride[0] or 1)
    one_matrix = View(whole.size[1:], whole.stride[1:], view.offset)
    if len(whole.size) == 3 and not rest and view == one_matrix:
        return Operand(encoded, weight.element, expert)
    return None


def autocast(x: Tensor) -> Tensor:
    """Casts an input as autocast would, so that the result has the usual type."""
    if not torch._C._is_any_autocast_enabled():
        return x
    device = x.device.type
    if torch.is_autocast_enabled(device) and x.is_floating_point():
        return x.to(torch.get_autocast_dtype(device))
    return x


def implements(*keys: Any) -> Callable[[Handler], Handler]:
    """An ATen operator also serves the functions that call it, as attention does."""

    def register(handler: Handler) -> Handler:
        for key in keys:
            is_operator = isinstance(key, torch._ops.OpOverload)
            (OPERATORS if is_operator else FUNCTIONS)[key] = handler
        return handler

    return register


def apply_linear(operand: Operand | None, x: Tensor, bias: Tensor | None) -> Any:
    if not operand or operand.is_stack or isinstance(x, Weight):
        return NotImplemented
    if bias is None or bias.shape == operand.encoded.row_shape[-2:-1]:
        return operand.multiply(autocast(x), bias)
    y = operand.multiply(autocast(x))
    return y + bias.to(y.dtype)


@implements(torch.nn.functional.linear)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return apply_linear(find_operand(weight, transposed=False), input, bias)


@implements(torch.addmm, Tensor.addmm, aten.addmm.default)
def addmm(*args: Any, **options: Any) -> Any:
    if len(args) != 3 or options:
        return NotImplemented
    bias, x, weight = args
    return apply_linear(find_operand(weight, transposed=True), x, bias)


@implements(torch.matmul, Tensor.matmul, Tensor.__matmul__)
@implements(torch.mm, Tensor.mm, aten.mm.default)
@implements(torch.bmm, Tensor.bmm, aten.bmm.default)
def matmul(*args: Any, **options: Any) -> Any:
    if len(args) != 2 or options or all(isinstance(x, Weight) for x in args):
        return NotImplemented
    x, y = args
    if (operand := find_operand(x, transposed=False)) and not operand.is_stack:
        y = autocast(y)
        return operand.multiply(y) if y.ndim == 1 else operand.multiply(y.mT).mT
    if not (operand := find_operand(y, transposed=True)):
        return NotImplemented
    if not operand.is_stack:
        return operand.multiply(autocast(x))
    if x.ndim != 3 or len(x) != operand.encoded.row_shape[0]:
        return NotImplemented
    sizes = torch.full(x.shape[:1], x.shape[1], device=x.device)
    return operand.multiply(autocast(x), sizes=sizes)


@implements(torch._grouped_mm)
def grouped_mm(
    x: Tensor,
    weight: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Any:
    operand = find_operand(weight, transposed=True)
    if not operand or not operand.is_stack or x.ndim != 2 or offs is None:
        return NotImplemented
    if bias is not None or out_dtype not in (None, x.dtype):
        return NotImplemented
    sizes = offs.diff(prepend=offs.new_zeros(1)).long()
    return operand.multiply(x, sizes=sizes)


@implements(aten.embedding.default)
def embedding(weight: Tensor, indices: Tensor, *args: Any, **options: Any) -> Any:
    operand = find_operand(weight, transposed=False)
    if not operand or len(operand.encoded.row_shape) != 2:
        return NotImplemented
    table, *others = operand.encoded.pieces
    if others:
        return NotImplemented
    values = table.decode(operand.dtype, indices.reshape(-1).long())
    return values.view(*indices.shape, table.shape[-1])
