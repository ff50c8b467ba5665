"""Matmuls by a packed weight, each compiled once."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._activations import Activations, ActivationsLike
from ._arrays import HOST, Cuda, Place, find_place
from ._builder import Builder, spell_operands
from ._errors import Error
from ._objects import get_kernel, load_kernel, report
from ._once import cache_once, fill_in
from ._scheme import Scheme
from ._sealing import seal
from ._tensor import QuantizedTensor
from ._types import DYNAMIC, F32, FLOATS, Array, ValueType, get_shape, get_tensor_type


class Product(NamedTuple):
    """`x @ w.T + bias`, with any number of rows. A weight of rank 3 is experts.

    It takes x, the weight's parts, and then whichever it has of the group sizes,
    the activations' scale, the order of columns and the bias.
    """

    weight: str
    element: str
    activations: str = ""
    scale_rule: str = ""
    has_scale: bool = False
    has_bias: bool = False
    #: The size of the Hadamard transform that x gets first.
    hadamard: int = 1
    has_order: bool = False

    @classmethod
    def get(
        cls, weight: str, element: str, how: Activations | None, has_bias: bool = False
    ) -> "Product":
        if not how:
            return cls(weight, element, has_bias=has_bias)
        options = how.scheme, how.scale_rule or "", how.scale is not None
        return cls(weight, element, *options, has_bias)

    def write(self) -> str:
        """Returns the kernel's source."""
        *experts, n, k = get_shape(self.weight)
        b = Builder()
        x, w = b.argument((DYNAMIC, k), self.element), b.weight(self.weight)
        group_sizes = b.argument(tuple(experts), "i64") if experts else None
        scale = b.argument(()) if self.has_scale else None
        if self.has_order:
            x = b.take_columns(x, b.argument((k,), "i32"))
        x = b.hadamard(x, self.hadamard)
        if self.activations:
            x = b.quantize(x, self.activations, self.scale_rule, scale=scale)
        y = b.matmul(x, w, group_sizes)
        if self.has_bias:
            bias = spell_operands(b.argument((n,)))
            out = spell_operands(b.empty(y.shape))
            rows = b.op(f"linalg.broadcast ins({bias}) outs({out}) dimensions = [0]")
            y = b.tensor(f"arith.addf {y.name}, {rows} :", y.shape)
        return b.finish(b.convert(y, self.element))


@cache_once
def compile_product(product: Product, target: str) -> _native.Module:
    return get_kernel(product.write(), target)


@cache_once
def find_packed_type(product: Product, target: str) -> str:
    """Returns the weight's type as the kernel reads it, which may be the plain one."""
    module = _native.Module(product.write().encode())
    return module.find_packed_type(target) or product.weight


def pack(q: QuantizedTensor, product: Product, target: str) -> tuple[str, list[Array]]:
    """Returns the type and the parts in which `product` best takes `q`."""
    q, plain = q.to("cpu"), q.scheme.spell_type(q.shape)
    packed = find_packed_type(product._replace(weight=plain, has_bias=False), target)
    # Block-scaled tensor cores take no negative scale. The kernel checks for one only
    # if the weight is plain.
    is_checked = target != "cpu" and q.scheme.scale == "f8E4M3FN"
    if packed == plain or (is_checked and (q.parts[1] >= 0x80).any()):
        return plain, list(q.parts)
    parts = get_tensor_type(plain).pack(
        get_tensor_type(packed), [*map(HOST.lend, q.parts)]
    )
    return packed, [*map(HOST.take, parts)]


def unpack(stored: str, parts: Sequence[Array]) -> QuantizedTensor:
    """Undoes `pack`. Nested scales come back as the f32 that they decode to."""
    kind = ValueType(*get_tensor_type(stored).describe())
    scheme, shape = Scheme(str(kind.scheme)), get_shape(stored)
    if (plain := scheme.spell_type(shape)) != stored:
        parts = get_tensor_type(plain).unpack(
            get_tensor_type(stored), [*map(HOST.lend, parts)]
        )
        parts = [seal(HOST.take(part)) for part in parts]
    return QuantizedTensor(scheme, shape, parts)


