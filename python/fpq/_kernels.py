"""Matmuls by a packed weight, each compiled once."""

import functools
import math
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._activations import Activations, ActivationsLike
from ._arrays import HOST, Cuda, Place, find_place
from ._errors import Error
from ._objects import get_kernel
from ._once import cache_once, fill_in
from ._scheme import Scheme, parse_type
from ._sealing import seal
from ._tensor import QuantizedTensor, spell_recipe
from ._types import DYNAMIC, F32, FLOATS, Array, Shape, ValueType, spell_tensor


class Product(NamedTuple):
    """`x @ w.T + bias`, with any number of rows. A weight of rank 3 is experts.

    It takes x, the weight's parts, and then whichever it has of the group sizes,
    the activations' scale and the bias.
    """

    weight: str
    element: str
    activations: str = ""
    scale_rule: str = ""
    has_scale: bool = False
    has_bias: bool = False
    #: x is first rotated in runs of so many.
    hadamard: int = 1

    @classmethod
    def get(
        cls, weight: str, element: str, how: Activations | None, has_bias: bool = False
    ) -> "Product":
        if not how:
            return cls(weight, element, has_bias=has_bias)
        recipe = how.scheme, how.scale_rule or "", how.scale is not None
        return cls(weight, element, *recipe, has_bias)

    def write(self) -> str:
        *experts, n, k = ValueType.parse(self.weight).shape or ()
        x, y = (spell_tensor((DYNAMIC, size), self.element) for size in (k, n))
        sums = spell_tensor((DYNAMIC, n), "f32")
        parameters = {"%x": x, "%w": self.weight}
        if experts:
            parameters["%sizes"] = spell_tensor(experts, "i64")
        operands, lines = list(parameters.items()), []
        if self.hadamard > 1:
            lines.append(f"%turned = fpq.hadamard %x size {self.hadamard} : {x}")
            operands[0] = "%turned", x
        if self.has_scale:
            parameters["%scale"] = "tensor<f32>"
        if self.activations:
            stored = Scheme(self.activations).spell_type((DYNAMIC, k), self.element)
            given = "scale(%scale : tensor<f32>)" * self.has_scale
            options = f"{given} {spell_recipe(self.scale_rule)}"
            lines.append(
                f"%q = fpq.quantize {operands[0][0]} {options} : {x} -> {stored}"
            )
            operands[0] = "%q", stored

        names, types = map(", ".join, zip(*operands, strict=True))
        lines.append(f"""%first = arith.constant 0 : index
          %m = tensor.dim %x, %first : {x}
          %zero = arith.constant 0.0 : f32
          %empty = tensor.empty(%m) : {sums}
          %zeros = linalg.fill ins(%zero : f32) outs(%empty : {sums}) -> {sums}
          %y = fpq.{"grouped_" * len(experts)}matmul
            ins({names} : {types})
            outs(%zeros : {sums}) -> {sums}""")
        result = "%y"
        if self.has_bias:
            parameters["%bias"] = spell_tensor((n,), "f32")
            lines.append(f"""%rows = linalg.broadcast ins(%bias : {parameters["%bias"]})
              outs(%empty : {sums}) dimensions = [0]
              %biased = arith.addf %y, %rows : {sums}""")
            result = "%biased"
        if self.element != "f32":
            lines.append(f"%rounded = arith.truncf {result} : {sums} to {y}")
            result = "%rounded"
        signature = ", ".join(f"{name}: {kind}" for name, kind in parameters.items())
        lines = [f"func.func @main({signature}) -> {y} {{", *lines]
        return "\n".join([*lines, f"return {result} : {y} }}"])


@cache_once
def compile_product(product: Product, target: str) -> _native.Module:
    return get_kernel(product.write(), target)


@cache_once
def find_packed_type(product: Product, target: str) -> str:
    """Returns the weight's type as the kernel reads it, which may be the plain one."""
    module = _native.Module(product.write().encode())
    if target == "cpu":
        module.run("fpq-set-processor,fpq-pack-weights")
    else:
        module.run(f"fpq-set-chip{{chip={target}}},fpq-pack-device-weights")
    match = re.search(r"fpq\.pack %arg1 : .* -> (.*)", str(module))
    return match[1] if match else product.weight


def pack(q: QuantizedTensor, product: Product, target: str) -> tuple[str, list[Array]]:
    """Returns the type and the parts in which `product` best takes `q`."""
    q, plain = q.to("cpu"), q.scheme.spell_type(q.shape)
    packed = find_packed_type(product._replace(weight=plain, has_bias=False), target)
    # Block-scaled tensor cores take no negative scale, which only a plain weight has
    # checked.
    is_checked = target != "cpu" and q.scheme.scale == "f8E4M3FN"
    if packed == plain or (is_checked and (q.parts[1] >= 0x80).any()):
        return plain, list(q.parts)
    parts = parse_type(plain).pack(parse_type(packed), [*map(HOST.lend, q.parts)])
    return packed, [*map(HOST.take, parts)]


def unpack(stored: str, parts: Sequence[Array]) -> QuantizedTensor:
    """The inverse. Nested scales come back as the f32 that they decode to."""
    scheme, shape = Scheme(parse_type(stored).print_scheme()), get_shape(stored)
    if (plain := scheme.spell_type(shape)) != stored:
        parts = parse_type(plain).unpack(parse_type(stored), [*map(HOST.lend, parts)])
        parts = [seal(HOST.take(part)) for part in parts]
    return QuantizedTensor(scheme, shape, parts)


@functools.cache
def get_shape(stored: str) -> Shape:
    return ValueType.parse(stored).shape or ()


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
    keeper = HOST if place.device < 0 else Cuda(place.device)
    arguments = [keeper.lend(keeper.upload(array)) for array in arrays]
    if keeper is not HOST:
        keeper.delivery.synchronize()
    product = product._replace(weight=stored)
    return Prepared(product, compile_product(product, place.target), arguments, [])


def multiply(prepared: Prepared, place: Place, rows: Any) -> Any:
    kernel, arguments = prepared.kernel, prepared.arguments
    return place.take(place.call(kernel, [place.lend(rows), *arguments])[0])


def matmul(x: Any, q: QuantizedTensor, activations: ActivationsLike = None) -> Any:
    """Returns `x @ q.T`, in the library, the device and the type of `x`.

    The first call packs `q` and compiles a kernel. Activations are quantized only
    if a scheme is given for them. PyTorch's gradients reach `x`, straight through
    that rounding.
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
