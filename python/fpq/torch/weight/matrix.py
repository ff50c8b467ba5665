"""A quantized matrix, or a stack of experts, in PyTorch's tensors."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._activations import Activations
from ..._arrays import find_place, get_torch_host, to_numpy
from ..._errors import Error
from ..._kernels import Product, find_packed_type, pack, unpack
from ..._operators import ops
from ..._operators.launch import get_element, refuse_tangents, select_device
from ..._scheme import Scheme
from ..._sealing import seal
from ..._tensor import QuantizedTensor
from ..._types import Shape, get_shape


@dataclasses.dataclass(frozen=True)
class Matrix:
    """Its shape is [N, K] or [E, N, K]. Nothing writes to its tensors.

    With what `refine_` may add, it computes `s @ q.T + s @ down.T @ up.T`, where `s`
    is the input times `smoothing`.
    """

    scheme: Scheme
    #: The MLIR type of `parts`: the plain layout, or one that a kernel reads.
    stored: str
    parts: tuple[Tensor, ...]
    activations: Activations | None = None
    #: The static scale of the activations, as the kernel takes it.
    scale: Tensor | None = None
    #: The size of the Hadamard transform of the rows, and so of each input.
    hadamard: int = 1
    #: Packing decodes nested scales, so these small parts are kept as they were.
    nested: tuple[Tensor, ...] = ()
    smoothing: Tensor | None = None
    down: "Matrix | None" = None
    up: "Matrix | None" = None
    #: The index of each stored column, as [K] or [E, K], if they are reordered.
    order: Tensor | None = None

    @classmethod
    def create(
        cls, q: QuantizedTensor, activations: Activations | None = None, **fields: Any
    ) -> "Matrix":
        """Copies `q`, in the plain layout and on the host."""
        if len(q.shape) not in (2, 3):
            raise Error(f"expected a weight of rank 2 or 3, but its shape is {q.shape}")
        parts = tuple(map(get_torch_host().upload, q.to("cpu").parts))
        order = None if q.order is None else get_torch_host().upload(q.order)
        stored = q.scheme.spell_type(q.shape)
        matrix = cls(q.scheme, stored, parts, order=order, **fields)
        return matrix.with_activations(activations)

    def with_activations(self, how: Activations | None) -> "Matrix":
        """Returns a copy with other activations, which must then be packed again."""
        scale = None
        if how and how.scale is not None:
            scale = self.parts[0].new_tensor(how.scale, dtype=torch.float32)
        return dataclasses.replace(self, activations=how, scale=scale)

    @property
    def shape(self) -> Shape:
        return get_shape(self.stored)

    @property
    def is_refined(self) -> bool:
        return self.smoothing is not None or self.down is not None

    def map(self, function: Callable[[Any], Any]) -> "Matrix":
        """Replaces each tensor, in a fixed order."""
        return dataclasses.replace(
            self,
            parts=tuple(map(function, self.parts)),
            scale=None if self.scale is None else function(self.scale),
            nested=tuple(map(function, self.nested)),
            smoothing=None if self.smoothing is None else function(self.smoothing),
            down=self.down and self.down.map(function),
            up=self.up and self.up.map(function),
            order=None if self.order is None else function(self.order),
        )

    def unpack(self, *, decodes_nested: bool = False) -> QuantizedTensor:
        """Returns the codes and scales, with no branch and no smoothing."""
        if self.parts[0].is_meta:
            raise Error("a weight on the meta device has no values")
        if decodes_nested and self.scheme.nested and not self.nested:
            return self.pack(torch.float32, torch.device("cpu")).unpack_parts()
        q = self.unpack_parts()
        if not self.nested or decodes_nested:
            return q
        others = (seal(to_numpy(part)) for part in self.nested)
        return QuantizedTensor(self.scheme, self.shape, [q.parts[0], *others], q.order)

    def unpack_parts(self) -> QuantizedTensor:
        q = unpack(self.stored, [seal(to_numpy(part)) for part in self.parts])
        return q if self.order is None else q.with_order(self.order)

    def to_plain(self) -> "Matrix":
        """Returns it on the host, in the layout that every release reads."""
        if self.stored == self.scheme.spell_type(self.shape):
            plain = self
        else:
            copy = Matrix.create(self.unpack())
            plain = dataclasses.replace(
                self, stored=copy.stored, parts=copy.parts, nested=()
            )
        down, up = (factor and factor.to_plain() for factor in (self.down, self.up))
        return dataclasses.replace(plain, down=down, up=up).map(Tensor.cpu)

    def pack(self, dtype: torch.dtype, device: torch.device) -> "Matrix":
        """Returns it on `device`, in the layout that suits inputs of `dtype`."""
        if device.type == "meta":
            return self.map(lambda tensor: tensor.to(device))
        plain = self.scheme.spell_type(self.shape)
        product = Product.get(plain, get_element(dtype), self.activations)
        fields: dict[str, Any] = {}
        with select_device(device):
            place = find_place(torch.empty(1, device=device))
            if self.parts[0].is_meta or (
                find_packed_type(product, place.target) != self.stored
            ):
                q = self.unpack()
                stored, arrays = pack(q, product, place.target)
                nested = q.parts[1:] if q.scheme.nested and stored != plain else ()
                fields = {
                    "stored": stored,
                    "parts": tuple(map(place.upload, arrays)),
                    "nested": tuple(map(place.upload, nested)),
                }
        down, up = (each and each.pack(dtype, device) for each in (self.down, self.up))
        packed = dataclasses.replace(self, down=down, up=up, **fields)
        return packed.map(lambda tensor: tensor.to(device))

    def decode(self, dtype: torch.dtype, rows: Tensor | None = None) -> Tensor:
        """Returns the floats that compute the same: all rows, or the chosen ones."""
        is_exact = not self.is_refined and self.hadamard == 1
        wide = dtype if is_exact else torch.float32
        values: Tensor = ops.decode(list(self.parts), self.stored, wide, rows)
        values = ops.rotate(values, self.hadamard)
        if self.order is not None:
            places = self.order.argsort().unsqueeze(-2)
            values = values.gather(-1, places.expand(values.shape))
        if self.up and self.down:
            with torch.autocast(values.device.type, enabled=False):
                values = values + self.up.decode(wide, rows) @ self.down.decode(wide)
        if self.smoothing is not None:
            values = values * self.smoothing
        return values.to(dtype)

    def take_columns(self, x: Tensor, sizes: Tensor | None) -> Tensor:
        """Returns the input's columns in the order of the stored ones."""
        if self.order is None:
            return x
        if sizes is None:
            return x.index_select(1, self.order)
        # Rows past the last group take the last order. No expert reads them.
        rows = torch.arange(x.shape[0], device=x.device)
        experts = torch.searchsorted(sizes.cumsum(0), rows, right=True)
        return x.gather(1, self.order[experts.clamp(max=len(sizes) - 1)].long())

    def multiply(self, x: Tensor, bias: Tensor | None, sizes: Tensor | None) -> Tensor:
        """Takes a matrix of the type that it was packed for, and an f32 bias.

        Experts take the `sizes` of their groups of rows.
        """
        refuse_tangents(x, bias)
        if self.smoothing is not None:
            x = x * self.smoothing.to(x.dtype)
        needs_gradient = torch.is_grad_enabled() and (
            x.requires_grad or (bias is not None and bias.requires_grad)
        )
        # The dispatcher takes longer than a small matmul.
        is_traced = torch.compiler.is_compiling() or get_torch_host().is_traced(x)
        multiply = ops.matmul if is_traced or needs_gradient else ops.multiply
        how = self.activations
        y: Tensor = multiply(
            self.take_columns(x, sizes),
            list(self.parts),
            self.stored,
            how.scheme if how else "",
            (how and how.scale_rule) or "",
            self.hadamard,
            self.scale,
            bias,
            sizes,
        )
        if self.up and self.down:
            y = y + self.up.multiply(self.down.multiply(x, None, None), None, None)
        return y
