"""Products whose operands are both quantized as they run."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._objects import get_kernel
from .._scheme import Scheme
from .._tensor import quantize, spell_recipe
from .._types import DYNAMIC, spell_tensor
from .launch import get_element, launch

SHAPE = DYNAMIC, DYNAMIC
# Any signs serve, so long as both operands have the same.
SIGNS = [1, 1, 1, -1, 1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, -1]


class Cast(NamedTuple):
    """What is done to an operand. With no scheme it stays in floats."""

    scheme: str | None = None
    scale_rule: str | None = None
    stochastic: bool = False

    def write(self, name: str, element: str) -> tuple[list[str], str, str]:
        """Returns the ops that read `name`, and their result with its type."""
        floats = spell_tensor(SHAPE, element)
        if not self.scheme:
            return [], name, floats
        stored = Scheme(self.scheme).spell_type(SHAPE, element)
        recipe = spell_recipe(
            self.scale_rule, "stochastic" if self.stochastic else None
        )
        lines = ["%offset = tensor.extract %noise[] : tensor<i64>"] * self.stochastic
        offset = "offset(%offset)" * self.stochastic
        lines.append(
            f"{name}_cast = fpq.quantize {name} {offset} {recipe} :"
            f" {floats} -> {stored}"
        )
        return lines, f"{name}_cast", stored


class Casts(NamedTuple):
    """With `rotates`, both operands first get the same random Hadamard transform."""

    lhs: Cast = Cast()
    rhs: Cast = Cast()
    rotates: bool = False


EXACT = Casts()


def round_trip(
    x: Tensor, scheme: str | None, rule: str | None, scale: float | None = None
) -> Tensor:
    """Returns the values that `x` has in a scheme, if there is one."""
    if not scheme:
        return x
    q = quantize(x.detach(), scheme, scale_rule=rule, scale=scale)
    return from_dlpack(q.dequantize())


@functools.cache
def write_product(casts: Casts, element: str) -> str:
    floats, sums = spell_tensor(SHAPE, element), spell_tensor(SHAPE, "f32")
    lines, operands = [], []
    for name, cast in (("%a", casts.lhs), ("%b", casts.rhs)):
        if casts.rotates:
            lines.append(
                f"{name}_turned = fpq.hadamard {name} size {len(SIGNS)} signs"
                f" {SIGNS} : {floats}"
            )
        ops, value, kind = cast.write(name + "_turned" * casts.rotates, element)
        lines += ops
        operands.append((value, kind))
    body = "\n".join(lines)
    names, types = map(", ".join, zip(*operands, strict=True))
    return f"""func.func @main(%a: {floats}, %b: {floats}, %noise: tensor<i64>)
        -> {sums} {{
      {body}
      %first = arith.constant 0 : index
      %m = tensor.dim %a, %first : {floats}
      %n = tensor.dim %b, %first : {floats}
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty(%m, %n) : {sums}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {sums}) -> {sums}
      %y = fpq.matmul ins({names} : {types}) outs(%zeros : {sums}) -> {sums}
      return %y : {sums} }}"""


@torch.library.custom_op("fpq::product", mutates_args=())
def run_product(a: Tensor, b: Tensor, noise: Tensor, text: str) -> Tensor:
    return launch(get_kernel, text, [a, b, noise])


@run_product.register_fake
def describe_product(a: Tensor, b: Tensor, noise: Tensor, text: str) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[0]), dtype=torch.float32)


def multiply(a: Tensor, b: Tensor, casts: Casts = EXACT) -> Tensor:
    """Returns `a @ b.T` in f32. Stochastic rounding draws on PyTorch's generator."""
    if casts.rotates:
        padding = 0, -a.shape[1] % len(SIGNS)
        a, b = (torch.nn.functional.pad(x, padding) for x in (a, b))
    if casts.lhs.stochastic or casts.rhs.stochastic:
        noise = torch.randint(2**62, (), device=a.device)
    else:
        noise = torch.zeros((), dtype=torch.int64, device=a.device)
    text = write_product(casts, get_element(a.dtype))
    product: Tensor = run_product(a, b.to(a.dtype), noise, text)
    return product