class Prepared(NamedTuple):
    product: Product
    kernel: _native.Module
    #: The kernel's arguments after x.
    arguments: list[Any]
    #: The same as PyTorch's tensors, once a tracer has needed them.
    constants: list[Any]


def prepare(
    q: QuantizedTensor, element: str, how: ActivationsLike, place: Place
) -> Prepared:
    if len(q.shape) != 2:
        raise Error(f"expected a weight of rank 2, but got the shape {q.shape}")
    how = Activations.get(how)
    product = Product.get("", element, how)
    stored, arrays = pack(q, product, place.target)
    if how and how.scale is not None:
        arrays.append(np.array(how.scale, F32))
    if q.order is not None:
        arrays.append(q.order)
    keeper = HOST if place.device < 0 else Cuda(place.device)
    arguments = [keeper.lend(keeper.upload(array)) for array in arrays]
    if keeper is not HOST:
        keeper.delivery.synchronize()
    product = product._replace(weight=stored, has_order=q.order is not None)
    kernel, remarks = load_kernel(product.write(), place.target)
    report(remarks)
    return Prepared(product, kernel, arguments, [])


def multiply(prepared: Prepared, place: Place, rows: Any) -> Any:
    kernel, arguments = prepared.kernel, prepared.arguments
    return place.take(place.call(kernel, [place.lend(rows), *arguments])[0])


def matmul(x: Any, q: QuantizedTensor, activations: ActivationsLike = None) -> Any:
    """Computes `x @ q.T`, where `q` is a quantized weight.

    The first call packs a copy of `q` and compiles a kernel, and later calls reuse
    both. If `x` is a PyTorch tensor, the result is differentiable with respect to it.

    Args:
        x: A float array of shape [..., K].
        q: The weight, a `QuantizedTensor` of shape [N, K].
        activations: A scheme or an `Activations` to quantize `x` to first. Gradients
            pass straight through this rounding. By default, `x` is not quantized.

    Returns:
        An array of shape [..., N], with the dtype and device of `x`, except that f64
        gives f32. It is a PyTorch tensor if `x` is, and otherwise a NumPy array or a
        `DeviceArray`.

    Example:
        q = fpq.quantize(np.ones((8, 64), np.float32), "mxfp4")
        y = fpq.matmul(np.ones((2, 64), np.float32), q, activations="int8")
        assert y.shape == (2, 8)
    """
    if not isinstance(q, QuantizedTensor):
        raise TypeError(f"expected a QuantizedTensor, but got {type(q).__name__}")
    if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        # Dynamo cannot trace the packing or the kernel, so the call stays eager.
        return torch.compiler.disable(matmul)(x, q, activations)
    place = find_place(x)
    x = place.adopt(x)
    dtype, shape = place.get_dtype(x), x.shape
    if dtype not in FLOATS:
        if dtype != np.float64:
            raise Error(f"expected floats of 16 bits or more, but got {dtype}")
        x, dtype = place.convert(x, F32), F32
    if not shape or shape[-1] != q.shape[-1]:
        raise Error(f"cannot multiply {tuple(shape)} by the transpose of {q.shape}")

    key = dtype, activations, place.device
    if key not in q.products:
        compute = functools.partial(prepare, q, FLOATS[dtype], activations, place)
        fill_in(q.products, key, compute)
    if len(shape) != 2:
        x = place.reshape(x, (math.prod(shape[:-1]), shape[-1]))
    if place.is_traced(x) or place.is_differentiated(x):
        from ._operators.observed import multiply_observed

        y = multiply_observed(q, q.products[key], place, x)
    else:
        y = multiply(q.products[key], place, x)
    return y if len(shape) == 2 else place.reshape(y, (*shape[:-1], q.shape[0]))
